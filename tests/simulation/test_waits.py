"""Whichever service fails, and however, a wait of seconds is only information, and one that lasts is a warning."""

from contextlib import nullcontext
from unittest.mock import patch

import pytest
from structlog.testing import capture_logs

from hedgerow.adapters.memory.broker import MemoryBroker
from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.adapters.memory.store import MemoryStore
from hedgerow.config import Config
from hedgerow.events.types import Advice
from hedgerow.observer import Observer
from hedgerow.operations import policies
from hedgerow.ports import AbortedError, UnavailableError
from hedgerow.service import serve
from hedgerow.service.embedded import Embedded
from tests.simulation.scheduler import Scheduler

NOT_LEADER = "Kafka: Broker: Not leader for partition"

FAULTS = {
    "fetches": patch.object(Cluster, "fetch", side_effect=UnavailableError(NOT_LEADER)),
    "ends": patch.object(Cluster, "ends", return_value={}),
    "commits": patch.object(MemoryBroker, "commit", side_effect=AbortedError(NOT_LEADER)),
    "Redis": patch.object(MemoryStore, "write", side_effect=UnavailableError("Redis: connection refused")),
}


@pytest.fixture
def embedded():
    embedded = Embedded(clock=Scheduler())
    embedded.catch_up()
    return embedded


def levels_logged(embedded, fault, *spells_s):
    """Under steady traffic, fail for the first spell, work for the second, and so on."""
    with capture_logs() as logs:
        for number, seconds in enumerate(spells_s):
            with nullcontext() if number % 2 else FAULTS[fault]:
                serve_for(embedded, seconds)
    return {entry["log_level"] for entry in logs if entry["event"] != "serving"}


def serve_for(embedded, seconds):
    until_ms = embedded.clock.now_ms() + 1000 * seconds
    while (now_ms := embedded.clock.now_ms()) < until_ms:
        embedded.send(Advice("s", now_ms, {"a": 1.0}, complete=True))
        embedded.worker.turn()
        embedded.clock.sleep(0.25)


@pytest.mark.parametrize("fault", FAULTS)
def test_brief_waits_do_not_warn_however_many_come(embedded, fault):
    assert levels_logged(embedded, fault, *[4, 15] * 3) == {"info"}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wait_that_lasts_warns(embedded, fault):
    assert levels_logged(embedded, fault, 20) == {"info", "warning"}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_service_that_works_only_for_moments_warns(embedded, fault):
    assert levels_logged(embedded, fault, *[4, 1] * 5) == {"info", "warning"}


@pytest.mark.parametrize(("seconds", "levels"), [(8, {"info"}), (20, {"info", "warning"})])
def test_a_worker_that_is_starting_warns_only_of_a_wait_that_lasts(monkeypatch, seconds, levels):
    clock = Scheduler()
    up_at_ms = clock.now_ms() + 1000 * seconds

    def ask_kafka():
        clock.sleep(2)
        if clock.now_ms() < up_at_ms:
            raise UnavailableError(NOT_LEADER)
        return "answer"

    monkeypatch.setattr(serve, "Clock", lambda: clock)
    monkeypatch.setattr(serve, "patiently", lambda call, _: call())
    with capture_logs() as logs:
        assert serve.once_available(ask_kafka, Observer()) == "answer"
    assert {entry["log_level"] for entry in logs} == levels


def test_the_check_of_the_policies_outlasts_a_leader_that_moves():
    with (
        patch.object(policies, "KafkaView"),
        patch.object(policies, "discards_of", side_effect=[UnavailableError(NOT_LEADER), {}]) as check,
        capture_logs() as logs,
    ):
        policies.refuse_discards(Config(), Observer())
    assert (check.call_count, logs) == (2, [])
