"""Inputs on which other combiners are known to fail, and the corners of single rules."""

import numpy as np
import pytest

from hedgerow.events.types import RejectedError
from tests.rules.cases import PAIRS, pairs, policy
from tests.rules.play import Game, values

LEARNING = [rule for rule, loss in PAIRS if loss == "square" and rule not in ("mean", "median")]


def megawatts(rounds=400, errors=(300, 1500, 3000)):
    random = np.random.default_rng(0)
    outcomes = 60_000 + 10_000 * np.sin(np.arange(rounds) / 8)
    return outcomes[:, None] + random.normal(size=(rounds, len(errors))) * errors, outcomes


def test_the_default_neither_publishes_a_wild_forecast_nor_suffers_from_it():
    forecasts, outcomes = megawatts()
    clean = values(Game().play(forecasts, outcomes))
    forecasts[100, 0] *= 1000
    hit = values(Game().play(forecasts, outcomes))
    assert abs(hit[100] - outcomes[100]) < 10_000
    assert np.mean((hit - outcomes)[101:] ** 2) < 1.05 * np.mean((clean - outcomes)[101:] ** 2)


@pytest.mark.parametrize("rule", ["boa", "auto"])
def test_a_newcomer_does_not_seize_the_weight(rule):
    forecasts, outcomes = megawatts(2000, errors=(1000, 1000, 1000, 1000))
    forecasts[:1990, 3] = np.nan
    predictions = Game(rule=rule).play(forecasts, outcomes)
    assert max(prediction.weights["e03"] for prediction in predictions[1990:1993]) < 0.6


def test_boa_gives_each_awake_expert_its_own_weight():
    game = Game(rule="boa")
    game.play(*megawatts())
    everyone, two = game.predict((1, 2, 3)).weights, game.predict((np.nan, 2, 3)).weights
    assert two["e01"] / two["e02"] == pytest.approx(everyone["e01"] / everyone["e02"])


def test_ml_poly_averages_when_only_experts_without_weight_are_awake():
    game = Game(rule="ml_poly", gradient=False)
    game.play([(10, 20, 30)] * 20, [10] * 20)
    assert game.predict((10, 20, 30)).weights == {"e00": 1, "e01": 0, "e02": 0}
    assert game.predict((np.nan, 20, 30)).value == 25


@pairs(["ml_poly", "auto"], ["percentage"])
def test_a_zero_outcome_under_percentage_loss_is_refused_and_leaves_no_trace(rule, loss):
    forecasts, outcomes = megawatts(50)
    game = Game(**policy(rule, loss))
    game.predict((1, 2, 3))
    with pytest.raises(RejectedError, match="percentage"):
        game.settle(0)
    untouched = Game(**policy(rule, loss))
    assert (values(game.play(forecasts, outcomes)) == values(untouched.play(forecasts, outcomes))).all()


@pytest.mark.parametrize("rule", LEARNING)
def test_data_in_megawatts_is_learned_from(rule):
    game = Game(**policy(rule, "square", 45_000, 75_000))
    game.play(*megawatts(3000, errors=(300, 3000, 3000)))
    assert game.report.recent_loss < 0.8 * game.report.recent_average_loss


def test_a_weight_that_underflowed_comes_back():
    game = Game(rule="hedge", eta=1)
    game.play([(60_000, 70_000)] * 10, [60_000] * 10)
    assert game.report.experts["e01"].weight == 0
    game.play([(60_000, 70_000)] * 11, [70_000] * 11)
    assert game.report.experts["e01"].weight == 1


@pairs(["bayes", "aggregating"], ["log", "brier"])
def test_an_expert_that_ruled_the_outcome_out_is_blamed_by_a_finite_amount(rule, loss):
    game = Game(**policy(rule, loss))
    game.play([{"sure": {"H": 1.0}, "open": {"H": 0.5, "A": 0.5}}, {"sure": {"H": 1.0, "A": 0.0}}], ["A", "A"])
    report = game.report
    assert report.experts["sure"].loss == pytest.approx(2 * (-np.log(1e-15) if loss == "log" else 2))
    assert report.experts["sure"].weight < report.experts["open"].weight
    assert report.regret <= report.regret_bound == pytest.approx(np.log(2))


def test_bayes_weights_are_the_posterior():
    game = Game(rule="bayes", loss="log", prior={"fair": 3, "loaded": 1})
    game.play([{"fair": 0.5, "loaded": 0.9}] * 3, [1, 1, 0])
    fair, loaded = 3 * 0.5**3, 0.9 * 0.9 * 0.1
    expected = (0.5 * fair + 0.9 * loaded) / (fair + loaded)
    assert game.predict({"fair": 0.5, "loaded": 0.9}).value == pytest.approx(expected)


@pytest.mark.parametrize(
    ("forecasts", "value", "weights"),
    [((9, 1, 4), 4, [0, 0, 1]), ((9, 1, 4, 1e50), 6.5, [0.5, 0, 0.5, 0]), ((4, 4, 7), 4, [0.5, 0.5, 0])],
)
def test_the_median_credits_the_experts_in_the_middle(forecasts, value, weights):
    prediction = Game(rule="median").predict(forecasts)
    assert (prediction.value, list(prediction.weights.values())) == (value, weights)


def test_ridge_copes_with_identical_experts_in_watts():
    forecasts, outcomes = megawatts(errors=(300,))
    predictions = Game(rule="ridge").play(np.repeat(forecasts, 3, axis=1) * 1e6, outcomes * 1e6)
    assert np.abs(values(predictions) / 1e6 - outcomes).max() < 2000
    assert list(predictions[-1].weights.values()) == pytest.approx([1 / 3] * 3, abs=0.01)


def test_ridge_stays_accurate_as_experts_come_and_go():
    forecasts, outcomes = megawatts(errors=(500, 500, 500))
    forecasts[:200, 0] = forecasts[300:, 1] = forecasts[::3, 2] = np.nan
    game = Game(rule="ridge")
    game.play(forecasts, outcomes)
    assert game.report.loss < 1.25 * game.report.average_loss
