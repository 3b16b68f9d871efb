"""Who is missing or silent, judged by each expert's own rhythm, and the errors of what was published."""

import math
import random
from collections import Counter

import pytest

from tests.driver import Driver

BOTH = {"model": 1.0, "vendor": 2.0}
ALONE = {"model": 1.0}
# For each rhythm: whether the vendor forecasts a target, and after how many targets that repeats.
RHYTHMS = {
    "hourly among quarter hours": (lambda target: target % 4 == 0, 4),
    "by day": (lambda target: 6 <= target % 24 < 20, 24),
    "on weekdays": (lambda target: target % 7 < 5, 7),
}


def silent(driver):
    return driver.status().learners()[0].silent()


def missing(driver):
    counts = driver.status().missing_rounds()
    assert driver.head().missing == tuple(sorted(counts))
    return counts


def play(driver, targets, is_due=lambda _: True):
    for target in targets:
        driver.play(target, BOTH if is_due(target) else ALONE, 1.5)
    return driver


@pytest.mark.parametrize("named", [(), ("model", "vendor")])
@pytest.mark.parametrize("rhythm", RHYTHMS)
def test_a_punctual_vendor_is_neither_missing_nor_silent_nor_waited_for(rhythm, named):
    is_due, period = RHYTHMS[rhythm]
    driver = play(Driver(experts=named), range(4 * period), is_due)
    driver.settle(3 * period, 9.0).restart()  # The rhythm outlasts relearning and a restart.
    for target in range(4 * period, 6 * period):
        [prediction] = driver.advise(target, BOTH if is_due(target) else ALONE).published()
        assert (prediction.complete, prediction.missing, missing(driver)) == (True, None, {})
        assert silent(driver.settle(target, 1.5)) == []
    driver.assert_all_is_stored()


def test_an_hourly_vendor_that_stops_is_missing_on_the_hour_and_silent_after_three():
    is_due, _ = RHYTHMS["hourly among quarter hours"]
    driver = play(Driver(), range(16), is_due)
    driver.published()
    for target in range(16, 25):
        assert silent(driver) == []
        driver.play(target, ALONE, 1.5)
    assert [each.target for each in driver.published() if each.missing] == [16, 20, 24]
    assert silent(driver) == ["vendor"]
    play(driver, range(25, 40), is_due)
    assert silent(driver) == [] and not any(each.missing for each in driver.published())


def test_a_rhythm_ends_when_the_vendor_reports_within_a_pause():
    driver = play(play(Driver(), range(16), lambda target: target % 4 == 0), range(16, 20))
    assert missing(driver.advise(21, ALONE, complete=True)) == {"vendor": 1}


def test_outages_at_odd_times_make_no_rhythm():
    driver = play(Driver(), range(40), lambda target: target not in (5, 15, 30))
    for target in range(40, 100):
        driver.advise(target, ALONE, complete=True)
    assert missing(driver) == {"vendor": 60}


def test_a_round_counts_until_the_expert_reports_or_the_readings_pass_it():
    driver = play(Driver(), range(3))
    for target in range(3, 7):
        driver.advise(target, ALONE)
    assert missing(driver) == {}  # It may only be a moment behind.
    assert missing(driver.wait()) == {"vendor": 4}
    assert missing(driver.advise(6, {"vendor": None})) == {"vendor": 3}
    assert missing(driver.settle(4, 1.0, origin=None).restart()) == {"vendor": 1}  # Target 3 never gets a reading.
    assert missing(driver.exclude("vendor")) == {}
    head = driver.head()
    assert (head.last_target, head.last_outcome_target, head.open_rounds) == (6, 4, 3)


def test_under_a_long_wait_an_expert_is_missing_before_the_round_is_published():
    driver = play(Driver(wait="6h"), range(3))
    driver.published()
    assert (missing(driver.advise(3, ALONE)), driver.published()) == ({"vendor": 1}, [])
    assert missing(driver.advise(3, BOTH)) == {}


@pytest.mark.parametrize("seed", range(10))
def test_the_counts_are_those_of_the_predictions_that_no_reading_has_passed(seed):
    rng, driver, last, settled = random.Random(seed), Driver(experts=("a", "b", "c")), {}, -1
    for _ in range(80):
        ahead = sorted(target for target, _ in last if target > settled)
        if ahead and rng.random() < 0.25:
            settled = rng.choice(ahead[:3])
            driver.settle(settled, 1.0, origin=None)
        else:
            forecasts = {rng.choice("abc"): rng.random()}
            driver.advise(settled + rng.randint(1, 5), forecasts, horizon=rng.choice("xy"), complete=True)
        last |= {(each.target, each.horizon): each.missing or () for each in driver.published()}
        assert missing(driver) == Counter(
            name for (target, _), names in last.items() if target > settled for name in names
        )
        driver.assert_all_is_stored()
        if rng.random() < 0.1:
            driver.restart()


@pytest.mark.parametrize("went_on", [True, False])
def test_an_exclusion_makes_no_expert_silent(went_on):
    driver = play(Driver(), range(5)).exclude("vendor")
    play(driver, range(5, 15), lambda _: went_on).include("vendor").restart()
    for target in range(15, 18):
        assert silent(driver) == []
        driver.play(target, ALONE, 1.5)
    assert silent(driver) == ["vendor"]
    assert silent(driver.advise(18, BOTH)) == []


def test_the_errors_are_those_of_what_readers_saw_against_the_last_outcomes():
    driver, rng, outcomes = Driver(), random.Random(1), {}
    driver.advise(-1, BOTH, complete=True, quiet=True).settle(-1, 1e6)
    assert driver.learner().published is None
    for target in range(150):
        driver.advise(target, BOTH, complete=True)
        if target % 40 == 0:
            driver.override(target, 30.0)
        driver.settle(target, outcomes.setdefault(target, rng.gauss(2, 1)))
    driver.settle(100, -5.0).withdraw(120).restart()
    outcomes[100] = -5.0
    del outcomes[120]

    values = {each.target: each.value for each in driver.predictions}
    errors = [values[target] - outcome for target, outcome in outcomes.items()]
    published = driver.learner().published
    assert published.rounds == 149
    for found, discount in ((published.lifetime, 1.0), (published.recent, 0.99)):
        weights = [discount**age for age in reversed(range(149))]
        squared, absolute, signed = (
            sum(weight * measure(error) for weight, error in zip(weights, errors, strict=True)) / sum(weights)
            for measure in (lambda error: error**2, abs, float)
        )
        assert (found.rmse, found.mae, found.bias) == pytest.approx((math.sqrt(squared), absolute, signed))
    assert driver.reset().learner().published is None


def test_of_quantiles_only_a_median_has_errors_and_classes_have_none():
    driver = Driver(loss="pinball", quantiles=(0.1, 0.5)).play(1, {"a": {"0.1": 1.0, "0.5": 4.0}}, 6.0)
    assert driver.learner().published.lifetime.bias == -2
    assert (
        not Driver(loss="pinball", quantiles=(0.1, 0.9))
        .play(1, {"a": {"0.1": 1.0, "0.9": 4.0}}, 6.0)
        .learner()
        .published
    )
    assert not Driver(loss="log").play(1, {"a": {"H": 0.5, "A": 0.5}}, "H").learner().published
