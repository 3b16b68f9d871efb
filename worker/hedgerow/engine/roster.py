"""A learner's experts. Most learners have the same ones, so what can be derived from them is made once."""

import struct
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import TypeVar

import msgspec

Names = TypeVar("Names", tuple[str, ...], frozenset[str])

_KEPT = 1024


class Roster:
    def __init__(self, experts: tuple[str, ...]) -> None:
        self.experts, self.names, self.size = shared(experts), shared(frozenset(experts)), len(experts)
        # `pack(*pick(forecasts))` is a row for the driver. It raises `KeyError` if an expert has no forecast.
        self.pick: Callable[[Mapping[str, float]], Iterable[float]] = (
            itemgetter(*experts) if len(experts) > 1 else lambda forecasts: [forecasts[name] for name in experts]
        )
        self.pack = doubles(self.size).pack

    @cached_property
    def struct(self) -> type[msgspec.Struct] | None:
        """A type that is encoded like a dict by expert, and is far quicker to make. None if a name needs escaping."""
        names = {f"_{row}": expert for row, expert in enumerate(self.experts)}
        try:
            return msgspec.defstruct("ByExpert", list(names), rename=names, gc=False)
        except ValueError:
            return None


roster_of = lru_cache(maxsize=_KEPT)(Roster)


@lru_cache(maxsize=2 * _KEPT)
def shared(names: Names) -> Names:
    """One copy of a list of names."""
    return names


@lru_cache(maxsize=256)
def doubles(count: int) -> struct.Struct:
    return struct.Struct(f"{count}d")


NOBODY = Roster(())
