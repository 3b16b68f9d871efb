"""What the default rule promises for numbers, beyond the laws of every rule."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from librt.vecs import vec

from hedgerow.engine.policy import Plans, Policy
from hedgerow.errors import ConfigError
from hedgerow.rules.base.arithmetic import median
from tests.rules.helpers import method_for
from tests.rules.play import Game, values


def load(rounds=400, errors=(500, 1000, 1500, 2000), seed=0):
    """Forecasts and outcomes in megawatts. Part of each outcome is a surprise to every expert."""
    random = np.random.default_rng(seed)
    level = 60_000 + 10_000 * np.sin(np.arange(rounds) / 8)
    return level[:, None] + random.normal(size=(rounds, len(errors))) * errors, level + random.normal(0, 500, rounds)


def rmse(predictions, outcomes):
    return np.sqrt(np.mean((predictions - outcomes) ** 2))


@pytest.mark.parametrize(
    ("policy", "reason"),
    [({"loss": "zero_one"}, "weighted_majority"), ({"eta": 1}, "eta"), ({"gradient": True}, "gradient")],
)
def test_what_makes_no_sense_is_refused_with_the_reason(policy, reason):
    with pytest.raises((ConfigError, msgspec.ValidationError), match=reason):
        Plans([msgspec.convert(policy, Policy)])


@pytest.mark.parametrize("forecasts", [(10, 10.1, 30), (1, 2, 10), (-4, 0, 9), (0, 0, 7)])
def test_the_first_prediction_is_the_prior_weighted_mean(forecasts):
    first = Game(prior={"e00": 1, "e01": 2, "e02": 5}).predict(forecasts)
    assert (first.value, first.bias) == (pytest.approx(np.average(forecasts, weights=[1, 2, 5])), 0)


def test_a_prior_still_counts_after_learning():
    forecasts, outcomes = load(errors=(1000, 1000))
    last = Game(prior={"e00": 1, "e01": 9}).play(forecasts[:, [0, 0]], outcomes)[-1]
    assert last.weights == pytest.approx({"e00": 0.1, "e01": 0.9})


def test_ten_experts_need_little_state():
    learner = method_for({}).start()
    learner.welcome("abcdefghij")
    assert len(learner.save()) < 1800


@pytest.mark.parametrize("delay", [0, 5])
def test_it_comes_near_the_best_mix(delay):
    errors = np.array([500, 1000, 1500, 2000])
    forecasts, outcomes = load(2000, errors)
    best = np.average(forecasts, axis=1, weights=errors**-2.0)
    assert rmse(values(Game().play(forecasts, outcomes, delay)), outcomes) < 1.03 * rmse(best, outcomes)


def test_an_error_that_all_experts_share_is_corrected():
    forecasts, outcomes = load()
    predictions = Game().play(forecasts + 3000, outcomes)
    assert np.mean([prediction.bias for prediction in predictions[100:]]) == pytest.approx(-3000, rel=0.1)


@pytest.mark.parametrize("tau", [0.1, 0.5, 0.9])
def test_pinball_loss_steers_it_to_the_quantile(tau):
    forecasts, outcomes = load(3000)
    predictions = values(Game(loss="pinball", tau=tau).play(forecasts, outcomes))
    assert np.mean((outcomes < predictions)[1000:]) == pytest.approx(tau, abs=0.04)


@pytest.mark.parametrize("loss", ["square", "absolute", "percentage"])
def test_each_loss_is_served_on_skewed_outcomes(loss):
    """The three experts know the mean, the median and the point of least percentage loss."""
    outcomes = np.random.default_rng(0).lognormal(0, 0.7, 3000)
    game = Game(loss=loss)
    game.play(np.tile(np.exp(np.array([0.5, 0, -1]) * 0.7**2), (3000, 1)), outcomes)
    assert game.report.regret < 0.025 * game.report.loss


def test_an_excellent_newcomer_gains_the_lead_without_seizing_it():
    forecasts, outcomes = load(1100, errors=(2000, 2000, 2000, 50))
    forecasts[:1000, 3] = np.nan
    weights = [prediction.weights["e03"] for prediction in Game().play(forecasts, outcomes)[1000:]]
    assert weights[0] < 1 / 4
    assert min(weights[50:]) > 1 / 2


def test_an_expert_that_was_bad_for_long_can_take_the_lead():
    forecasts, outcomes = load(2300, errors=(300, 3000, 3000))
    forecasts[2000:] = forecasts[2000:, ::-1]
    assert Game().play(forecasts, outcomes)[-1].weights["e02"] > 0.7


def test_the_worst_experts_are_used_when_they_alone_are_awake():
    game = Game()
    game.play([(10, 20, 30)] * 200, [10] * 200)
    assert sum(game.predict((np.nan, 20, 30)).weights.values()) == pytest.approx(1)


@pytest.mark.parametrize("experts", [2, 3, 4])
@pytest.mark.parametrize("when", [1, 3, 100])
@pytest.mark.parametrize("factor", [1000, -1000, 1e40])
def test_an_absurd_forecast_is_set_aside_and_costs_nothing(experts, when, factor):
    forecasts, outcomes = load(errors=(1000,) * experts)
    clean = values(Game().play(forecasts, outcomes))
    forecasts[when, 0] *= factor
    predictions = Game().play(forecasts, outcomes)
    assert [t for t, prediction in enumerate(predictions) if prediction.set_aside] == [when]
    assert predictions[when].set_aside == ["e00"]
    assert rmse(values(predictions), outcomes) < 1.01 * rmse(clean, outcomes)


def test_a_suspect_forecast_counts_for_little_even_from_the_leader():
    forecasts, outcomes = load(2000, errors=(100, 1000, 1000))
    forecasts[:, 1:] += 1000
    forecasts[-1, 0] -= 18_000
    *_, before, last = Game().play(forecasts, outcomes)
    assert before.weights["e00"] > 0.8
    assert last.weights["e00"] < 0.4


def test_an_absurd_forecast_is_set_aside_in_the_first_round():
    assert Game().predict((50, 52, 51_000)).value == 51


@pytest.mark.parametrize("when", [0, 3, 100])
@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("factor", [1000, 1e40])
def test_false_readings_are_scored_and_do_no_harm(when, length, factor):
    forecasts, outcomes = load()
    false, game = outcomes.copy(), Game()
    false[when : when + length] *= factor
    hit, clean = values(game.play(forecasts, false)), values(Game().play(forecasts, outcomes))
    assert game.report.loss > false.max() ** 2 / 2
    assert rmse(hit, outcomes) < 1.01 * rmse(clean, outcomes)


def test_a_sensor_stuck_at_a_code_neither_drags_it_below_zero_nor_does_lasting_harm():
    forecasts, outcomes = (series / 2000 for series in load(1500))
    stuck = outcomes.copy()
    stuck[200:500] = -999
    hit, clean = values(Game().play(forecasts, stuck)), values(Game().play(forecasts, outcomes))
    assert hit.min() > 0
    assert rmse(hit[700:], outcomes[700:]) < 1.02 * rmse(clean[700:], outcomes[700:])


@pytest.mark.parametrize("jump", [5_000, 50_000, 1e8])
def test_a_jump_that_no_expert_follows_is_followed(jump):
    forecasts, outcomes = load(1100)
    outcomes[1000:] += jump
    predictions = values(Game().play(forecasts, outcomes))
    assert rmse(predictions[1060:], outcomes[1060:]) < 0.25 * jump


@pytest.mark.parametrize("followers", [1, 4])
def test_a_jump_that_experts_foresee_is_followed_at_once(followers):
    forecasts, outcomes = load()
    outcomes[300:] += 1e6
    forecasts[300:, :followers] += 1e6
    predictions = values(Game().play(forecasts, outcomes))
    assert np.abs(predictions - outcomes)[300 if followers == 4 else 330 :].max() < 1e5


@pytest.mark.parametrize("level", [0.0, 7.0])
def test_a_series_that_was_constant_is_learned_once_it_moves(level):
    forecasts, outcomes = load(errors=(100, 5000, 5000))
    game = Game()
    assert set(values(game.play([(level,) * 3] * 500, [level] * 500))) == {level}
    predictions = values(game.play(forecasts, outcomes))
    assert rmse(predictions[100:], outcomes[100:]) < 0.4 * rmse(forecasts.mean(axis=1)[100:], outcomes[100:])


NUMBER = st.integers(-20, 20).map(float) | st.sampled_from([-999.0, 1e4, 1e50]) | st.floats(-1e3, 1e3)


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(st.lists(NUMBER, min_size=1, max_size=4), NUMBER), min_size=2, max_size=30),
    signed=st.booleans(),
    delay=st.integers(0, 2),
)
def test_a_prediction_is_its_weights_and_bias_clipped_to_what_is_plausible(rows, signed, delay):
    advice = [row if signed else [abs(x) for x in row] for row, _ in rows]
    outcomes = [y for _, y in rows]
    for t, prediction in enumerate(Game().play(advice, outcomes, delay)):
        used = [advice[t][int(name[1:])] for name in prediction.weights]
        known = [*used, *outcomes[: max(t - delay, 0)]]
        assert min(known) <= prediction.value <= max(*known, 0)
        assert signed or prediction.value >= 0
        explained = np.dot(list(prediction.weights.values()), used) + prediction.bias
        nearest = min(max(explained, min(used)), max(used))  # Clipping may go as far as the advice, and no farther.
        slack = 1e-9 * np.abs(known).max() + 1e-300
        assert min(explained, nearest) - slack <= prediction.value <= max(explained, nearest) + slack


@given(st.integers(1, 100).flatmap(lambda count: st.lists(st.integers(-9, 9), min_size=count, max_size=count)))
def test_the_screen_finds_the_median(numbers):
    assert median(vec[float](map(float, numbers)), len(numbers)) == np.median(numbers)


def test_caution_does_not_hide_a_far_better_expert_from_a_young_stream():
    leads = []
    for seed in range(200):
        errors = np.random.default_rng(seed).uniform(-1, 1, (9, 10)) * np.arange(1, 11)
        last = Game().play(1000 + errors, np.full(9, 1000.0), delay=2)[-1]
        leads.append(last.weights["e00"] - last.weights.get("e09", 0.0))
    assert np.mean(leads) > 0.075  # Three quarters of an equal share, after six outcomes.
