"""Intervals around any rule's number."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rules.helpers import reloaded
from tests.rules.play import Game, values

ROUNDS = 5000


def series(kind="normal", rounds=ROUNDS, seed=0):
    random, t = np.random.default_rng(seed), np.arange(rounds)
    errors = {
        "normal": random.normal(size=rounds),
        "heavy": random.standard_t(2, rounds),
        "skewed": random.exponential(size=rounds) ** 2,
        "biased": random.normal(8, 1, rounds),
        "stormy": random.normal(size=rounds) * np.where(t // 200 % 2, 10, 1),
        "growing": random.normal(size=rounds) * np.exp(t / 500),
    }[kind]
    level = 100 + 20 * np.sin(t / 8)
    return level[:, None] + random.normal(0, 0.3, (rounds, 3)), level + errors


def ends(predictions, level):
    return np.array([prediction.intervals[str(level)] for prediction in predictions]).T


def held(predictions, outcomes, level):
    low, high = ends(predictions, level)
    return (low <= outcomes) & (outcomes <= high)


@pytest.mark.parametrize("kind", ["normal", "heavy", "skewed", "biased", "stormy", "growing"])
@pytest.mark.parametrize(("rule", "delay"), [("auto", 0), ("mean", 0), ("ml_poly", 24)])
def test_coverage_meets_the_level(kind, rule, delay):
    game, (forecasts, outcomes) = Game(rule=rule, intervals=[0.5, 0.9]), series(kind)
    predictions = game.play(forecasts, outcomes, delay)
    for level in (0.5, 0.9):
        hits = held(predictions, outcomes, level)
        assert hits[1000:].mean() == pytest.approx(level, abs=0.02)
        assert game.report.coverage[str(level)] == pytest.approx(hits.mean())


def test_very_late_outcomes_do_not_make_the_width_swing():
    forecasts, outcomes = series()
    low, high = ends(Game(rule="mean", intervals=[0.9]).play(forecasts, outcomes, delay=500)[1000:], 0.9)
    assert np.quantile(high - low, [0.05, 0.95]) == pytest.approx(3.3, rel=0.3)  # The errors' own 90% span.


def test_the_first_rounds_are_covered_too():
    runs = [series(rounds=20, seed=seed) for seed in range(50)]
    hits = [held(Game(intervals=[0.8]).play(*run), run[1], 0.8) for run in runs]
    assert 0.75 < np.mean(hits) < 0.9


def test_the_width_follows_the_experts_disagreement():
    random = np.random.default_rng(0)
    doubt = random.choice([1, 5], 3000)
    forecasts, outcomes = 100 + np.outer(doubt, [-1, 0, 1]), random.normal(100, doubt)
    low, high = ends(Game(rule="mean", intervals=[0.9]).play(forecasts, outcomes), 0.9)
    assert (high - low)[doubt == 5].mean() > 2 * (high - low)[doubt == 1].mean()


def test_a_false_reading_does_not_blow_the_width_up():
    forecasts, outcomes = series(rounds=600)
    outcomes[500] *= 1000
    low, high = ends(Game(intervals=[0.9]).play(forecasts, outcomes)[400:], 0.9)
    assert (high - low).max() < 2 * np.median(high - low)


def test_a_long_exact_spell_does_not_spoil_later_intervals():
    game, (forecasts, outcomes) = Game(rule="mean", intervals=[0.9]), series(rounds=1000)
    game.play([(0, 0, 0)] * 3000, [0] * 3000)
    assert held(game.play(forecasts, outcomes), outcomes, 0.9).mean() > 0.85


def test_a_spell_at_the_edge_of_the_range_does_not_spoil_later_intervals():
    """There the upper end cannot be missed, wherever it is put."""
    game, (forecasts, outcomes) = Game(rule="mean", intervals=[0.5], range=[0, 200]), series(rounds=1000)
    game.play([(1, 1, 1)] * 5000, [0] * 5000)
    assert held(game.play(forecasts, outcomes), outcomes, 0.5)[500:].mean() == pytest.approx(0.5, abs=0.1)


NUMBER = st.sampled_from([0.0, 5e-324, 1e-160, 1.0, 1e50, -1e50]) | st.floats(-100, 100)


@settings(max_examples=100)
@given(
    rows=st.lists(st.tuples(st.lists(NUMBER, min_size=1, max_size=3), NUMBER), min_size=1, max_size=30),
    rule=st.sampled_from(["auto", "mean"]),
    delay=st.integers(0, 3),
)
def test_intervals_are_finite_and_nested(rows, rule, delay):
    levels = [0.9, 1e-9, 1 - 1e-9, 0.89]
    for prediction in Game(rule=rule, intervals=levels).play(*zip(*rows, strict=True), delay):
        lows, highs = zip(*(prediction.intervals[str(level)] for level in sorted(levels)), strict=True)
        ordered = [*reversed(lows), *highs]
        assert np.isfinite(ordered).all()
        assert ordered == sorted(ordered)


def test_intervals_stay_in_the_range():
    forecasts, outcomes = series(rounds=300)
    bounds = ends(Game(intervals=[0.99], range=[80, 120]).play(forecasts, outcomes.clip(80, 120)), 0.99)
    assert (bounds.min(), bounds.max()) == (80, 120)


@pytest.mark.parametrize("rule", ["auto", "mean"])
def test_a_quantity_that_is_never_negative_gets_no_negative_end(rule):
    random = np.random.default_rng(0)
    level = random.exponential(size=(3000, 1))
    forecasts, outcomes = np.split(abs(level + random.normal(size=(3000, 4))), [3], axis=1)
    predictions = Game(rule=rule, intervals=[0.9]).play(forecasts, outcomes[:, 0])
    assert ends(predictions, 0.9).min() == 0
    assert held(predictions, outcomes[:, 0], 0.9).mean() == pytest.approx(0.9, abs=0.02)


def test_negative_outcomes_are_covered_though_no_advice_is_negative():
    outcomes = np.random.default_rng(0).normal(1, 3, 3000)
    predictions = Game(rule="mean", intervals=[0.9]).play([(1, 1, 1)] * 3000, outcomes)
    assert held(predictions, outcomes, 0.9).mean() == pytest.approx(0.9, abs=0.02)


def test_one_negative_forecast_lets_its_round_reach_below_zero():
    low, _ = Game(rule="mean", intervals=[0.9]).predict((-1, 2, 5)).intervals["0.9"]
    assert low < 0


def test_a_change_of_unit_changes_only_the_unit():
    forecasts, outcomes = series(rounds=200)
    plain, scaled = (ends(Game(intervals=[0.9]).play(forecasts * c, outcomes * c), 0.9) for c in (1, 2.0**-30))
    np.testing.assert_allclose(scaled, plain * 2.0**-30, rtol=1e-9)


def test_they_change_no_prediction_and_exist_only_where_asked():
    plain, asked, run = Game(), Game(intervals=[0.9]), series(rounds=100)
    predictions = plain.play(*run)
    assert (values(predictions) == values(asked.play(*run))).all()
    assert (predictions[-1].intervals, plain.report.coverage) == (None, {})
    assert asked.report.regret_bound == plain.report.regret_bound


@pytest.mark.parametrize(("before", "after"), [([], [0.9]), ([0.9], []), ([0.9], [0.5, 0.8]), ([0.9], [0.5])])
def test_new_levels_start_afresh_and_keep_the_weights(before, after):
    game, (forecasts, outcomes) = Game(intervals=before), series(rounds=102)
    game.play(forecasts[:100], outcomes[:100])
    expected = game.predict(forecasts[100])
    heir = reloaded(game, intervals=after)
    heir.settle(outcomes[100])
    assert (heir.report.rounds, heir.report.coverage) == (101, {})  # That round promised other intervals.
    assert heir.predict(forecasts[100]).weights == pytest.approx(expected.weights, rel=1e-12)
    heir.settle(outcomes[101])
    assert list(heir.report.coverage) == [str(level) for level in after]


def test_another_change_of_policy_keeps_the_intervals():
    game, (forecasts, outcomes) = Game(intervals=[0.9]), series(rounds=101)
    game.play(forecasts[:100], outcomes[:100])
    heir = reloaded(game, intervals=[0.9], range=[0, 1000])
    assert heir.report.coverage == game.report.coverage
    assert heir.predict(forecasts[100]).intervals == game.predict(forecasts[100]).intervals
