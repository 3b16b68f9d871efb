"""Random numbers that repeat, so that a random rule predicts the same after a crash and in a backtest."""

import hashlib

import msgspec


def draw(seed: int | None, stream: str, horizon: str, target: int) -> float:
    """A round's number in [0, 1)."""
    name = msgspec.json.encode([seed or 0, stream, horizon, target])
    return (int.from_bytes(hashlib.blake2b(name, digest_size=8).digest()) >> 11) / 2**53
