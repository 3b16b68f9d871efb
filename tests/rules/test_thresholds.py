"""`thresholds`: the probability that the outcome is above each."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Combiner, ConfigError
from hedgerow.engine.records import LearnerRecord
from tests.driver import Driver
from tests.rules.play import Game

ROUNDS = 2500


def chances(predictions, threshold):
    return np.array([each.exceedance[threshold] for each in predictions])


def skewed(noise):
    """Errors grow with the level, and the large ones are all upwards."""
    level = 50 * np.exp(noise.normal(0, 0.3, ROUNDS))
    return level, level * noise.gamma(6, 1 / 6, ROUNDS), 90


def counts(noise):
    rate = np.exp(noise.normal(0.3, 0.6, ROUNDS))
    return rate, noise.poisson(rate), 1


def rain(noise):
    """Most days are dry, and no forecast is exactly 0."""
    damp = noise.normal(size=ROUNDS)
    return 3.5 * (damp - 0.3).clip(0) + 0.05, 5 * (damp + noise.normal(-0.6, 0.6, ROUNDS)).clip(0), 0


@pytest.mark.parametrize(("series", "delay"), [(skewed, 0), (skewed, 24), (counts, 0), (rain, 0)])
def test_what_is_called_likely_happens_as_often_as_was_said(series, delay):
    forecasts, outcomes, threshold = series(np.random.default_rng(0))
    game = Game(rule="mean", thresholds=[threshold])
    said = chances(game.play(forecasts[:, None], outcomes, delay), str(threshold))
    passed = outcomes > threshold
    assert game.report.brier == {str(threshold): pytest.approx(np.mean((said - passed) ** 2))}
    assert game.report.brier[str(threshold)] < 0.95 * passed.var()
    for third in np.array_split(500 + said[500:].argsort(), 3):
        assert said[third].mean() == pytest.approx(passed[third].mean(), abs=0.06)


def test_a_night_has_no_sunshine_and_does_not_narrow_the_days():
    noise = np.random.default_rng(0)
    sun = 100 * np.sin(np.arange(1200) * np.pi / 12).round(6).clip(0)
    outcomes = sun * noise.uniform(0.5, 1.5, len(sun))
    predictions = Game(thresholds=[0, 120]).play(np.outer(sun, [0.9, 1.1]), outcomes)[240:]
    sun = sun[240:]
    assert chances(predictions, "0")[sun == 0].max() < 1e-3
    assert chances(predictions, "120")[sun == 100].mean() == pytest.approx(0.3, abs=0.1)


numbers = st.sampled_from([0.0, 1.0, 2.0]) | st.floats(-10, 10) | st.floats(-1e50, 1e50)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(numbers, numbers, numbers), min_size=1, max_size=30),
    st.lists(numbers, min_size=1, max_size=5, unique=True),
    st.integers(0, 3),
)
def test_they_never_rise_with_the_threshold_or_contradict_an_interval(rounds, thresholds, delay):
    table = np.array(rounds)
    predictions = Game(thresholds=thresholds, intervals=[0.9, 0.5]).play(table[:, :2], table[:, 2], delay)
    without = Game(intervals=[0.9, 0.5]).play(table[:, :2], table[:, 2], delay)
    for prediction, plain in zip(predictions, without, strict=True):
        assert (prediction.value, prediction.intervals) == (plain.value, plain.intervals)
        assert list(map(float, prediction.exceedance)) == sorted(thresholds)
        said = [1, *prediction.exceedance.values(), 0]
        assert said == sorted(said, reverse=True)
        for coverage, (low, high) in prediction.intervals.items():
            tail = (1 - float(coverage)) / 2
            for threshold, chance in prediction.exceedance.items():
                assert chance >= 1 - tail if float(threshold) < low else chance <= 1 - tail
                assert chance >= tail if float(threshold) < high else chance <= tail


def test_they_have_no_unit_and_their_state_does_not_grow():
    forecasts, outcomes, threshold = skewed(np.random.default_rng(1))
    said = []
    sizes = set()
    for unit, rounds in ((1, 100), (1024, 300)):
        game = Game(thresholds=[unit * threshold])
        predictions = game.play(unit * forecasts[:rounds, None], unit * outcomes[:rounds])
        said.append(chances(predictions, str(unit * threshold))[:100])
        sizes.update(len(learner.state) for learner in game.driver.records(LearnerRecord))
    assert said[0] == pytest.approx(said[1])
    assert len(sizes) == 1


def test_a_range_makes_some_certain_and_they_are_spelled_as_in_the_policy():
    exceedance = Combiner(thresholds=[100, -1, 2.5], range=[0, 100]).advise(1, {"a": 1, "b": 99}).exceedance
    assert list(exceedance) == ["-1", "2.5", "100"]
    assert exceedance["-1"] == 1 > exceedance["2.5"] > exceedance["100"] == 0
    assert Combiner().advise(1, {"a": 1}).exceedance is None


def test_a_change_of_thresholds_costs_the_rule_nothing_and_those_that_stay_keep_their_score():
    steady = Driver(rule="auto")
    changing = Driver(rule="auto")
    for step, thresholds in enumerate([[], [5], [3, 5], [], [7]]):
        changing.restart(rule="auto", thresholds=thresholds).restart()
        for driver in (steady, changing):
            for target in range(10 * step, 10 * step + 10):
                driver.advise(target, {"a": target % 7, "b": 4}, complete=True).settle(target - 1, target % 6).wait()
        if thresholds == [3, 5]:
            # The round that was open at each change is scored for no threshold.
            assert changing.status().learners()[0].thresholds()[0][::2] == ("3", 9)
            assert changing.status().learners()[0].thresholds()[1][::2] == ("5", 18)
    ours = changing.learner()
    assert list(ours.brier) == ["7"]
    ours.brier = {}
    assert ours == steady.learner()
    assert ours.regret_bound is not None


@pytest.mark.parametrize(
    "policy",
    [{"thresholds": [1, 1.0]}, {"thresholds": [np.nan]}, {"thresholds": 5}, {"thresholds": [0.5], "loss": "log"}],
)
def test_bad_thresholds_are_refused(policy):
    with pytest.raises(ConfigError):
        Combiner(**policy)
