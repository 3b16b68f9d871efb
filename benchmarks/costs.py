"""What workers spend on a backlog, in processor time and memory."""

import time
from contextlib import ExitStack
from dataclasses import dataclass

from confluent_kafka import ConsumerGroupTopicPartitions

from benchmarks.track import PARTITIONS, Process, Track
from benchmarks.workloads import Workload
from hedgerow.engine.rebuilding import report
from hedgerow.storage.redis_copy import read_learners

PATIENCE_S = 600


@dataclass(frozen=True)
class Cost:
    cpu_s_per_million: float  # Events.
    peak_kb: int


def cost(track: Track, load: Workload, warm_up_ticks: int, workers: int = 1) -> Cost:
    """Of the ticks after the warm-up, on workers that start from the state that it left."""
    for ticks in (range(warm_up_ticks), range(warm_up_ticks, load.ticks)):
        track.preload(load.events(ticks))
        with ExitStack() as stack:
            processes = [stack.enter_context(track.running()) for _ in range(workers)]
            for process in processes:
                process.serving(PARTITIONS // workers)
            first, before_s = _consumed(track), sum(process.cpu_s() for process in processes)
            events = _drain(track, processes) - first
            spent_s = sum(process.cpu_s() for process in processes) - before_s
            peak_kb = max(process.peak_kb() for process in processes)
            for process in processes:
                process.stop()
    [learner] = map(report, read_learners(track.store, "meter/0") or ())
    settled = (load.ticks - load.lag_ticks) * load.targets_per_tick
    if learner.rounds != settled or learner.loss >= learner.average_loss:
        raise SystemExit(f"the worker scored {learner.rounds} of {settled} rounds, or lost to the plain average")
    return Cost(1e6 * spent_s / events, peak_kb)


def restore_s(track: Track, streams: int) -> float:
    """How long a new worker takes to load what Redis holds."""
    with track.running() as process:
        line = process.serving()
    if line["streams"] != streams:
        raise SystemExit(f"the worker restored {line['streams']} of {streams} streams")
    return line["restored_in_ms"] / 1000


def idle_share_of_a_core(track: Track) -> float:
    with track.running() as process:
        process.serving()
        time.sleep(5)
        before_s = process.cpu_s()
        time.sleep(20)
        return (process.cpu_s() - before_s) / 20


def _consumed(track: Track) -> int:
    offsets = track.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(track.name)])[track.name].result()
    return sum(each.offset for each in offsets.topic_partitions if each.topic in track.inputs)


def _drain(track: Track, processes: list[Process]) -> int:
    sent, deadline = track.written(*track.inputs), time.monotonic() + PATIENCE_S
    while _consumed(track) < sent:
        for process in processes:
            process.check()
        if time.monotonic() > deadline:
            raise SystemExit("the backlog does not drain")
        time.sleep(0.1)
    return sent
