"""Whatever happens to the parts, the derived streams follow them, and neither timers nor restarts change the result."""

import math
import random
from contextlib import suppress
from statistics import fmean

import pytest

from hedgerow.engine import check_stream
from hedgerow.engine.records import LearnerRecord, by_stream
from hedgerow.events.types import RejectedError
from tests.driver import Driver

DERIVED = {
    "totals": [{"stream": "ab", "parts": ["a", "b"]}, {"stream": "all", "parts": ["ab", "c"]}],
    "periods": [{"streams": "a", "name": "daily", "over": "1d", "step": "6h"}],
}
DAYS = 6


def target(step):
    return f"2026-01-{1 + step // 4:02}T{6 * (step % 4):02}:00:00Z"


def play(seed, is_disturbed, streams="abc"):
    """Each day the parts get forecasts, revisions and commands, then readings with gaps, and then corrections."""
    rng, disturbances = random.Random(seed), random.Random(-seed)
    driver = Driver({"rule": "auto", "intervals": [0.8]}, derived=DERIVED).set_clock(1)

    def do(action, *arguments, **options):
        with suppress(RejectedError):
            getattr(driver, action)(*arguments, **options)
        if is_disturbed:
            disturbances.choice([driver.wait, driver.restart, driver.assert_all_is_stored, int, int])()

    for day in range(DAYS):
        rounds = [(stream, target(step)) for stream in streams for step in range(4 * day, 4 * day + 4)]
        for stream, when in rng.sample(rounds, len(rounds)) + rng.sample(rounds, 4):
            do("advise", when, {"x": rng.gauss(50, 1), "y": rng.gauss(50, 5)}, stream, complete=True)
        stream, when = rng.choice(rounds)
        do("override", when, rng.choice([70.0, None]), stream=stream)
        do(rng.choice(["exclude", "include"]), "x", rng.choice(streams))
        for stream, when in sorted(rounds, key=lambda each: each[1]):
            if rng.random() < 0.9:
                do("settle", when, rng.gauss(50, 1), stream)
        for _ in range(3):
            value = rng.choice([rng.gauss(50, 3), None])
            do("settle", target(rng.randrange(4 * day + 4)), value, rng.choice(streams), withdraw=value is None)
    driver.finish().commit()
    return driver


@pytest.mark.parametrize("seed", range(3))
def test_derived_streams_have_the_sums_and_means_of_their_parts_last_values(seed):
    driver = play(seed, is_disturbed=True)
    look_up = driver.look_up_stored()
    rounds = {
        name: [look_up.explain(target(step), stream=name) for step in range(4 * DAYS)]
        for name in ("a", "b", "c", "ab", "all")
    }
    for total, parts in (("ab", "ab"), ("all", ("ab", "c"))):
        for whole, *theirs in zip(rounds[total], *(rounds[part] for part in parts), strict=True):
            outcomes = [each.outcome for each in theirs]
            assert whole.outcome == (None if None in outcomes else math.fsum(outcomes))
            assert whole.value == math.fsum(each.value for each in theirs)
    for day in range(DAYS - 1):
        whole, theirs = look_up.explain(target(4 * day), stream="a/daily"), rounds["a"][4 * day : 4 * day + 4]
        outcomes = [each.outcome for each in theirs if each.outcome is not None]
        assert whole.outcome == (fmean(outcomes) if len(outcomes) >= 3 else None)
        assert whole.value == fmean(each.value for each in theirs)
    for name, records in by_stream(driver.records()).items():
        if name:
            check_stream(records, driver.engine.plans)


@pytest.mark.parametrize("seed", range(3))
def test_neither_timers_nor_restarts_change_what_is_learned(seed):
    def learned(is_disturbed):
        """A total of totals hears of the inner one only after its wait, so the order of its rounds may differ."""
        driver = play(seed, is_disturbed)
        driver.reports()  # This learns the last corrections.
        return {each.stream: each.state for each in driver.records(LearnerRecord) if each.stream != "all"}

    assert learned(True) == learned(False)
