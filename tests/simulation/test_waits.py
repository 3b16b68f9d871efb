"""Whichever service fails, and however, a wait of seconds is only information, and one that lasts is a warning."""

from contextlib import nullcontext
from unittest.mock import patch

import pytest
from structlog.testing import capture_logs

from hedgerow.adapters.memory.broker import MemoryBroker
from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.events.types import Advice
from hedgerow.ports import AbortedError, UnavailableError
from hedgerow.service.embedded import Embedded
from tests.simulation.scheduler import Scheduler

NOT_LEADER = "Kafka: Broker: Not leader for partition"

FAULTS = {
    "fetches": patch.object(Cluster, "fetch", side_effect=UnavailableError(NOT_LEADER)),
    "ends": patch.object(Cluster, "ends", return_value={}),
    "commits": patch.object(MemoryBroker, "commit", side_effect=AbortedError(NOT_LEADER)),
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
