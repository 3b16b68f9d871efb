"""A file compressor: a Bayes mixture of byte models drives an arithmetic coder.

python examples/compress.py pack notes.txt notes.packed
python examples/compress.py unpack notes.packed notes.copy
"""

import math
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import click
import constriction  # type: ignore[import-untyped]
import numpy as np
from numpy.typing import NDArray

from hedgerow import Combiner

HEADER = struct.Struct("<QI")  # The original's length and checksum. A checksum of the whole archive precedes it.
FIXED_OVERHEAD_BITS = 8 * (4 + HEADER.size) + 64  # The coder closes with up to two 32-bit words.
OVERHEAD_BITS_PER_BYTE = 0.006  # It works with 24-bit probabilities, and can round away 2 ** -8 of its range.

Distribution = NDArray[np.float64]
BYTES = constriction.stream.model.Categorical(perfect=False)


class ContextModel:
    """Predicts a byte by what has followed the last `order` bytes before. Every count starts at `pseudocount`."""

    def __init__(self, order: int, pseudocount: float) -> None:
        self._counts, self._pseudocount, self._context = np.zeros((256**order, 256)), pseudocount, 0

    def predict(self) -> Distribution:
        counts: Distribution = self._counts[self._context] + self._pseudocount
        return counts / float(counts.sum())

    def learn(self, byte: int) -> None:
        self._counts[self._context, byte] += 1
        self._context = (self._context * 256 + byte) % len(self._counts)


class Mixture:
    def __init__(self) -> None:
        self.models = {
            "nearly uniform": ContextModel(0, 1e9),
            "order 0": ContextModel(0, 1 / 2),
            "order 1": ContextModel(1, 1 / 16),
            "order 2": ContextModel(2, 1 / 64),
        }
        self.bits = dict.fromkeys(self.models, 0.0)  # What each model would have needed alone.
        self._weights = np.full(len(self.models), 1 / len(self.models))
        self._combiner, self._position = Combiner("bayes", loss="log"), 0

    def step(self, code: Callable[[Distribution], int]) -> int:
        """Hand the next byte's distribution to `code`, which encodes or decodes the byte and returns it."""
        forecasts = np.array([model.predict() for model in self.models.values()])
        byte = code((self._weights[:, None] * forecasts).sum(axis=0, keepdims=True))
        # The posterior depends only on what each model gave the byte that came, so the other 255 are not sent.
        self._combiner.advise(self._position, dict(zip(self.models, forecasts[:, byte].tolist(), strict=True)))
        self._combiner.observe(self._position, 1)
        self._position += 1
        experts = self._combiner.report().experts
        for k, (name, model) in enumerate(self.models.items()):
            self._weights[k], self.bits[name] = experts[name].weight, experts[name].loss / math.log(2)
            model.learn(byte)
        return byte


def compress(data: bytes) -> tuple[bytes, dict[str, float]]:
    """The archive, and the bits that each model would have needed alone."""
    encoder, mixture, source = constriction.stream.queue.RangeEncoder(), Mixture(), iter(data)

    def encode(distribution: Distribution) -> int:
        byte = next(source)
        encoder.encode(np.array([byte], np.int32), BYTES, distribution)
        return byte

    for _ in data:
        mixture.step(encode)
    body = HEADER.pack(len(data), zlib.crc32(data)) + encoder.get_compressed().astype("<u4").tobytes()
    return zlib.crc32(body).to_bytes(4) + body, mixture.bits


def decompress(archive: bytes) -> bytes:
    body = archive[4:]
    if len(body) < HEADER.size or zlib.crc32(body).to_bytes(4) != archive[:4]:
        raise click.ClickException("this is not a packed file, or it is damaged")
    length, checksum = HEADER.unpack_from(body)
    decoder = constriction.stream.queue.RangeDecoder(np.frombuffer(body[HEADER.size :], "<u4").astype(np.uint32))
    mixture = Mixture()
    data = bytes(mixture.step(lambda distribution: int(decoder.decode(BYTES, distribution)[0])) for _ in range(length))
    if zlib.crc32(data) != checksum:
        raise click.ClickException("this machine rounds differently from the one that packed the file: unpack it there")
    return data


def _must_be_new(context: click.Context, parameter: click.Parameter, path: Path) -> Path:
    if path.exists() or not path.parent.is_dir():
        raise click.BadParameter(f"{path} must be a new file, in a folder that exists")
    return path


def _write(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise click.ClickException(f"{path} cannot be written: {error.strerror}") from None


source_argument = click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
target_argument = click.argument("target", type=click.Path(path_type=Path), callback=_must_be_new)


@click.group()
def main() -> None:
    """Compress a file about as well as the best of several models would have."""


@main.command()
@source_argument
@target_argument
def pack(source: Path, target: Path) -> None:
    """Compress SOURCE into TARGET."""
    data = source.read_bytes()
    archive, bits = compress(data)
    _write(target, archive)
    overhead = FIXED_OVERHEAD_BITS + OVERHEAD_BITS_PER_BYTE * len(data)
    bound = min(bits.values()) + math.log2(len(bits)) + overhead
    for name, size in {"original": 8 * len(data), **bits, "packed": 8 * len(archive), "  its bound": bound}.items():
        click.echo(f"{name:<16}{size / 8:>12,.0f} bytes")


@main.command()
@source_argument
@target_argument
def unpack(source: Path, target: Path) -> None:
    """Restore SOURCE into TARGET."""
    _write(target, decompress(source.read_bytes()))


if __name__ == "__main__":
    main()
