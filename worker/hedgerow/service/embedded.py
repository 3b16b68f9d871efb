"""A whole deployment in one thread: the production worker, on the in-memory adapters."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import ParamSpec, TypeVar

import msgspec

from hedgerow.adapters.memory.broker import MemoryBroker
from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.adapters.memory.store import MemoryStore
from hedgerow.engine.policy import NO_DERIVATIONS, Derivations, Plans, Policy
from hedgerow.events.codec import Codec
from hedgerow.events.types import Advice, AdviceCurve, Curve, Outcome, Prediction
from hedgerow.observer import Observer
from hedgerow.ports import INPUTS, Clock, Output, Topic
from hedgerow.service.partition import Equipment
from hedgerow.service.worker import Worker

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class Embedded:
    """Send events, let the worker `catch_up` or `turn`, then read `new_predictions` and the `store`."""

    def __init__(
        self,
        policies: Sequence[Policy] = (),
        partitions: int = 1,
        observer: Observer | None = None,
        clock: Clock | None = None,
        codec: Codec | None = None,
        derivations: Derivations = NO_DERIVATIONS,
    ) -> None:
        self.cluster, self.store, self.clock = Cluster(partitions), MemoryStore(), clock or Clock()
        self._codec, self._read = codec or Codec(), [0] * partitions
        equipment = Equipment(Plans(policies, derivations), self._codec, self.store, InlineExecutor(), InlineExecutor())
        self.worker = Worker(MemoryBroker(self.cluster, self.clock), equipment, self.clock, observer or Observer())

    def send(self, event: Advice | Outcome | Curve, stamp: int | None = None) -> None:
        """Produce an event, keyed by its stream. Advice goes before an outcome with the same timestamp."""
        topic = Topic.ADVICE if isinstance(event, Advice | AdviceCurve) else Topic.OUTCOMES
        output = Output(topic, None, event.stream.encode(), msgspec.json.encode(event))
        self.cluster.produce([output], self.clock.now_ms() if stamp is None else stamp)

    def catch_up(self) -> None:
        """Turn the worker until all that was sent is committed and in the store. It does not wait for timers."""
        while not self._is_caught_up():
            self.worker.turn()
        for partition in self.worker.partitions.values():
            partition.mirror.flush(self.clock.now_ms(), 0)

    def new_predictions(self) -> list[Prediction]:
        """Return the predictions that were committed since the last call, in each stream's order."""
        predictions: list[Prediction] = []
        for partition, offset in enumerate(self._read):
            records, self._read[partition] = self.cluster.logs[Topic.PREDICTIONS, partition].read(offset)
            predictions += (self._codec.prediction(record.value()) for record in records)
        return predictions

    def _is_caught_up(self) -> bool:
        sources = [(topic, partition) for topic in INPUTS for partition in range(self.cluster.partitions)]
        offsets, logs = self.cluster.offsets, self.cluster.logs
        return all(source in offsets and not logs[source].read(offsets[source].offset, 1)[0] for source in sources)


class InlineExecutor(Executor):
    """Runs each job at once, on the caller's thread."""

    def submit(
        self, job: Callable[Arguments, Result], /, *arguments: Arguments.args, **options: Arguments.kwargs
    ) -> Future[Result]:
        future: Future[Result] = Future()
        try:
            future.set_result(job(*arguments, **options))
        except Exception as error:
            future.set_exception(error)
        return future
