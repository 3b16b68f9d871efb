"""The bytes written for one event do not grow with a stream's history, or with its number of open rounds."""

from unittest.mock import patch

import pytest

from hedgerow.adapters.memory import MemoryStore
from hedgerow.engine.policy import Policy
from hedgerow.events.types import Advice, Outcome
from hedgerow.ports import Topic
from hedgerow.service.embedded import Embedded

MEASURED_ROUNDS = 64


class Meter:
    """A stream with some history and some open rounds, whose every later event is committed and mirrored alone."""

    def __init__(self, history, open_rounds, keep=200):
        self.embedded, self.open_rounds, self.target = Embedded([Policy(keep=keep)]), open_rounds, 0
        self.log = self.embedded.cluster.logs[Topic.CHANGELOG, 0]
        for stamp, event in self._events(history + open_rounds):
            self.embedded.send(event, stamp)
        self.embedded.catch_up()

    def _events(self, rounds):
        for target in range(self.target, self.target + rounds):
            yield 2 * target, Advice("s", target, {"a": 1.0 + target % 3, "b": 2.0, "c": 5.0}, complete=True)
            if target >= self.open_rounds:
                yield 2 * target + 1, Outcome("s", target - self.open_rounds, 2.5)
        self.target += rounds

    def bytes_per_event(self, rounds):
        """To the changelog, and to Redis."""
        start, write, stored = self.log.end, MemoryStore.write, []

        def counted_write(store, partition, chunk, draft=None):
            stored.append(sum(map(len, [chunk.position, *chunk.puts, *chunk.deletes])))
            return write(store, partition, chunk, draft)

        with patch.object(MemoryStore, "write", counted_write):
            for stamp, event in self._events(rounds):
                self.embedded.send(event, stamp)
                self.embedded.catch_up()
        return sum(map(len, self.log.read(start)[0])) / (2 * rounds), sum(stored) / (2 * rounds)


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ((200, 1), (20_000, 1)),
        ((200, 1), (20_000, 1, 10_000)),
        ((200, 1, 0), (200, 9000, 0)),
        ((200, 300), (200, 9000)),  # A round that was open for longer than `keep` is kept with its memo.
    ],
    ids=["history", "keep", "open rounds", "open rounds that are kept"],
)
def test_an_event_costs_the_same_in_a_large_stream(small, large):
    expected = Meter(*small).bytes_per_event(MEASURED_ROUNDS)
    assert min(expected) > 100
    assert Meter(*large).bytes_per_event(MEASURED_ROUNDS) == pytest.approx(expected, rel=0.1)


def test_rotation_adds_a_bounded_share_and_keeps_the_changelog_near_the_states_size(monkeypatch):
    plain, _ = Meter(200, 1000).bytes_per_event(MEASURED_ROUNDS)
    monkeypatch.setattr("hedgerow.storage.changelog.ROTATE_AFTER_BYTES", 1000)
    meter = Meter(200, 1000)
    logged, _ = meter.bytes_per_event(2000)
    assert plain * 1.05 < logged < plain * 1.4

    meter.log.compact()
    state = sum(len(record) for chunk in meter.embedded.store.scan(0) for record in chunk.values())
    assert sum(map(len, meter.log.read(0)[0])) < 10 * state < 2 * 2000 * logged
