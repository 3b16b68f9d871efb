"""One contract for the in-memory broker and for Kafka, so that the simulation rests on true behaviour."""

import time
from contextlib import closing, suppress

import pytest

from hedgerow.events.envelope import home_of
from hedgerow.ports import INPUTS, AbortedError, Committed, Output, Topic, Transaction, UnavailableError
from tests.adapters.rigs import PARTITIONS, KafkaRig, MemoryRig
from tests.deployment import Deployment, eventually

ADVICE, LOG = (Topic.ADVICE, 0), (Topic.CHANGELOG, 0)


@pytest.fixture(params=["memory", "kafka"])
def rig(request, name, tmp_path):
    if request.param == "memory":
        return MemoryRig()
    return KafkaRig(Deployment(request.getfixturevalue("kafka"), None, name, tmp_path))


@pytest.fixture
def broker(rig):
    with closing(rig.broker()) as broker:
        yield broker


class Member:
    def __init__(self, broker, on_revoked=lambda: None):
        self.broker, self.partitions, self._on_revoked = broker, None, on_revoked
        broker.layout()
        broker.join(self._assigned, self._revoked)

    def _assigned(self, partitions):
        self.partitions = partitions

    def _revoked(self):
        self._on_revoked()
        self.partitions = None

    def is_assigned(self):
        assert self.broker.poll(0) == []
        return self.partitions is not None

    def joined(self):
        eventually(self.is_assigned)
        return self


def read_until(fetch, end):
    """Each message's offset and value."""
    found, reached, deadline = [], 0, time.monotonic() + 60
    while reached < end:
        assert time.monotonic() < deadline, f"only reached {reached}"
        for each in fetch():
            found += [(message.offset(), message.value()) for message in each.messages]
            reached = max(reached, each.reached)
    assert reached == end
    return found


def values_within(fetch, seconds):
    deadline, found = time.monotonic() + seconds, []
    while time.monotonic() < deadline:
        found += [message.value() for each in fetch() for message in each.messages]
    return found


def batch(value, offset=0):
    outputs = [Output(*LOG, b"1", value), Output(Topic.DEAD_LETTERS, None, None, value, [("reason", b"why")])]
    return Transaction([("stream", value)], outputs, {ADVICE: Committed(offset, value.decode())})


def write_transaction(rig, source, value, commit):
    rig.write(source, value, transaction := rig.begin())
    rig.end(transaction, commit)


def test_offsets_have_gaps_for_control_records_and_aborted_ones_also_at_the_end(rig, broker):
    write_transaction(rig, ADVICE, b"kept", commit=True)
    eventually(lambda: broker.ends([ADVICE])[ADVICE] == 2)
    rig.write(ADVICE, b"plain")
    write_transaction(rig, ADVICE, b"aborted", commit=False)
    member = Member(broker).joined()
    assert member.partitions == list(range(PARTITIONS))
    assert values_within(lambda: broker.poll(0.1), 0.3) == []

    broker.read_from({ADVICE: 0})
    assert read_until(lambda: broker.poll(0.1), 5) == [(0, b"kept"), (2, b"plain")]
    broker.read_from({ADVICE: 3})
    assert read_until(lambda: broker.poll(0.1), 5) == []


def test_an_open_transaction_hides_later_commits_from_readers_but_not_from_bounds(rig, broker):
    rig.write(LOG, b"before")
    rig.write(LOG, b"open", transaction := rig.begin())
    rig.write(LOG, b"after")
    assert (broker.ends([LOG]), broker.bounds([LOG])) == ({LOG: 1}, {LOG: (0, 3)})
    with closing(broker.read_changelog(0, 0)) as fetches:
        assert read_until(lambda: [next(fetches)], 1) == [(0, b"before")]
        assert values_within(lambda: [next(fetches)], 0.5) == []
        rig.end(transaction, commit=False)
        assert read_until(lambda: [next(fetches)], 4) == [(2, b"after")]


def test_a_commit_writes_its_records_and_its_offsets_with_their_metadata(rig, broker):
    Member(broker).joined()
    assert (broker.committed([ADVICE]), broker.any_metadata()) == ({}, None)
    assert broker.commit(batch(b"first")) == {LOG: 1}
    assert broker.committed([(topic, 0) for topic in INPUTS]) == {ADVICE: Committed(0, "first")}
    assert broker.any_metadata() == "first"
    assert broker.commit(batch(b"second", offset=7)) == {LOG: 3}
    assert broker.committed([ADVICE]) == {ADVICE: Committed(7, "second")}

    eventually(lambda: len(rig.read(Topic.PREDICTIONS)) == len(rig.read(Topic.DEAD_LETTERS)) == 2)
    predictions = rig.read_partition(Topic.PREDICTIONS, home_of("stream", PARTITIONS))
    assert [(each.key(), each.value()) for each in predictions] == [(b"stream", b"first"), (b"stream", b"second")]
    assert rig.read(Topic.DEAD_LETTERS)[0].headers() == [("reason", b"why")]


def test_a_commit_says_how_far_it_wrote_each_partition_of_the_inbox(broker):
    Member(broker).joined()
    transaction = batch(b"forwards")
    transaction.outputs += [Output(Topic.INBOX, partition, None, b"event", [("a", b"b")]) for partition in (0, 1, 0)]
    assert broker.commit(transaction) == {LOG: 1, (Topic.INBOX, 0): 2, (Topic.INBOX, 1): 1}


def test_offsets_are_not_told_while_a_transaction_holds_them(rig, broker):
    rig.hold_offset(ADVICE, transaction := rig.begin())
    with pytest.raises(UnavailableError):
        broker.committed([ADVICE])
    rig.end(transaction, commit=False)
    assert broker.committed([ADVICE]) == {}


def test_a_member_may_commit_as_it_is_revoked_and_is_fenced_once_the_group_has_moved_on(rig, broker):
    """The second holds the rebalance open, or one poll might both revoke the first and give it the next generation."""
    last_words = []
    first = Member(broker, lambda: last_words and broker.commit(last_words.pop()))
    with closing(rig.broker()) as other, closing(rig.broker()) as another:
        second = Member(other)
        eventually(lambda: all([first.is_assigned(), second.is_assigned()]) and len(first.partitions) == 1)
        assert sorted([first.partitions, second.partitions]) == [[0], [1]]
        last_words.append(batch(b"in time"))
        third = Member(another)
        eventually(lambda: not third.is_assigned() and not first.is_assigned())
        eventually(lambda: all([second.is_assigned(), third.is_assigned()]))
        with pytest.raises(AbortedError):
            broker.commit(batch(b"too late"))
        assert sorted([first.joined().partitions, second.partitions, third.partitions]) == [[], [0], [1]]
        assert other.committed([ADVICE]) == {ADVICE: Committed(0, "in time")}
        broker.commit(batch(b"again"))
    eventually(lambda: [each.value() for each in rig.read(Topic.PREDICTIONS)] == [b"in time", b"again"])
    eventually(lambda: first.is_assigned() and first.partitions == [0, 1])


def test_a_pause_loses_nothing_and_ends_with_the_next_read_from(rig, broker):
    Member(broker).joined()
    broker.read_from({ADVICE: 0})
    rig.write(ADVICE, b"one")
    assert read_until(lambda: broker.poll(0.1), 1) == [(0, b"one")]
    broker.pause(ADVICE)
    rig.write(ADVICE, b"two")
    assert values_within(lambda: broker.poll(0.1), 0.5) == []
    broker.resume(ADVICE)
    assert read_until(lambda: broker.poll(0.1), 2) == [(1, b"two")]
    broker.pause(ADVICE)
    broker.read_from({ADVICE: 0})
    assert read_until(lambda: broker.poll(0.1), 2) == [(0, b"one"), (1, b"two")]


def test_input_that_retention_removed_is_reported_and_not_skipped(rig, broker):
    for value in (b"one", b"two"):
        rig.write(ADVICE, value)
    rig.delete_before(ADVICE, 1)
    assert broker.bounds([ADVICE]) == {ADVICE: (1, 2)}
    Member(broker).joined()
    broker.read_from({ADVICE: 0})
    with pytest.raises(AbortedError):
        read_until(lambda: broker.poll(0.1), 2)


def test_a_deleted_topic_is_noticed_and_comes_back_with_another_id(rig, broker):
    before = broker.layout()
    for _ in range(3):
        assert not broker.topics_changed()
        time.sleep(0.1)
    rig.delete(Topic.CHANGELOG)
    eventually(broker.topics_changed)

    def layout():
        with suppress(UnavailableError):
            return broker.layout()

    after = eventually(layout)
    assert [topic for topic in Topic if before.ids[topic] != after.ids[topic]] == [Topic.CHANGELOG]
    assert (after.partitions, broker.topics_changed()) == (PARTITIONS, False)
