"""What a file's policies would discard in a deployment. Looking changes nothing."""

from collections.abc import Callable, Iterator
from functools import partial

import structlog

from hedgerow.adapters.kafka.connection import patiently
from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.config import Config
from hedgerow.engine import Discards, describe_discards, find_discards
from hedgerow.engine.policy import Plans
from hedgerow.engine.records import NO_STREAM, Record, by_stream
from hedgerow.errors import DiscardError, HedgerowError
from hedgerow.observer import Observer
from hedgerow.operations.snapshot import Snapshots
from hedgerow.ports import Topic, UnavailableError
from hedgerow.service.serve import once_available
from hedgerow.storage.restore import checkpoints_in

log = structlog.get_logger()


def refuse_discards(config: Config, observer: Observer) -> None:
    """Raise if the policies would discard state. Call it before a worker joins its group. It waits for Kafka.

    Every partition is checked, since a rebalance may bring the worker any of them.
    """
    try:
        kafka = once_available(lambda: KafkaView(config), observer)
        assert kafka is not None, "nothing stops the wait"
        once_available(kafka.refresh, observer)
        discards = patiently(partial(discards_of, kafka, observer.turned))
    except UnavailableError as error:  # One partition that cannot be read must not keep workers from the others.
        log.warning("the policies will be checked only as partitions are restored", cause=str(error))
        return
    except HedgerowError:  # The worker that it concerns will meet it too, and says better what to mend.
        return
    if discards:
        raise DiscardError(describe_discards(discards))


def discards_of(kafka: KafkaView, on_progress: Callable[[], None] = lambda: None) -> Discards:
    """Find what the configured policies would discard. Reads only partitions last committed under other policies."""
    plans = Plans(kafka.config.policies, kafka.config.derivations)
    checkpoints = checkpoints_in(kafka.committed())
    numbers = [number for number, checkpoint in checkpoints.items() if checkpoint.policies != plans.digest]
    if not checkpoints:  # The group's offsets may have expired.
        numbers = [number for number, held in kafka.ranges(Topic.CHANGELOG).items() if held.end]
    if not numbers:
        return {}
    return find_discards(_streams(Snapshots(kafka.config), numbers, on_progress), plans)


def _streams(snapshots: Snapshots, numbers: list[int], on_progress: Callable[[], None]) -> Iterator[list[Record]]:
    for number in numbers:
        on_progress()
        snapshot = snapshots.take(number)
        if snapshot.doubt:
            continue  # The worker that restores it looks again.
        for name, records in by_stream(snapshot.records.values()).items():
            if name != NO_STREAM:
                yield records
