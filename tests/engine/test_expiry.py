"""A policy's `expire`."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.events.types import RejectedError
from tests.driver import Driver
from tests.events import advice, rounds
from tests.storage.sample import VARIANTS

DAY = 86_400_000
BOTH = {"a": 1.0, "b": 3.0}


def on_day(driver, day):
    """The worker has caught up, and the next events are stamped now."""
    driver.stamp = round(day * DAY)
    return driver.set_clock(driver.stamp).sweep().set_clock(driver.stamp + 100)


def test_an_idle_stream_goes_and_leaves_no_record():
    driver = on_day(Driver({"streams": "s", "expire": "90d"}), 1).play(1, BOTH, 0.0).advise(2, BOTH)
    driver.advise(1, BOTH, stream="lasting").restart()
    assert "s" in on_day(driver, 90.9).streams()

    on_day(driver, 91.1).commit()
    assert driver.tally.expired == {"stream": 1}
    assert {key[1] for key in driver.stored} == {"lasting"}


def test_a_busy_stream_loses_its_idle_rounds_experts_and_learners():
    driver = on_day(Driver(expire="90d"), 1).play(1, BOTH, 0.0).play(2, {"c": 1.0}, 0.0, horizon="old")
    driver.advise(3, BOTH, complete=True).advise(4, {"a": 1.0}, complete=True)
    on_day(driver, 60).advise(4, {"a": 1.0}).restart()
    on_day(driver, 92)

    assert driver.tally.expired == {"round": 1, "expert": 2}
    assert driver.open_rounds() == {(4, "")}
    [report] = driver.restart().settle(4, 0.0).reports()
    assert (report.rounds, list(report.experts)) == (2, ["a"])
    driver.published()
    assert [each.revision for each in driver.advise(3, {"a": 2.0}).published()] == [1]


def test_neither_an_outage_nor_a_backfill_nor_a_wild_stamp_removes_anything():
    driver = on_day(Driver(expire="90d"), 1).play(1, BOTH, 0.0).restart()
    driver.set_clock(1000 * DAY)
    driver.advise(2, BOTH, stamp=80 * DAY).settle(2, 0.0)
    on_day(driver, 1001).advise(3, BOTH, stamp=81 * DAY).settle(3, 0.0)
    assert driver.learner().rounds == 3

    driver = on_day(Driver(expire="90d"), 1).play(1, BOTH, 0.0).advise(2, BOTH, stamp=2**60).settle(2, 0.0)
    assert driver.learner().rounds == 2


def test_replayed_history_counts_from_when_it_was_sent():
    driver = on_day(Driver(expire="90d"), 1000)
    driver.advise(1, BOTH, stamp=DAY, complete=True, replayed_at=1000 * DAY).settle(1, 0.0, replayed_at=1000 * DAY)
    assert on_day(driver, 1001).play(2, BOTH, 0.0).learner().rounds == 2


@pytest.mark.parametrize("before", [{}, {"expire": "1000d"}, "imported"])
def test_a_new_or_shorter_expire_counts_from_then_and_so_does_an_import(before):
    driver = Driver({"expire": "1d"} if before == "imported" else before)
    driver.feed(rounds([0]))
    if before == "imported":
        driver.import_(driver.records())
    driver.restart({"expire": "1d"})
    for day, is_held in ((500, True), (500.9, True), (501.1, False)):
        driver.set_clock(round(day * DAY)).sweep()
        assert ("s" in driver.streams()) == is_held


@pytest.mark.parametrize("policy", VARIANTS.values(), ids=VARIANTS)
def test_every_rule_goes_on_when_all_its_experts_have_expired(policy):
    driver = Driver(**policy, expire="10d")
    for day, names in ((1, "ab"), (8, "c")):
        forecasts = {name: each for name, each in advice(day, policy)["forecasts"].items() if name in names}
        on_day(driver, day).advise(day, forecasts, complete=True)
        if day == 1:
            driver.settle(1, rounds([1], policy)[1]["value"])
    on_day(driver, 12).restart().settle(8, rounds([8], policy)[1]["value"])
    assert list(driver.learner().experts) == ["c"]


event = st.tuples(
    st.sampled_from([0, 1, 4, 7, 11]),
    st.integers(0, 5),
    st.none() | st.dictionaries(st.sampled_from("abc"), st.sampled_from([1.0, 2.0]), min_size=1),
    st.booleans(),
)


@settings(max_examples=100)
@given(st.lists(event, min_size=10, max_size=30))
def test_a_worker_that_keeps_up_and_restarts_ends_as_one_that_reads_it_all_late(script):
    def run(is_live):
        driver, day = Driver(expire="10d"), 1
        driver.set_clock(10_000 * DAY)
        for pause, target, forecasts, restarts in script:
            day += pause
            if is_live:
                on_day(on_day(driver.restart() if restarts else driver, day - pause / 2), day)
            with suppress(RejectedError):
                if forecasts:
                    driver.advise(target, forecasts, stamp=day * DAY, complete=True)
                else:
                    driver.settle(target, 0.0, stamp=day * DAY, origin=None)
        driver.published()
        return driver.predictions, driver.reports()

    assert run(is_live=True) == run(is_live=False)
