"""A correction that is too late for `keep` is reported, and history that is only sent again is not."""

import math
import random
from contextlib import suppress
from functools import cache
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.records import ChecksumsRecord, Reach
from hedgerow.errors import UnsoundError
from hedgerow.events import limits
from hedgerow.events.types import Outcome, RejectedError
from tests.driver import Driver, rejected
from tests.engine.test_keep import DAY, at

RNG = random.Random(0)
TARGETS = sorted(RNG.sample(range(1500), 1000))
VALUES = {target: RNG.gauss(0, 100) for target in TARGETS}
UNCHECKED = 256  # So many of the targets are only in the digest.


@cache
def stored():
    driver = Driver(rule="mean", keep=20)
    with patch.object(limits, "CHECKED_TARGETS", 256):
        for target, value in VALUES.items():
            driver.play(target, {"a": 1.0}, value)
            if target % 100 == 0:
                driver.restart()
    driver.assert_all_is_stored()
    driver.assert_sound()
    return driver.records()


def resent(values):
    """A worker that was sent these outcomes, and has then had time to judge them."""
    driver = Driver(rule="mean", keep=20).set_clock(1000).load(stored())
    for target, value in values.items():
        with suppress(RejectedError):
            driver.settle(target, value, stamp=10_000)
    return driver.wait(60_000)


def test_the_checksums_are_bounded():
    pages = [each for each in stored() if isinstance(each, ChecksumsRecord)]
    assert (len(pages), pages[0].earlier[0]) == (3, UNCHECKED)


@pytest.mark.parametrize("part", [TARGETS, TARGETS[::-1], TARGETS[100:], TARGETS[500:600], TARGETS[700:701]])
@pytest.mark.parametrize("noise", [0, 1e-15])
def test_unchanged_history_is_quiet(part, noise):
    driver = resent({target: VALUES[target] * (1 + noise) for target in part})
    assert (driver.tally.troubles, driver.head().drops) == ({}, None)


@settings(max_examples=12)
@given(st.integers(0, 979), st.booleans())
def test_one_change_is_reported_alone_or_in_the_whole_history_with_a_keep_that_covers_it(index, is_alone):
    change = {TARGETS[index]: VALUES[TARGETS[index]] * 1.00001}
    driver = resent(change if is_alone else VALUES | change)
    kind = "stale_outcome" if is_alone and index < UNCHECKED else "late_correction"
    assert driver.tally.troubles == {(kind, "s"): 1}
    late = driver.restart().head().drops.late
    assert late.count == 1
    assert 1000 - index <= late.reach.length <= 1000


def test_a_lone_ancient_value_does_not_hide_among_todays_repeats():
    driver = resent({TARGETS[3]: 0.0, TARGETS[-1]: VALUES[TARGETS[-1]]})
    assert driver.tally.troubles == {("stale_outcome", "s"): 1}


@pytest.mark.parametrize("value", [0.0, -0.0, 1.0, 1 + 2**-29, 1e50, -1e-300])
def test_a_value_that_agrees_to_twelve_digits_is_a_repeat_even_where_it_rounds_the_other_way(value):
    driver = Driver(rule="mean", keep=0)
    for target in range(150):
        driver.settle(target, value, origin=None)
    for twin in (math.nextafter(value, 0), value * (1 - 1e-13), value + 0.0):
        assert driver.send(Outcome("s", 0, twin)) == "repeated"
    assert driver.send(Outcome("s", 0, 7.0)) == "too_late"


def test_a_checksum_follows_a_correction_of_its_kept_target():
    driver = Driver(rule="mean", loss="log", keep=200)
    for target in range(210):
        driver.play(target, {"a": {"H": 0.5, "A": 0.5}}, "H")
        if target == 199:
            driver.settle(0, "A")
    assert [driver.restart().send(Outcome("s", 0, name)) for name in "AH"] == ["repeated", "too_late"]


@pytest.mark.parametrize("days", [1, 2])
def test_the_duration_that_is_named_is_the_least_that_would_have_covered_it(days):
    def corrected_under(keep):
        driver = Driver(rule="mean", keep=keep)
        for minute in range(0, 3 * DAY, 15):
            driver.play(at(minute), {"a": 1.0}, 1.0)
        driver.take_tally()
        with suppress(RejectedError):
            driver.settle(at((3 - days) * DAY - 30), 2.0)
        return driver.tally

    assert corrected_under(f"{days}d").reaches == {"s": Reach(days + 1, timed=True)}
    assert corrected_under(f"{days + 1}d").fates == {"corrected": 1}


def test_a_rejection_names_the_keep_and_a_replays_provisional_value_is_not_reported():
    driver = resent({})
    with rejected("conflicting_outcome", "needed `keep = 30`"):
        driver.send(Outcome("s", TARGETS[-30], 0.0), quiet=True)
    driver.send(Outcome("s", TARGETS[500], 0.0), quiet=True)
    assert (driver.tally.troubles, driver.has_changes()) == ({}, False)


def test_damaged_checksums_are_refused():
    records = Driver(rule="mean", keep=20).load(stored()).records()
    next(each for each in records if isinstance(each, ChecksumsRecord)).checksums = b"short"
    with pytest.raises(UnsoundError, match="checksums"):
        Driver(rule="mean", keep=20).import_(records)


def test_a_stream_that_release_0_2_stored_has_no_checksums_and_still_tells_a_history_from_a_lone_value():
    for values, troubles in ((VALUES, {}), ({TARGETS[500]: 0.0}, {("stale_outcome", "s"): 1})):
        driver = Driver(rule="mean", keep=20).load([each for each in stored() if not isinstance(each, ChecksumsRecord)])
        for target, value in values.items():
            driver.settle(target, value)
        assert driver.finish().tally.troubles == troubles
