"""A commit is bounded by bytes, whatever makes them, and shrinks to what the broker takes."""

from unittest.mock import patch

import pytest

from hedgerow.config import MetricsConfig
from hedgerow.engine.policy import Policy
from hedgerow.events.types import Advice, Outcome
from hedgerow.monitoring.monitor import Monitor
from hedgerow.ports import AbortedError, Output, Topic
from hedgerow.service import commit_size
from hedgerow.service.commit_size import CommitLimit
from hedgerow.service.embedded import Embedded
from hedgerow.storage import changelog
from tests.simulation.scheduler import Scheduler
from tests.simulation.test_loop import turn_for

LIMIT = 100_000
TIMEOUT_S = 10
FORECASTS = {f"expert-{number}": 1.0 for number in range(100)}


class Throttled(Embedded):
    """Its commits take as long as their bytes need, and fail after the timeout."""

    def __init__(self, bytes_a_second):
        self.monitor = Monitor(MetricsConfig())
        super().__init__([Policy(rule="mean")], partitions=2, observer=self.monitor, clock=Scheduler())
        self.bytes_a_second = bytes_a_second
        self.sizes = []
        broker = self.worker._broker
        commit = broker.commit

        def commit_slowly(transaction):
            values = [value for _, value in transaction.predictions] + [each.value for each in transaction.outputs]
            self.sizes.append(size := sum(len(value or b"") for value in values))
            self.clock.sleep(min(size / self.bytes_a_second, TIMEOUT_S))
            if size > TIMEOUT_S * self.bytes_a_second:
                raise AbortedError("timed out")
            return commit(transaction)

        broker.commit = commit_slowly


def revisions(embedded):
    embedded.send(Advice("s", 0, FORECASTS, complete=True))
    for number in range(1, 400):
        embedded.send(Advice("s", 0, {"expert-0": 1.0 + number}))


def dead_letters(embedded):
    embedded.cluster.produce([Output(Topic.ADVICE, 0, None, b"x" * 5000)] * 300, embedded.clock.now_ms())


def timers(embedded):
    for number in range(400):
        embedded.send(Advice(f"s/{number}", 0, FORECASTS))


def state(embedded):
    """Outcomes are small, and each rewrites a large learner."""
    timers(embedded)
    turn_for(embedded, 5)
    for number in range(400):
        embedded.send(Outcome(f"s/{number}", 0, 1.0))


def one_large_stream(embedded):
    for target in range(400):
        embedded.send(Advice("s", target, FORECASTS, complete=True))
    revisions(embedded)  # They carry the rotation to its end.


@pytest.mark.parametrize(
    ("backlog", "results"),
    [(revisions, 400), (dead_letters, 300), (timers, 400), (state, 400), (one_large_stream, 799)],
)
def test_no_backlog_makes_a_commit_much_larger_than_the_limit(backlog, results, monkeypatch):
    monkeypatch.setattr(commit_size, "FIRST_BYTES", LIMIT)
    monkeypatch.setattr(commit_size, "MOST_BYTES", LIMIT)
    monkeypatch.setattr(changelog, "ROTATE_AFTER_BYTES", 5 * LIMIT)
    embedded = Throttled(10**9)
    backlog(embedded)
    turn_for(embedded, 10)

    assert len(embedded.new_predictions()) + len(embedded.cluster.read(Topic.DEAD_LETTERS)) == results
    assert max(embedded.sizes) < 2 * LIMIT < sum(embedded.sizes) / 2
    if backlog is one_large_stream:
        assert max(partition.changelog.checkpoint.base for partition in embedded.worker.partitions.values()) > 1


def test_a_worker_is_not_ready_until_its_commits_have_shrunk_to_what_the_broker_takes():
    embedded = Throttled(20_000)
    embedded.catch_up()
    assert embedded.monitor.ready
    revisions(embedded)
    predictions = []
    turn_for(embedded, TIMEOUT_S)
    while not predictions:
        assert not embedded.monitor.ready
        embedded.worker.turn()
        predictions += embedded.new_predictions()
    turn_for(embedded, 60)

    assert embedded.monitor.ready
    assert [each.revision for each in predictions + embedded.new_predictions()] == list(range(400))
    assert sum(size > TIMEOUT_S * embedded.bytes_a_second for size in embedded.sizes) == 1


def test_a_worker_with_nothing_to_commit_is_ready_again_after_a_failure():
    embedded = Throttled(10**9)
    embedded.catch_up()
    with patch.object(embedded.cluster, "fetch", side_effect=AbortedError("once")):
        embedded.worker.turn()
    assert not embedded.monitor.ready
    turn_for(embedded, 2)
    assert embedded.monitor.ready


def test_the_limit_outwaits_a_quotas_burst_and_then_grows_back():
    limit = CommitLimit()
    limit.note_commit(limit.bytes, 8, False, 0)
    assert limit.bytes == commit_size.FIRST_BYTES / 4
    limit.note_commit(limit.bytes, 0.01, False, commit_size.HOLD_MS - 1)
    assert limit.bytes == commit_size.FIRST_BYTES / 4
    for _ in range(10):
        limit.note_commit(limit.bytes, 0.01, False, commit_size.HOLD_MS)
    assert limit.bytes == commit_size.MOST_BYTES
    limit.note_commit(1000, TIMEOUT_S, True, commit_size.HOLD_MS)  # An outage says nothing about sizes.
    assert limit.bytes == commit_size.MOST_BYTES
