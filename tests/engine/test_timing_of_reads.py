"""No result depends on whether a timer has fired, or a worker has restarted, before the next event."""

import pytest
from msgspec.structs import replace

from hedgerow.engine.records import HeadRecord
from hedgerow.errors import UnsoundError
from tests.driver import Driver, rejected

ADVICE = {"a": 1.0, "b": 3.0}
EITHER = pytest.mark.parametrize("pause_ms", [0, 10_000])


def played(count, **policy):
    driver = Driver(**policy)
    for target in range(count):
        driver.play(target, ADVICE, 1.0 + target % 3)
    return driver


@EITHER
@pytest.mark.parametrize("keep", [0, 10, 100])
def test_a_lower_keep_still_learns_the_corrections_that_were_waiting(keep, pause_ms):
    driver = played(150).withdraw(3).wait(pause_ms).restart(keep=keep).restart()

    assert driver.learner() == played(150).withdraw(3).learner()


def test_a_repeat_s_timestamp_is_stored_even_for_a_round_with_no_prediction():
    driver = Driver().advise(1, {"a": None}, complete=True).settle(1, 1.0, stamp=20)
    driver.commit()

    with rejected("conflicting_outcome"):
        driver.settle(1, 1.0, stamp=900).restart().settle(1, 2.0, stamp=500)


@EITHER
def test_a_held_outcome_can_be_corrected_only_if_it_would_be_kept(pause_ms):
    driver = Driver(keep=1).advise(1, ADVICE).advise(2, ADVICE).settle(1, 1.0).settle(2, 1.0).wait(pause_ms)

    with rejected("conflicting_outcome"):
        driver.settle(1, 3.0)
    assert driver.settle(2, 3.0).finish().learner().last_outcome == 3.0


@EITHER
def test_a_stream_whose_only_outcome_is_withdrawn_can_become_a_clone(pause_ms):
    driver = played(20).advise(0, ADVICE, stream="new", complete=True).settle(0, 1.0, stream="new")
    driver.withdraw(0, stream="new").wait(pause_ms).clone("s", "new")

    assert driver.learner(stream="new").experts.keys() == ADVICE.keys()


def test_advice_past_the_gate_starts_no_stream():
    driver = Driver(gate="1h")

    with rejected("late_advice"):
        driver.advise("1970-01-01T01:00Z", ADVICE, stamp=1)
    assert driver.streams() == []


def test_an_import_of_integer_targets_that_claim_to_have_times_is_refused():
    records = played(5).records()
    forged = [replace(each, stretches=((0, 4, 1, 5, 5),)) if isinstance(each, HeadRecord) else each for each in records]

    with pytest.raises(UnsoundError):
        Driver().import_(forged)
