"""Generated events. Model k errs by about 10 (k + 1), so a worker that learns must come to prefer the first."""

import json
import math
import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import Any

Event = tuple[str, str, str]  # The kind of topic, the key and the value.
LEAST_TICKS = 15  # Of a race.


@dataclass(frozen=True)
class Workload:
    streams: int
    ticks: int
    targets_per_tick: int = 1
    experts: int = 10
    experts_per_event: int = 10
    lag_ticks: int = 0  # How long a round stays open.

    @property
    def rounds_per_tick(self) -> int:
        return self.streams * self.targets_per_tick

    @property
    def events_per_round(self) -> int:
        return math.ceil(self.experts / self.experts_per_event) + 1

    def scaled(self, times: int) -> "Workload":
        return replace(self, streams=self.streams * times, ticks=max(LEAST_TICKS, round(self.ticks / times)))

    def shrunk(self, size: float) -> "Workload":
        return replace(self, streams=math.ceil(self.streams * size))

    def stamped(self, ticks: Iterable[int] | None = None) -> Iterator[tuple[bool, Event]]:
        """Each event, and whether its stamp is a millisecond on: at a change of topic, and at each thousandth."""
        previous = ""
        for count, event in enumerate(self.events(ticks), 1):
            yield event[0] != previous or count % 1000 == 0, event
            previous = event[0]

    def events(self, ticks: Iterable[int] | None = None) -> Iterator[Event]:
        """In each tick, each model runs over all streams in turn, and then the outcomes arrive."""
        for tick in range(self.ticks) if ticks is None else ticks:
            rng = random.Random(tick)
            rounds = self._rounds(tick, rng)
            for first in range(0, self.experts, self.experts_per_event):
                for stream, target, truth in rounds:
                    models = range(first, first + self.experts_per_event)
                    yield _advice(stream, target, [_cell(k, truth, rng) for k in models])
            if (settled := tick - self.lag_ticks) >= 0:
                for stream, target, truth in self._rounds(settled, random.Random(settled)):
                    yield _outcome(stream, target, truth)

    def _rounds(self, tick: int, rng: random.Random) -> list[tuple[str, str, float]]:
        steps = range(tick * self.targets_per_tick, (tick + 1) * self.targets_per_tick)
        targets = [_spelled(1_600_000_000 + 60 * step) for step in steps]
        return [(f"meter/{s}", target, rng.uniform(500, 1500)) for s in range(self.streams) for target in targets]


@dataclass(frozen=True)
class Mixed(Workload):
    """As live traffic is: a tenth of the forecasts are null, outcomes come ticks late, and the topics alternate."""

    def scaled(self, times: int) -> "Mixed":
        ticks = max(LEAST_TICKS, round(self.ticks / times))
        return replace(self, streams=self.streams * times, ticks=ticks, lag_ticks=min(self.lag_ticks, ticks // 4))

    def stamped(self, ticks: Iterable[int] | None = None) -> Iterator[tuple[bool, Event]]:
        """Twenty events share a stamp, whatever their topics."""
        return ((count % 20 == 0, event) for count, event in enumerate(self.events(ticks), 1))

    def events(self, ticks: Iterable[int] | None = None) -> Iterator[Event]:
        for tick in range(self.ticks) if ticks is None else ticks:
            rng = random.Random(tick)
            settled = tick - self.lag_ticks
            target = _spelled(1_700_000_000 + 1800 * tick)
            settled_target = _spelled(1_700_000_000 + 1800 * settled)
            for s in range(self.streams):
                stream = f"meter/{s}"
                truth = _wave(s, tick)
                for first in range(0, self.experts, self.experts_per_event):
                    models = range(first, min(first + self.experts_per_event, self.experts))
                    cells = (f'"model-{k}":null' if rng.random() < 0.1 else _cell(k, truth, rng) for k in models)
                    yield _advice(stream, target, cells)
                if settled >= 0:
                    yield _outcome(stream, settled_target, _wave(s, settled))


@dataclass(frozen=True)
class Daily(Workload):
    """A tick is a day: the models' run for each stream, perhaps corrections of the last day, and then the readings."""

    targets_per_tick: int = 48
    in_curves: bool = False
    corrected: bool = False  # Whether each reading is a little low at first.

    def events(self, ticks: Iterable[int] | None = None) -> Iterator[Event]:
        for tick in range(self.ticks) if ticks is None else ticks:
            rng = random.Random(tick)
            rounds = self._rounds(tick, rng)
            cells = [[_cell(k, truth, rng) for k in range(self.experts)] for _, _, truth in rounds]
            yield from self._sent(_advice(*each[:2], row) for each, row in zip(rounds, cells, strict=True))
            if self.corrected and tick:
                yield from self._sent(_outcome(*each) for each in self._rounds(tick - 1, random.Random(tick - 1)))
            error = 1.0 if self.corrected else 0.0
            yield from self._sent(_outcome(stream, target, truth - error) for stream, target, truth in rounds)

    def _sent(self, singles: Iterable[Event]) -> Iterable[Event]:
        if not self.in_curves:
            return singles
        runs = groupby(singles, itemgetter(0, 1))
        return ((kind, key, _curve([json.loads(value) for _, _, value in run])) for (kind, key), run in runs)


def _curve(singles: list[dict[str, Any]]) -> str:
    first = singles[0]
    curve = {"stream": first["stream"], "targets": [each["target"] for each in singles]}
    if "forecasts" in first:
        curve["forecasts"] = {model: [each["forecasts"][model] for each in singles] for model in first["forecasts"]}
    else:
        curve["values"] = [each["value"] for each in singles]
    return json.dumps(curve, separators=(",", ":"))


def _wave(stream: int, tick: int) -> float:
    return 1000 + 400 * math.sin(stream + tick / 8)


def _spelled(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _cell(model: int, truth: float, rng: random.Random) -> str:
    return f'"model-{model}":{truth + (model + 1) * rng.uniform(-17, 17):.2f}'


def _advice(stream: str, target: str, cells: Iterable[str]) -> Event:
    return "advice", stream, f'{{"stream":"{stream}","target":"{target}","forecasts":{{{",".join(cells)}}}}}'


def _outcome(stream: str, target: str, truth: float) -> Event:
    return "outcomes", stream, f'{{"stream":"{stream}","target":"{target}","value":{truth:.2f}}}'


# Each is so long that the JVM has compiled Kafka Streams before the clock starts, at least a quarter of the way in.
RACED = {
    "fleet": Workload(streams=10_000, ticks=48, experts_per_event=1),
    "bundled": Workload(streams=10_000, ticks=180),
    "day_ahead": Workload(streams=500, ticks=72, targets_per_tick=48),
    "mixed": Mixed(streams=10_000, ticks=90, experts_per_event=4, lag_ticks=6),
}
