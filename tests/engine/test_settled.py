"""What a stream remembers of its settled targets."""

import math
import random
import struct
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.engine.loading import load
from hedgerow.engine.spans import add_targets
from hedgerow.events import limits
from hedgerow.events.types import Outcome
from hedgerow.storage.encoding import pack
from hedgerow.storage.formats import decode_stream
from tests.engine.bench import Bench, rejected

ONE = {"a": 1.0}
SECONDS = 1_700_000_000


def played(targets, bench=None):
    bench = bench or Bench(rule="mean")
    for target in targets:
        bench.play(target, ONE, 0.0)
    return bench


def verdict(bench, target):
    return bench.engine.settle(Outcome("s", target, 0.0), bench.stamp)


def from_release_0_1(floor, entries, **policy):
    bench = Bench(**policy)
    head = [0, "s", False, [], floor, None, None, None, 0]
    page = [3, "s", 0, b"".join(struct.pack("<qd", *entry) for entry in entries)]
    load(bench.engine, decode_stream(pack([head, page]), 1))
    return bench


@settings(max_examples=100)
@given(st.lists(st.integers(-60, 60) | st.integers(-(2**63), 2**63 - 1), unique=True, max_size=120))
def test_a_few_spans_cover_every_target_and_the_exact_ones_cover_no_other(targets):
    spans = []
    for start in range(0, len(targets), 16):
        add_targets(spans, sorted(targets[start : start + 16]))

    assert len(spans) <= limits.SPANS
    assert sum(span.count for span in spans) == len(targets)
    assert all(any(span.covers(target) for span in spans) for target in targets)
    assert {t for span in spans if span.is_exact() for t in range(-60, 61) if span.covers(t)} <= set(targets)


def test_evenly_spaced_targets_make_one_span():
    [span] = played(range(0, 4000, 10)).engine.streams["s"].settled.spans
    assert (span.low, span.step, span.is_exact()) == (0, 10, True)


@pytest.mark.parametrize("history", [range(600, 1000, 2), range(1100, 1200, 2), range(1001, 1401, 2)])
def test_history_before_within_or_between_live_targets_is_learned_once(history):
    live = [*range(1000, 1100, 2), *range(1200, 1600, 2)]
    bench = played(history, played(live).restart()).restart()
    for target in (*history, *live):
        with rejected("late_advice", "already has its outcome"):
            bench.advise(target, ONE)
        assert verdict(bench, target) == "repeated"
    assert bench.learner().rounds == len(live) + len(history)


@pytest.mark.parametrize("jitter", [1, 50])
def test_targets_in_milliseconds_do_not_close_a_stream_of_seconds(jitter):
    rng = random.Random(0)
    seconds = [SECONDS + 60 * number + rng.randrange(jitter) for number in range(600)]
    targets = [*seconds[:150], *(1000 * each for each in seconds[150:300]), *seconds[300:]]
    bench = played(targets)
    assert bench.learner().rounds == 600
    assert bench.engine.tally.troubles == {("far_outcome", "s"): 11}  # Until the page turns.


def test_a_target_in_a_joined_span_is_refused_as_one_that_may_have_been_scored():
    bench = played(target for target in range(500) if target % 7 < 5)
    with rejected("late_advice", "no longer tells apart"):
        bench.advise(5, ONE)
    assert verdict(bench, 4) == "presumed"


def test_an_outcome_older_than_all_that_is_remembered_is_stale():
    bench = played(range(100, 500)).advise(7, ONE, complete=True)
    bench.settle(7, 0.0).settle(499, 0.0).settle(600, 0.0)
    assert bench.engine.tally.troubles == {}
    assert bench.settle(100, 5.0).settle(3, 0.0).engine.tally.troubles == {("stale_outcome", "s"): 2}


def test_the_floor_of_release_0_1_is_one_span():
    bench = from_release_0_1(99, [(100, 0.0)])
    for target in (-(2**63), 99, 100):
        with rejected("late_advice"):
            bench.advise(target, ONE)
    assert verdict(bench, 50) == "presumed"
    assert played([101], bench).learner().rounds == 1


def test_classes_with_one_crc32_differ():
    assert zlib.crc32(b"plumless") == zlib.crc32(b"buckeroo")
    bench = Bench(rule="mean", loss="log").play(1, {"a": {"plumless": 0.5, "buckeroo": 0.5}}, "plumless").restart()
    assert bench.settle(1, "plumless").engine.tally.fates == {"repeated_outcome": 1}
    assert bench.settle(1, "buckeroo").engine.tally.fates == {"repeated_outcome": 1, "corrected": 1}


def test_a_class_that_release_0_1_stored_is_still_recognised():
    bench = from_release_0_1(None, [(1, zlib.crc32(b"H"))], rule="mean", loss="log")
    with rejected("conflicting_outcome"):
        bench.settle(1, "A")
    assert bench.settle(1, "H").engine.tally.fates == {"repeated_outcome": 1}


@pytest.mark.parametrize(("stamp", "early"), [("16:01", 1), ("17:01", 1), ("17:45", 0), ("18:01", 0)])
def test_an_outcome_stamped_long_before_its_target_is_learned_and_noted(stamp, early):
    hours, minutes = map(int, stamp.split(":"))
    bench = Bench().advise("1970-01-01T18:00Z", ONE, complete=True)
    bench.settle("1970-01-01T18:00Z", 0.0, stamp=60_000 * (60 * hours + minutes))
    assert (bench.learner().rounds, bench.engine.tally.troubles["early_outcome", "s"]) == (1, early)


def test_a_far_target_does_not_hide_that_outcomes_have_stopped():
    bench = played([1, 10**12])
    assert bench.engine.status("s").waiting_since_ms == math.inf
    assert bench.advise(2, ONE).engine.status("s").waiting_since_ms == bench.stamp

    played(range(3, 40), bench)
    assert bench.engine.status("s").waiting_since_ms == math.inf  # Later outcomes have passed the gap over.
    played([40], bench.advise(41, ONE))
    assert bench.restart().engine.status("s").waiting_since_ms == bench.stamp
