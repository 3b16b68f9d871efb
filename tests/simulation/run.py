"""Runs a seed, and compares its ending with that of the same input and no fault."""

import math
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest.mock import patch

import structlog
from msgspec.structs import replace

from hedgerow.engine.policy import Plans
from tests.driver import report_on_record
from tests.simulation.oracle import canonical
from tests.simulation.process import wait
from tests.simulation.workload import DERIVATIONS, DERIVED, POLICIES, ROUNDS, UNORDERED, workload
from tests.simulation.world import World

WORKLOADS = 50

# So that a run of a few hundred events rotates, splits commits and writes, sorts backlogs and pauses its inputs.
SMALL = {
    "storage.changelog.SEGMENT_BYTES": 1500,
    "storage.changelog.ROTATE_AFTER_BYTES": 3000,
    "storage.changelog.ROTATE_AT_TIMES_STATE": 3,
    "storage.changelog.LEAST_COPIES": 1,
    "storage.changelog.MOST_TOMBSTONES": 5,
    "service.commit_size.FIRST_BYTES": 2000,
    "service.commit_size.LEAST_BYTES": 500,
    "service.commit_size.MOST_BYTES": 8000,
    "service.dispatch.MOST_AT_ONCE": 12,
    "service.dispatch.WORTH_ENCODING_BYTES": 300,
    "service.intake.LEAST_BATCH": 4,
    "service.merge.LOOKAHEAD": 3,
    "storage.mirror.CHUNK_RECORDS": 3,
    "storage.mirror.INTERVAL_MS": 250,
    "storage.mirror.LONGEST_RETRY_MS": 500,
    "storage.mirror.LONGEST_REFILL_PAUSE_MS": 500,
    "storage.mirror.MOST_IN_FLIGHT": 10,
    "storage.mirror.wait": wait,
    "service.worker.QUEUED_BYTES": 1000,
    "service.worker.LEAST_QUEUED_BYTES": 1000,
    "service.worker.BATCHED_BYTES": 20_000,
    "service.worker.BATCHED_BYTES_A_STREAM": 0,
    "service.worker.TAKE_TURNS_MS": 20,
    "service.worker.COMMIT_EVERY_MS": 30,
    "service.worker.CHECK_TOPICS_EVERY_MS": 300,
    "service.worker.RESTORE_SLICE_MS": 30,
    "service.worker.RETRY_S": 0.1,
}


@contextmanager
def miniature():
    """Runs must be inside this."""
    logging = structlog.get_config()
    with ExitStack() as stack:
        for name, value in SMALL.items():
            stack.enter_context(patch(f"hedgerow.{name}", value))
        stack.callback(structlog.configure, **logging)
        structlog.configure(processors=[_drop])
        yield


def simulate(seed, trace=lambda *_: None):
    """Raises if an invariant breaks. Returns the world, which knows what happened in it."""
    expected = fault_free(seed % WORKLOADS)
    world = World(seed, plans(), workload(seed % WORKLOADS), trace=trace)
    ending = world.run()
    assert ending.predictions.keys() == expected.predictions.keys(), "other rounds were predicted"
    for round_, prediction in ending.predictions.items():
        assert round_[0] in UNORDERED or prediction == expected.predictions[round_], f"{round_} ends differently"
    for stream, learners in ending.learners.items():
        if stream in UNORDERED:
            assert [report_on_record(learner).rounds for learner in learners] == [ROUNDS], (
                f"{stream} lost or doubled a round"
            )
        else:
            assert canonical(learners) == canonical(expected.learners[stream]), f"{stream} learned differently"
    assert ending.dead_letters == expected.dead_letters, "dead letters were lost or doubled"
    assert ending.forwarded == expected.forwarded, "forwarded events were lost or doubled"
    assert ending.history.keys() == expected.history.keys(), "the history has other rounds"
    for round_, past in ending.history.items():
        assert round_[0] in UNORDERED | DERIVED or _gist(past) == _gist(expected.history[round_]), (
            f"{round_} has another history"
        )
        assert past.outcome == expected.history[round_].outcome, f"{round_} ends with another outcome"
    _check_totals(ending)
    return world


def _check_totals(ending):
    """Each round of a total has the sums of its parts' last predictions, and of their last outcomes."""
    [total] = DERIVATIONS.totals
    for target in range(ROUNDS + 1):
        whole, *parts = (ending.history[name, "", target] for name in (total.stream, *total.parts))
        outcomes = [part.outcome for part in parts]
        assert whole.prediction.value == math.fsum(part.prediction.value for part in parts), f"{target} is no sum"
        assert whole.outcome == (None if None in outcomes else math.fsum(outcomes)), f"{target} has another outcome"


def _gist(past):
    """How many revisions a round has had depends on timing."""
    return replace(past, prediction=past.prediction and replace(past.prediction, revision=0))


@cache
def fault_free(seed):
    return World(seed, plans(), workload(seed), faulty=False).run()


@cache
def plans():
    return Plans(POLICIES, DERIVATIONS)


def _drop(*_):
    raise structlog.DropEvent
