"""A learner's experts. Most learners have the same ones, so what can be derived from them is made once."""

import struct
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import TypeVar

Names = TypeVar("Names", tuple[str, ...], frozenset[str])

_KEPT = 1024


class Roster:
    """See `hedgerow.rules.driver` for the layouts of a row and of a prediction's results."""

    __slots__ = ("experts", "memo_at", "names", "pack", "pick", "size", "summary", "weights")

    def __init__(self, experts: tuple[str, ...]) -> None:
        self.experts, self.names, self.size = experts, shared(frozenset(experts)), len(experts)
        self.pick: Callable[[Mapping[str, float]], Iterable[float]] = (
            itemgetter(*experts) if len(experts) > 1 else lambda forecasts: [forecasts[name] for name in experts]
        )
        self.pack = doubles(self.size).pack
        self.weights = struct.Struct(f"16x{self.size}d").unpack_from
        self.summary = struct.Struct(f"2d{8 * self.size + 8}xd").unpack_from  # Experts used, bias, first component.
        self.memo_at = 8 * (2 + self.size)


roster_of = lru_cache(maxsize=_KEPT)(Roster)


@lru_cache(maxsize=2 * _KEPT)
def shared(names: Names) -> Names:
    """One copy of a list of names."""
    return names


@lru_cache(maxsize=256)
def doubles(count: int) -> struct.Struct:
    return struct.Struct(f"{count}d")
