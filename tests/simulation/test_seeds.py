"""The invariants hold under seeded faults, and the simulation notices when they do not."""

import json
from collections import Counter
from contextlib import suppress
from itertools import takewhile

import pytest
from msgspec.structs import replace

from hedgerow.adapters.memory import MemoryBroker, MemoryStore
from hedgerow.engine.records import LearnerRecord, OutcomeRecord, RoundRecord
from hedgerow.errors import UnsoundError
from hedgerow.events.codec import Codec
from hedgerow.events.progress import Progress
from hedgerow.events.types import RejectedError
from hedgerow.ports import Topic
from hedgerow.service.partition import Partition
from hedgerow.service.worker import Worker
from hedgerow.storage import restore
from hedgerow.storage.mirror import Mirror
from hedgerow.storage.redis_copy import decode_position
from hedgerow.storage.restore import Restorer
from tests.driver import Driver
from tests.simulation.oracle import canonical
from tests.simulation.run import WORKLOADS, fault_free, simulate
from tests.simulation.workload import EXPIRING, POLICIES, STREAMS, UNORDERED, RegistryFormat, workload

SEEDS = 300

pytestmark = pytest.mark.usefixtures("small")


@pytest.mark.parametrize("first", range(0, SEEDS, 50))
def test_every_run_ends_as_the_fault_free_one_does(first):
    for seed in range(first, first + 50):
        try:
            simulate(seed)
        except Exception as error:
            error.add_note(f"Replay it: make simulate ARGS='--seed {seed}'")
            raise


def test_a_seed_replays_its_run():
    first, second = [], []
    simulate(7, lambda *step: first.append(repr(step)))
    simulate(7, lambda *step: second.append(repr(step)))
    assert first == second != []


def test_the_fault_free_run_learns_what_the_bare_engine_does():
    driver, codec, rejected = Driver(*POLICIES), Codec(RegistryFormat()), 0
    for _, output, commits, stamp in workload(0):
        try:
            if commits is not False and output.topic is Topic.INBOX:
                driver.obey(json.loads(output.headers[0][1])["kind"], output.value, stamp)
            elif commits is not False:
                read = codec.advice if output.topic is Topic.ADVICE else codec.outcome
                answer = driver.send(read(output.value), stamp)
                rejected += isinstance(answer, Progress) and bool(answer.left_out)
        except RejectedError:
            rejected += 1
    driver.finish()
    ending = fault_free(0)
    assert len(ending.dead_letters) == rejected > 0
    for stream in set(STREAMS) - UNORDERED - EXPIRING:
        states = [learner.state for learner in driver.records(LearnerRecord) if learner.stream == stream]
        assert canonical(states) == canonical([learner.state for learner in ending.learners[stream]])


def waiting_in(partition):
    """How many things wait for each kind of timer."""
    driver = Driver.around(partition.engine)
    return Counter(
        {
            "advice timer": sum(each.unpublished for each in driver.records(RoundRecord)),
            "outcome's timer": sum(each.held for each in driver.records(OutcomeRecord)),
            "replay's timer": sum(each.stale_from >= 0 for each in driver.records(LearnerRecord)),
        }
    )


def count_timers(monkeypatch, seen):
    """A timer has fired where a wait ends in a turn that has no event."""
    process = Partition.process

    def counted(self, now_ms, allowed_bytes):
        is_idle = not (self.intake.has_batch() or any(each.bytes for each in self.merge.inputs))
        before = waiting_in(self) if is_idle and Driver.around(self.engine).has_timers_due(now_ms) else None
        process(self, now_ms, allowed_bytes)
        if before and len(ended := before - waiting_in(self)) == 1:  # One timer may end other kinds of wait too.
            seen.update(ended)

    monkeypatch.setattr(Partition, "process", counted)


def test_the_runs_reach_the_rare_paths(monkeypatch):
    seen = Counter()

    def count(owner, name, what, condition=lambda *_: True):
        original = getattr(owner, name)

        def counted(*arguments):
            seen[what] += bool(condition(*arguments))
            return original(*arguments)

        monkeypatch.setattr(owner, name, counted)

    def logged(transaction):
        return [output for output in transaction.outputs if output.topic is Topic.CHANGELOG]

    def has_work(worker):
        return any(partition.has_work for partition in worker.partitions.values())

    def is_split(_, transaction):
        return max(Counter(each.partition for each in logged(transaction) if each.value).values()) > 1

    count(MemoryBroker, "pause", "pause")
    count(
        MemoryBroker, "commit", "rotation", lambda _, transaction: not all(each.value for each in logged(transaction))
    )
    count(MemoryBroker, "commit", "commit in segments", is_split)
    count(Mirror, "_update", "update in chunks", lambda _, chunks: len(chunks) > 1)
    count(Mirror, "_refill", "refill in chunks", lambda _, chunks, __: len(chunks) > 1)
    count(Worker, "_limit_queues", "events during a commit", lambda worker: worker._committing and has_work(worker))
    count(Partition, "resume", "correction not yet learned", lambda self, *_: waiting_in(self)["replay's timer"])
    count_timers(monkeypatch, seen)
    count(Partition, "resume", "curve partly taken", lambda _, checkpoint, __: checkpoint.unfinished)
    count(Partition, "resume", "batch partly served", lambda _, checkpoint, __: checkpoint.batch)
    count(
        restore,
        "_replay",
        "replay onto Redis's copy",
        lambda at, _state, after, _: at.seen.ours and after < at.checkpoint.segment,
    )
    happened = sum((simulate(seed).seen for seed in range(40)), Counter())

    assert len(+seen) == 13, seen
    faults = {"crash", "stall", "stop", "join", "compact", "roll_redis_back", "empty_redis", "expire_offsets"}
    effects = {"lost commit request", "lost commit answer", "write refused", "session timeout", "transaction timeout"}
    assert faults | effects | {"registry away"} <= happened.keys()
    assert fault_free(0).forwarded


def restore_stops_at_end_of_partition(monkeypatch):
    segments, replay = Restorer._segments, restore._replay

    def visible_segments(self, partition, offset):
        [end] = self._broker.ends([(Topic.CHANGELOG, partition)]).values()
        return takewhile(lambda found: found[0] < end, segments(self, partition, offset))

    def trusting_replay(*arguments):
        yield from replay(*arguments)
        return True

    monkeypatch.setattr(Restorer, "_segments", visible_segments)
    monkeypatch.setattr(restore, "_replay", trusting_replay)


def redis_is_written_before_the_commit(monkeypatch):
    start = Mirror.start

    def start_and_release(self, now_ms):
        start(self, now_ms)
        self.release()

    monkeypatch.setattr(Mirror, "start", start_and_release)


def a_late_chunk_is_let_in(monkeypatch):
    write = MemoryStore.write

    def lenient_write(self, partition, chunk, draft=None):
        current = self.position(partition)
        if current and not draft and decode_position(current).segment > decode_position(chunk.position).segment:
            moved = replace(decode_position(current), write="late").encode()
            chunk = chunk._replace(expected=current, position=moved)
        return write(self, partition, chunk, draft)

    monkeypatch.setattr(MemoryStore, "write", lenient_write)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (restore_stops_at_end_of_partition, "stale|revision|differently|was committed after"),
        (redis_is_written_before_the_commit, "uncommitted state"),
        (a_late_chunk_is_let_in, "stale"),
    ],
)
def test_a_planted_fault_is_caught(plant, symptom, monkeypatch):
    for seed in range(WORKLOADS):
        fault_free(seed)
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(SEEDS):
            with suppress(UnsoundError):  # The worker noticed for itself, which says nothing of the checks here.
                simulate(seed)
