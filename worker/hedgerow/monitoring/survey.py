"""One pass over every stream that a worker holds: the totals by policy, and the streams worth showing."""

import time
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from typing import Final, final

from hedgerow.config import MetricsConfig
from hedgerow.engine import Engine, StreamView
from hedgerow.monitoring.catalogue import Sample
from hedgerow.monitoring.shortlist import Shortlist
from hedgerow.monitoring.totals import Totals, expert_samples

Engines = Mapping[int, Engine]

_SLICE_S: Final = 0.01  # How long the worker is kept from its engines at a time.


@final
class Survey:
    def __init__(self, config: MetricsConfig, shown: Collection[str]) -> None:
        self.started_s = time.monotonic()
        self.cost_s = 0.0
        self.samples: list[Sample] = []
        self.shortlist = Shortlist(config, shown)
        self._policies: dict[str, Totals] = {}

    def run(self, engines: Engines, lock: AbstractContextManager[object]) -> None:
        cpu_s = time.thread_time()
        for partition, engine in engines.items():
            with lock:
                names = engine.state.stream_names()[::-1]
            while names:
                with lock:
                    self._take_a_slice(partition, engine, names)
                if names:
                    time.sleep(_SLICE_S / 10)  # Or the lock would be taken again before the worker woke.
        self.samples = [sample for policy, totals in self._policies.items() for sample in totals.samples(policy)]
        self.samples += expert_samples(self._policies)
        self.cost_s = time.thread_time() - cpu_s

    def _take_a_slice(self, partition: int, engine: Engine, names: list[str]) -> None:
        now_ms = 1000 * time.time()
        until_s = time.monotonic() + _SLICE_S
        while names and time.monotonic() < until_s:
            name = names.pop()
            stream = engine.view(name)
            if stream is not None:
                self._add(partition, name, stream, now_ms - stream.waiting_since_ms())

    def _add(self, partition: int, name: str, stream: StreamView, wait_ms: float) -> None:
        policy: str = stream.plan.policy.streams
        totals = self._policies.get(policy)
        if totals is None:
            totals = self._policies[policy] = Totals()
        missing = stream.missing_rounds()
        totals.add_stream(stream.open_rounds, wait_ms, missing)
        worst = 0.0
        worst_horizon = ""
        silences = 0
        for learner in stream.learners():
            silent = learner.silent()
            silences += len(silent)
            badness = totals.add_learner(learner, silent)
            if badness > worst:
                worst = badness
                worst_horizon = learner.horizon
        self.shortlist.offer(partition, name, worst_horizon, worst, wait_ms, silences, len(missing))
