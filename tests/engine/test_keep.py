"""Which targets a stream keeps: under a duration, under the default, and after `keep` has changed."""

import random
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine import Retention
from hedgerow.engine.policy import Keep
from hedgerow.errors import DiscardError
from hedgerow.events.types import RejectedError
from tests.driver import Driver, rejected

ADVICE = {"a": 1.0, "b": 3.0}
DAY = 24 * 60  # Minutes.
MINUTE_US = 60_000_000


def at(minute):
    return (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=minute)).isoformat()


def played(minutes, driver, horizons=1):
    for minute in minutes:
        for horizon in range(horizons):
            driver.advise(at(minute), ADVICE, complete=True, horizon=horizon)
        driver.settle(at(minute), 1.0)
    return driver


def correctable(driver, minutes):
    """The targets whose corrections are learned. It tries them on a copy."""
    twin = driver.copy()
    learned = []
    for minute in minutes:
        with suppress(RejectedError):
            twin.settle(at(minute), 2.0, stamp=10**6)
        if twin.take_tally().fates["corrected"]:
            learned.append(minute)
    return learned


def retained(keep, minutes, rounds=1):
    """The targets that are kept after each is settled, if the stream is stored and loaded each time."""
    retention = Retention(Keep(keep))
    for count, minute in enumerate(minutes, 1):
        retention.add(minute * MINUTE_US, rounds, True)
        stored = retention.settled, retention.kept_from, retention.stretch_fields()
        retention = Retention(Keep(keep))
        retention.load(*stored)
        assert not retention.trim(), "a restart under the same policy must shed nothing"
        yield minutes[retention.kept_from : count]


@pytest.mark.parametrize(
    ("step", "horizons", "kept"),
    [(15, 1, 961), (60, 1, 241), (5, 1, 1000), (15, 2, 500), (60, 48, 200), (DAY, 1, 200)],
)
def test_the_default_keeps_200_targets_and_ten_days_within_1000_rounds(step, horizons, kept):
    *_, last = retained(None, range(0, 1200 * step, step), horizons)
    assert len(last) == kept


@pytest.mark.parametrize("horizons", [1, 3])
def test_a_duration_keeps_exactly_that_long_at_every_horizon(horizons):
    minutes = range(0, 3 * DAY, 60)
    driver = played(minutes[40:], played(minutes[:40], Driver(keep="1d"), horizons).restart(), horizons)
    assert correctable(driver, minutes) == list(minutes[-25:])


def test_a_duration_keeps_200_integers():
    driver = Driver(rule="mean", keep="1h")
    for target in range(201):
        driver.play(target, ADVICE, 1.0)
    assert driver.settle(1, 2.0).settle(0, 2.0).tally.fates == {"corrected": 1}


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([1, 30, 600]))
def test_uneven_targets_are_kept_for_the_duration_and_not_much_longer(seed, disorder):
    rng = random.Random(seed)
    minutes = sorted(rng.sample(range(10 * DAY), 400), key=lambda minute: minute + rng.randrange(disorder))
    for count, kept in enumerate(retained("1d", minutes), 1):
        newest = max(minutes[:count])
        assert {minute for minute in minutes[:count] if minute >= newest - DAY} <= set(kept)
        assert min(kept) >= newest - 4 * DAY


@pytest.mark.parametrize("jitter", [1, 50])
@pytest.mark.parametrize("stray", [-4000 * DAY, 4000 * DAY])
def test_a_mistyped_year_neither_sheds_the_kept_targets_nor_keeps_them_for_ever(stray, jitter):
    rng = random.Random(0)
    minutes = [60 * hour + rng.randrange(jitter) for hour in range(400)]
    minutes.insert(100, stray)
    kept = list(retained("2d", minutes))
    assert all(len(each) >= 48 for each in kept[48:])
    assert len(kept[-1]) < 100


def test_held_outcomes_push_targets_out_as_if_they_had_been_learned():
    minutes = range(0, DAY, 60)
    driver = played(minutes, Driver(keep="10h"))
    for minute in (DAY, DAY + 60):
        driver.advise(at(minute), {"a": 1.0}, horizon=0)
    driver.settle(at(DAY), 1.0).settle(at(DAY + 60), 1.0)
    assert driver.learner(0).rounds == 24
    assert correctable(driver, minutes) == correctable(driver.copy().finish(), minutes) == list(minutes[-9:])


@pytest.mark.parametrize(
    ("before", "after", "sheds"),
    [
        (1000, None, True),
        (1000, "5d", True),
        (1000, "13d", False),
        ("45d", None, True),
        ("45d", 299, True),
        ("45d", 300, False),
        (200, None, False),
        (None, None, False),
        (None, 200, True),
    ],
)
def test_a_keep_that_would_shed_kept_rounds_must_be_accepted(before, after, sheds):
    minutes = range(0, 300 * 60, 60)
    records = played(minutes, Driver(rule="mean", keep=before)).records()
    heir = Driver(rule="mean", keep=after)
    if sheds:
        with pytest.raises(DiscardError, match="`keep`"):
            heir.load(records, may_discard=False)
    assert bool(heir.load(records, may_discard=sheds).consequences) == sheds
    assert not heir.restart().consequences


# Which value wins.

T = 1_800_000_000_000


@pytest.mark.parametrize("clock", [0, T, T + 3_600_000])
def test_the_later_timestamp_wins_whenever_the_worker_reads_it(clock):
    driver = Driver().set_clock(clock).advise(0, ADVICE, stamp=T - 1, complete=True).settle(0, 10.0, stamp=T + 40_000)
    with rejected("conflicting_outcome", "38 s later"):
        driver.settle(0, 20.0, stamp=T + 2000)
    assert driver.look_up().explain(0).outcome == 10


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from([1.0, 2.0, None]), st.integers(10, 16), st.integers(0, 2))), st.booleans())
def test_the_last_of_the_newest_values_wins_and_a_repeat_renews_its_timestamp(readings, is_complete):
    driver = Driver(experts=["a", "b", "c"]).advise(0, ADVICE, stamp=1, complete=is_complete).settle(0, 1.0, stamp=10)
    winner, newest = 1.0, 10
    for value, stamp, disturbance in readings:
        with suppress(RejectedError):
            driver.settle(0, value, stamp=stamp, withdraw=value is None)
        if stamp >= newest:
            winner, newest = value, stamp
        (driver.commit, driver.restart, driver.wait)[disturbance]()
    assert driver.finish().look_up().explain(0).outcome == winner
