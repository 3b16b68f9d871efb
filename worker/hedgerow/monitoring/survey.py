"""One pass over every stream that a worker holds."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from hedgerow.config import MetricsConfig
from hedgerow.engine.engine import Engine
from hedgerow.monitoring.catalogue import Sample
from hedgerow.monitoring.choice import Choice, Chosen
from hedgerow.monitoring.reading import Reading, waiting_since_ms
from hedgerow.monitoring.totals import Totals, expert_samples

Engines = Mapping[int, Engine]


class Survey:
    """Its results are there once `steps` is exhausted."""

    def __init__(self, engines: Engines, config: MetricsConfig, incumbents: Collection[str] = ()) -> None:
        self._engines, self._choice = engines, Choice(config, incumbents)
        self.started_s = time.monotonic()
        self.samples: list[Sample] = []
        self.pinned: list[Chosen] = []
        self.worst: list[Chosen] = []
        self.pinned_streams = 0

    def steps(self) -> Iterator[None]:
        """Yields after each small piece of work, so that the caller sets the pace."""
        policies: defaultdict[str, Totals] = defaultdict(Totals)
        for partition, engine in self._engines.items():
            for stream in list(engine.streams.values()):
                plan, worst, silences = stream.plan, (0.0, ""), 0
                totals = policies[plan.policy.streams]
                for learner in list(stream.learners.values()):
                    reading = Reading(learner, plan)
                    silent = reading.silent
                    worst = max(worst, (totals.add_learner(reading, silent), learner.horizon))
                    silences += len(silent)
                    yield
                wait_ms = 1000 * time.time() - waiting_since_ms(stream)
                totals.add_stream(len(stream.rounds), wait_ms)
                self._choice.offer(partition, stream.head.stream, worst[1], worst[0], wait_ms, silences)
                yield
        self.samples = [sample for policy, totals in policies.items() for sample in totals.samples(policy)]
        self.samples += expert_samples(policies)
        self.pinned, self.worst = self._choice.pinned(), self._choice.worst()
        self.pinned_streams = self._choice.pinned_streams
