"""Generated events. Model k errs by about 10 (k + 1), so a worker that learns must come to prefer the first."""

import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

Event = tuple[str, str, str]  # The kind of topic, the key and the value.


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
        return self.experts // self.experts_per_event + 1

    def scaled(self, times: int) -> "Workload":
        return replace(self, streams=self.streams * times, ticks=max(6, round(self.ticks / times)))

    def events(self, ticks: Iterable[int] | None = None) -> Iterator[Event]:
        """In each tick, each model runs over all streams in turn, and then the outcomes arrive."""
        for tick in range(self.ticks) if ticks is None else ticks:
            rng = random.Random(tick)
            rounds = self._rounds(tick, rng)
            for first in range(0, self.experts, self.experts_per_event):
                for stream, target, truth in rounds:
                    models = range(first, first + self.experts_per_event)
                    cells = ",".join(f'"model-{k}":{truth + (k + 1) * rng.uniform(-17, 17):.2f}' for k in models)
                    yield "advice", stream, f'{{"stream":"{stream}","target":"{target}","forecasts":{{{cells}}}}}'
            if (settled := tick - self.lag_ticks) >= 0:
                for stream, target, truth in self._rounds(settled, random.Random(settled)):
                    yield "outcomes", stream, f'{{"stream":"{stream}","target":"{target}","value":{truth:.2f}}}'

    def _rounds(self, tick: int, rng: random.Random) -> list[tuple[str, str, float]]:
        steps = range(tick * self.targets_per_tick, (tick + 1) * self.targets_per_tick)
        targets = [time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_600_000_000 + 60 * step)) for step in steps]
        return [(f"meter/{s}", target, rng.uniform(500, 1500)) for s in range(self.streams) for target in targets]


RACED = {
    "fleet": Workload(streams=10_000, ticks=18, experts_per_event=1),
    "bundled": Workload(streams=10_000, ticks=60),
    "day_ahead": Workload(streams=500, ticks=24, targets_per_tick=48),
}
