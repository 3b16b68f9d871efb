"""One worker on the in-memory services, in situations that the seeds' timing does not bring about."""

import copy
from unittest.mock import patch

import msgspec
import pytest
from structlog.testing import capture_logs

from hedgerow.engine.policy import Policy
from hedgerow.events.envelope import Envelope, home_of
from hedgerow.events.types import Advice, Outcome
from hedgerow.ports import Output, Topic, UnavailableError
from hedgerow.service.embedded import Embedded
from hedgerow.storage.redis_copy import decode_position, read_learners
from tests.driver import Driver, report_on_record
from tests.simulation.scheduler import Scheduler

HOME = home_of("s", 2)
AWAY = 1 - HOME
WAITING = "waiting for a service", "warning"


@pytest.fixture
def embedded():
    embedded = Embedded([Policy(experts=("a", "b"))], partitions=2, clock=Scheduler())
    embedded.catch_up()
    return embedded


def send(embedded, event, partition):
    topic = Topic.ADVICE if isinstance(event, Advice) else Topic.OUTCOMES
    embedded.cluster.produce([Output(topic, partition, b"s", msgspec.json.encode(event))], embedded.clock.now_ms())


def turn_for(embedded, seconds):
    until_ms = embedded.clock.now_ms() + 1000 * seconds
    while embedded.clock.now_ms() < until_ms:
        embedded.worker.turn()


def rounds_by_expert(embedded):
    embedded.catch_up()
    [learner] = map(report_on_record, read_learners(embedded.store, "s"))
    return {name: expert.rounds for name, expert in learner.experts.items()}


def test_an_outcome_outwaits_a_slow_commit_that_forwards_its_advice(embedded, monkeypatch):
    """Kafka answers a commit before it has written the markers that let readers see it."""
    inbox, unmarked = embedded.cluster.logs[Topic.INBOX, HOME], []
    with monkeypatch.context() as slowly:
        slowly.setattr(inbox, "mark", lambda transaction: (embedded.clock.sleep(3), unmarked.append(transaction)))
        send(embedded, Advice("s", 1, {"a": 1.0}), HOME)
        send(embedded, Advice("s", 1, {"b": 2.0}), AWAY)
        send(embedded, Outcome("s", 1, 1.5), HOME)
        turn_for(embedded, 3.5)
    inbox.mark(*unmarked)
    assert rounds_by_expert(embedded) == {"a": 1, "b": 1}

    send(embedded, Advice("s", 2, {"b": 2.0}), AWAY)
    send(embedded, Outcome("s", 2, 1.5), HOME)
    turn_for(embedded, 3)
    assert rounds_by_expert(embedded) == {"a": 1, "b": 2}, "the timers must run again"


def test_events_that_are_posted_to_the_wrong_inbox_go_home(embedded):
    """`dead-letters --resend` cannot find an Avro event's stream unless it is given the workers' registry."""
    send(embedded, Advice("s", 1, {"a": 1.0}), HOME)
    posted = [("advice", Advice("s", 1, {"b": 2.0})), ("outcome", Outcome("s", 1, 1.5))]
    for offset, (kind, event) in enumerate([*posted, ("outcome", Outcome("s", 2, None, withdraw=True))]):
        headers = Envelope(kind, embedded.clock.now_ms(), HOME, offset).headers()
        embedded.cluster.produce([Output(Topic.INBOX, AWAY, b"", msgspec.json.encode(event), headers)], 0)
    turn_for(embedded, 3)

    assert not Driver.around(embedded.worker.partitions[AWAY].engine).streams()
    assert rounds_by_expert(embedded) == {"a": 1, "b": 1}
    [letter] = (dict(each.headers()) for each in embedded.cluster.read(Topic.DEAD_LETTERS))
    assert (letter["reason"], letter["topic"], letter["offset"]) == (b"conflicting_outcome", b"hedgerow.outcomes", b"2")


def complaints(embedded, seconds):
    with capture_logs() as logs:
        turn_for(embedded, seconds)
    return [entry["cause"] for entry in logs if (entry["event"], entry["log_level"]) == WAITING]


def test_an_idle_worker_says_once_that_kafka_does_not_answer(embedded, monkeypatch):
    assert complaints(embedded, 60) == []
    monkeypatch.setattr(embedded.cluster, "ends", lambda _: {})
    [cause] = complaints(embedded, 60)
    assert "Kafka: no answer" in cause


def test_so_does_one_that_the_group_does_not_take_in(embedded, monkeypatch):
    assert complaints(embedded, 60) == []
    monkeypatch.setattr(embedded.cluster, "heartbeat", lambda *_: False)
    monkeypatch.setattr(embedded.cluster, "sync", lambda _: None)
    assert complaints(embedded, 25) == []
    [cause] = complaints(embedded, 60)
    assert "consumer group" in cause


def test_redis_reaches_the_last_commit_also_if_that_changed_no_record(embedded):
    """Or it would not count as a current copy, should the changelog be lost."""
    before = copy.deepcopy(embedded.store.hashes)
    embedded.cluster.produce([Output(Topic.ADVICE, HOME, None, b"broken")], embedded.clock.now_ms())
    embedded.catch_up()
    last = embedded.worker.partitions[HOME].changelog.checkpoint.segment
    embedded.store.hashes = before
    assert decode_position(embedded.store.position(HOME)).segment < last

    with patch.object(embedded.cluster, "fetch", side_effect=UnavailableError("so that it restores")):
        embedded.worker.turn()
    turn_for(embedded, 5)
    assert decode_position(embedded.store.position(HOME)).segment == last
