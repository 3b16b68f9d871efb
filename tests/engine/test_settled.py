"""What a stream remembers of its settled targets."""

import math
import random
import struct
import zlib
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.records import FingerprintsRecord
from hedgerow.events import limits
from hedgerow.events.types import Outcome
from hedgerow.storage.encoding import pack
from hedgerow.storage.formats import decode_stream
from tests.driver import Driver, rejected

ONE = {"a": 1.0}
SECONDS = 1_700_000_000


def played(targets, driver=None):
    driver = driver or Driver(rule="mean")
    for target in targets:
        driver.play(target, ONE, 0.0)
    return driver


def verdict(driver, target):
    return driver.send(Outcome("s", target, 0.0), driver.stamp)


def from_release_0_1(floor, entries, **policy):
    driver = Driver(**policy)
    head = [0, "s", False, [], floor, None, None, None, 0]
    page = [3, "s", 0, b"".join(struct.pack("<qd", *entry) for entry in entries)]
    driver.load(decode_stream(pack([head, page]), 1))
    return driver


def covers(span, target):
    low, high, step, _ = span
    return low <= target <= high and (target - low) % (step or 1) == 0


def is_exact(span):
    low, high, step, count = span
    return count == (high - low) // (step or 1) + 1


@settings(max_examples=100)
@given(st.lists(st.integers(-60, 60) | st.integers(-(2**63), 2**63 - 1), unique=True, min_size=17, max_size=140))
def test_a_few_spans_cover_every_target_and_the_exact_ones_cover_no_other(targets):
    driver = Driver(keep=0)
    with patch.object(limits, "SETTLED_TARGETS", 1):
        taken = [target for target in targets if verdict(driver, target) == "unmatched"]
    remembered = {
        target for page in driver.records(FingerprintsRecord) for target, _ in struct.iter_unpack("<qd", page.entries)
    }
    spanned, spans = set(taken) - remembered, driver.head().spans

    assert 0 < len(spans) <= limits.SPANS
    assert sum(count for *_, count in spans) == len(spanned)
    assert all(any(covers(span, target) for span in spans) for target in set(targets) - remembered)
    assert {t for span in spans if is_exact(span) for t in range(-60, 61) if covers(span, t)} <= spanned
    assert all(verdict(driver, target) in ("repeated", "presumed") for target in targets)


def test_evenly_spaced_targets_make_one_span():
    [span] = played(range(0, 4000, 10)).head().spans
    low, _, step, _ = span
    assert (low, step, is_exact(span)) == (0, 10, True)


@pytest.mark.parametrize("history", [range(600, 1000, 2), range(1100, 1200, 2), range(1001, 1401, 2)])
def test_history_before_within_or_between_live_targets_is_learned_once(history):
    live = [*range(1000, 1100, 2), *range(1200, 1600, 2)]
    driver = played(history, played(live).restart()).restart()
    for target in (*history, *live):
        with rejected("late_advice", "already has its outcome"):
            driver.advise(target, ONE)
        assert verdict(driver, target) == "repeated"
    assert driver.learner().rounds == len(live) + len(history)


@pytest.mark.parametrize("jitter", [1, 50])
def test_targets_in_milliseconds_do_not_close_a_stream_of_seconds(jitter):
    rng = random.Random(0)
    seconds = [SECONDS + 60 * number + rng.randrange(jitter) for number in range(600)]
    targets = [*seconds[:150], *(1000 * each for each in seconds[150:300]), *seconds[300:]]
    driver = played(targets)
    assert driver.learner().rounds == 600
    assert driver.tally.troubles == {("far_outcome", "s"): 11}  # Until the page turns.


def test_a_target_in_a_joined_span_is_refused_as_one_that_may_have_been_scored():
    driver = played(target for target in range(500) if target % 7 < 5)
    with rejected("late_advice", "no longer tells apart"):
        driver.advise(5, ONE)
    assert (verdict(driver, 4), verdict(driver, 5)) == ("repeated", "presumed")


def test_an_outcome_older_than_all_that_is_remembered_is_stale():
    driver = played(range(100, 500)).advise(7, ONE, complete=True)
    driver.settle(7, 0.0).settle(499, 0.0).settle(600, 0.0)
    assert driver.tally.troubles == {}
    assert driver.settle(3, 0.0).tally.troubles == {("stale_outcome", "s"): 1}


def test_the_floor_of_release_0_1_is_one_span():
    driver = from_release_0_1(99, [(100, 0.0)])
    for target in (-(2**63), 99, 100):
        with rejected("late_advice"):
            driver.advise(target, ONE)
    assert verdict(driver, 50) == "presumed"
    assert played([101], driver).learner().rounds == 1


def test_classes_with_one_crc32_differ():
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    driver = Driver(rule="mean", loss="log").play(1, {"a": {"plumless": 0.5, "buckeroo": 0.5}}, "plumless").restart()
    assert driver.settle(1, "plumless").tally.fates == {"repeated_outcome": 1}
    assert driver.settle(1, "buckeroo").tally.fates == {"repeated_outcome": 1, "corrected": 1}


def test_a_class_that_release_0_1_stored_is_still_recognised():
    driver = from_release_0_1(None, [(1, zlib.crc32(b"H"))], rule="mean", loss="log")
    with rejected("conflicting_outcome"):
        driver.settle(1, "A")
    assert driver.settle(1, "H").tally.fates == {"repeated_outcome": 1}


@pytest.mark.parametrize(("stamp", "early"), [("16:01", 1), ("17:01", 1), ("17:45", 0), ("18:01", 0)])
def test_an_outcome_stamped_long_before_its_target_is_learned_and_noted(stamp, early):
    hours, minutes = map(int, stamp.split(":"))
    driver = Driver().advise("1970-01-01T18:00Z", ONE, complete=True)
    driver.settle("1970-01-01T18:00Z", 0.0, stamp=60_000 * (60 * hours + minutes))
    assert (driver.learner().rounds, driver.tally.troubles["early_outcome", "s"]) == (1, early)


def test_a_far_target_does_not_hide_that_outcomes_have_stopped():
    driver = played([1, 10**12])
    assert driver.status().waiting_since_ms() == math.inf
    assert driver.advise(2, ONE).status().waiting_since_ms() == driver.stamp

    played(range(3, 40), driver)
    assert driver.status().waiting_since_ms() == math.inf  # Later outcomes have passed the gap over.
    played([40], driver.advise(41, ONE))
    assert driver.restart().status().waiting_since_ms() == driver.stamp
