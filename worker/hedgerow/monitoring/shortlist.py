"""Which streams get series of their own: the pinned ones, then the worst."""

import re
from collections.abc import Collection
from fnmatch import translate
from heapq import heappush, heappushpop
from itertools import zip_longest
from typing import Final, NamedTuple, final

from hedgerow.config import MetricsConfig

_LEAST_PINNED: Final = 200  # Wildcards may pin this many streams, however low the cap.
_STARVED_MS: Final = 300_000
# A stream that is shown stays until another is clearly worse, since each change makes new series.
_INCUMBENT: Final = 1.1


class Chosen(NamedTuple):
    partition: int
    stream: str
    horizon: str  # Of its worst learner.
    pinned: bool


@final
class _Top:
    """The streams with the highest scores, and the earliest among equals."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._offers = 0
        self._heap: list[tuple[float, int, Chosen]] = []

    def wants(self, score: float) -> bool:
        return len(self._heap) < self._size or (self._size > 0 and score > self._heap[0][0])

    def add(self, score: float, chosen: Chosen) -> None:
        self._offers += 1
        (heappush if len(self._heap) < self._size else heappushpop)(self._heap, (score, -self._offers, chosen))

    def ranked(self) -> list[Chosen]:
        return [chosen for *_, chosen in sorted(self._heap, reverse=True)]


@final
class Shortlist:
    def __init__(self, config: MetricsConfig, incumbents: Collection[str]) -> None:
        self._incumbents = incumbents
        self._named = frozenset(config.pinned)
        self._pins = re.compile("|".join(map(translate, config.pinned))) if config.pinned else None
        self._pinned = _Top(max(config.max_streams, _LEAST_PINNED))
        self._losing = _Top(config.max_streams)
        self._starved = _Top(config.max_streams)
        self._deserted = _Top(config.max_streams)
        self._lacking = _Top(config.max_streams)
        self.pinned_streams = 0

    def offer(
        self, partition: int, stream: str, horizon: str, badness: float, wait_ms: float, silent: int, missing: int
    ) -> None:
        if stream in self._named:
            return  # A scrape finds it by its name, with no need of a survey.
        favour = _INCUMBENT if stream in self._incumbents else 1.0
        if self._pins is not None and self._pins.match(stream):
            self.pinned_streams += 1
            if self._pinned.wants(badness * favour):
                self._pinned.add(badness * favour, Chosen(partition, stream, horizon, True))
            return
        if self._losing.wants(badness * favour):
            self._losing.add(badness * favour, Chosen(partition, stream, horizon, False))
        if wait_ms > _STARVED_MS and self._starved.wants(wait_ms * favour):
            self._starved.add(wait_ms * favour, Chosen(partition, stream, horizon, False))
        if silent and self._deserted.wants(silent * favour):
            self._deserted.add(silent * favour, Chosen(partition, stream, horizon, False))
        if missing and self._lacking.wants(missing * favour):
            self._lacking.add(missing * favour, Chosen(partition, stream, horizon, False))

    def pinned(self) -> list[Chosen]:
        return self._pinned.ranked()

    def worst(self) -> list[Chosen]:
        """Each kind of trouble takes its turn, so that a common one cannot hide a rare one."""
        turns = zip_longest(
            self._lacking.ranked(), self._losing.ranked(), self._starved.ranked(), self._deserted.ranked()
        )
        return list(dict.fromkeys([each for turn in turns for each in turn if each]))
