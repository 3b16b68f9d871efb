"""A backlog that is sorted by stream, and whose full pages leave memory, gives what it would have given without."""

import errno
import os
import random
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from itertools import pairwise
from unittest.mock import patch

import pytest
from structlog.testing import capture_logs

from hedgerow.adapters.scratch import ScratchFile
from hedgerow.engine.policy import Policy
from hedgerow.events.types import Advice, AdviceCurve, Outcome
from hedgerow.ports import AbortedError, Clock, Output, Topic
from hedgerow.service.embedded import Embedded
from hedgerow.storage.changelog import decode_checkpoint
from tests.simulation.oracle import records_of

STREAMS = [f"s{number}" for number in range(8)] + ["s10", "s1030"]
ROUNDS = 90
NOW_MS = 1_800_000_000_000

UNSORTED = {"intake.LEAST_BATCH": 10**9}
SORTED = {
    "intake.LEAST_BATCH": 10,
    "dispatch.MOST_AT_ONCE": 25,
    "dispatch.WORTH_ENCODING_BYTES": 2000,
    "commit_size.FIRST_BYTES": 20_000,
    "commit_size.MOST_BYTES": 20_000,
    "worker.BATCHED_BYTES": 30_000,
    "worker.BATCHED_BYTES_A_STREAM": 0,
}


class StoppedClock(Clock):
    """No timer fires until `time_ms` is moved."""

    time_ms = NOW_MS

    def now_ms(self):
        return self.time_ms

    def sleep(self, seconds):
        pass


def limits(settings):
    stack = ExitStack()
    for name, value in settings.items():
        stack.enter_context(patch(f"hedgerow.service.{name}", value))
    return stack


def with_backlog(seed, spills=True):
    """Advice in pieces, late outcomes and corrections. Now and then a curve or a malformed event ends a batch."""
    rng = random.Random(seed)
    embedded = Embedded([Policy(keep=40)], partitions=2, clock=StoppedClock())
    if spills:
        embedded.worker._equipment = replace(embedded.worker._equipment, new_scratch=ScratchFile)
    events = []
    for target in range(ROUNDS):
        for stream in rng.sample(STREAMS, len(STREAMS)):
            events += [Advice(stream, target, {name: rng.gauss(50, 5) for name in group}) for group in ("ab", "c")]
            events += [Outcome(stream, target - 2, rng.gauss(50, 1))] * (target >= 2)
            if target > 3 and rng.random() < 0.1:
                events.append(Outcome(stream, rng.randrange(target - 2), rng.gauss(50, 9)))
            if rng.random() < 0.005:
                events += [AdviceCurve(stream, [target + 1], {"a": [50.0]}), None]
    for timestamp, event in enumerate(events, NOW_MS - 60_000):
        if event is None:
            embedded.cluster.produce([Output(Topic.ADVICE, 0, None, b"{broken")], timestamp)
        else:
            embedded.send(event, timestamp)
    return embedded


def ending_of(embedded):
    embedded.catch_up()
    embedded.clock.time_ms += 60_000  # So that the last corrections are learned.
    for _ in range(10):
        embedded.worker.turn()
    embedded.catch_up()
    predictions = defaultdict(list)
    for prediction in embedded.new_predictions():
        predictions[prediction.stream].append(prediction)
    stored = [records_of(embedded.store.hashes[partition, None]) for partition in range(2)]
    letters = Counter(record.value() for record in embedded.cluster.read(Topic.DEAD_LETTERS))
    return dict(predictions), stored, letters


@cache
def plain_ending(seed):
    with limits(UNSORTED):
        ending = ending_of(with_backlog(seed, spills=False))
    assert all(len(ending[0][stream]) >= ROUNDS for stream in STREAMS)
    return ending


def crash(embedded):
    """The worker forgets all that it has not committed, and where it was reading."""
    with patch.object(embedded.worker, "_poll", side_effect=AbortedError("it has crashed")):
        embedded.worker.turn()
    embedded.worker._broker.read_from({})


def progress_in(embedded):
    return [decode_checkpoint(each.metadata).batch for each in embedded.cluster.offsets.values()]


@pytest.mark.parametrize("seed", range(4))
def test_sorting_changes_only_the_order_among_streams(seed):
    with limits(SORTED):
        embedded = with_backlog(seed)
        assert ending_of(embedded) == plain_ending(seed)
    targets = [
        int(each.value().split(b'"target":')[1].split(b",")[0]) for each in embedded.cluster.read(Topic.PREDICTIONS)
    ]
    steps_back = sum(later < earlier - 5 for earlier, later in pairwise(targets))
    assert steps_back > len(STREAMS), "nothing was sorted"


@pytest.mark.parametrize("seed", range(8))
def test_a_restore_in_the_midst_of_a_batch_loses_and_repeats_nothing(seed):
    rng, restores_in_a_batch = random.Random(seed), 0
    with limits(SORTED):
        embedded = with_backlog(seed % 4)
        while not embedded._is_caught_up():
            if rng.random() < 0.15:
                restores_in_a_batch += any(progress_in(embedded))
                crash(embedded)
            embedded.worker.turn()
        assert ending_of(embedded) == plain_ending(seed % 4)
    assert restores_in_a_batch


def test_the_events_of_a_new_topic_do_not_pass_for_those_of_a_batch():
    with limits(SORTED):
        embedded = with_backlog(0)
        while not any(progress and progress.rank > 500 for progress in progress_in(embedded)):
            embedded.worker.turn()
        embedded.cluster.recreate(Topic.ADVICE)
        for stream in STREAMS:
            embedded.send(Advice(stream, 1000, {"a": 1.0}, complete=True), NOW_MS)
        crash(embedded)
        embedded.catch_up()
    assert sorted(each.stream for each in embedded.new_predictions() if each.target == 1000) == sorted(STREAMS)


def fail_sometimes(monkeypatch, call, code, share):
    rng, original = random.Random(0), getattr(os, call)

    def fitful(*arguments):
        if rng.random() < share:
            raise OSError(code, os.strerror(code))
        return original(*arguments)

    monkeypatch.setattr(os, call, fitful)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda monkeypatch: fail_sometimes(monkeypatch, "pwrite", errno.ENOSPC, 0.5), "No space left on device"),
        (lambda monkeypatch: monkeypatch.setattr(tempfile, "tempdir", "/nowhere"), "No such file or directory"),
        (lambda monkeypatch: fail_sometimes(monkeypatch, "pread", errno.EIO, 0.003), "Input/output error"),
    ],
    ids=["a full disk", "no folder", "a failing disk"],
)
def test_a_scratch_file_that_fails_is_reported_and_loses_nothing(monkeypatch, spoil, cause):
    expected = plain_ending(0)
    with limits(SORTED), capture_logs() as logs:
        embedded = with_backlog(0)
        with monkeypatch.context() as spoiling:
            spoil(spoiling)
            while not embedded._is_caught_up():
                embedded.worker.turn()
        assert ending_of(embedded) == expected
    assert any(line.get("cause", "").startswith("the scratch file") and cause in line["cause"] for line in logs)
