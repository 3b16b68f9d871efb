"""What holds for every rule, under every loss that it accepts."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.rules.method import Method
from hedgerow.rules.settings import Settings
from tests.rules import cases
from tests.rules.cases import HIGH, LOW, PAIRS, RULES, WITH_UNITS, loss_of, pairs, policy, sequence
from tests.rules.helpers import panel_of, reloaded
from tests.rules.play import Game, values


def assert_sound(game, predictions):
    """Nothing is NaN or infinite, the weights are a distribution, and the regret is within its bound."""
    assert np.isfinite(values(predictions)).all()
    for prediction in predictions:
        weights = list(prediction.weights.values())
        assert np.isfinite([*weights, prediction.bias]).all()
        if game.report.rule != "ridge":
            assert min(weights) >= 0
            assert sum(weights) == pytest.approx(1)
    report = game.report
    assert np.isfinite([report.loss, report.regret, report.average_loss]).all()
    assert np.isfinite([msgspec.structs.astuple(expert) for expert in report.experts.values()]).all()
    assert report.regret_bound is None or report.regret <= report.regret_bound


@pairs()
def test_the_ledger_scores_what_was_published(rule, loss):
    game, (advice, outcomes) = Game(**policy(rule, loss)), sequence(loss, asleep=0.3, newcomers=True)
    predictions = game.play(advice, outcomes, delay=2)
    assert_sound(game, predictions)
    ours = [loss_of(loss, prediction.value, y) for prediction, y in zip(predictions, outcomes, strict=True)]
    assert game.report.loss == pytest.approx(sum(ours))
    for name, expert in game.report.experts.items():
        awake = [t for t in range(len(advice)) if name in advice[t]]
        theirs = sum(loss_of(loss, advice[t][name], outcomes[t]) for t in awake)
        assert (expert.rounds, expert.loss) == (len(awake), pytest.approx(theirs))
        assert expert.regret == pytest.approx(sum(ours[t] for t in awake) - theirs, abs=1e-9)


AWKWARD = [0.0, 5e-324, 1e-200, 1e-160, 1e-50, 1e-9, 1.0, 71_200.0, 71_200.000001, 1e25, 1e50]
ANY_NUMBER = st.sampled_from([*AWKWARD, *(-x for x in AWKWARD)]) | st.floats(-1e50, 1e50)
PROBABILITY = st.sampled_from([0.0, 5e-324, 1e-16, 0.5, 1 - 1e-16, 1.0]) | st.floats(0, 1)


def rows_of(number):
    return st.lists(st.tuples(st.lists(number | st.none(), min_size=3, max_size=3), number), min_size=1, max_size=12)


@pytest.mark.parametrize("rule", [rule for rule in RULES if (rule, "square") in PAIRS])
@settings(max_examples=40)
@given(rows=rows_of(ANY_NUMBER), delay=st.integers(0, 2))
def test_no_number_breaks_a_rule(rule, rows, delay):
    for loss in set(WITH_UNITS) & {loss for name, loss in PAIRS if name == rule}:
        low = 1e-50 if loss == "percentage" else -1e50
        game = Game(**policy(rule, loss, low, 1e50))
        outcomes = [max(abs(y), low) if loss == "percentage" else y for _, y in rows]
        advice = [{f"e{k}": x for k, x in enumerate(row) if x is not None} or {"e0": 1e50} for row, _ in rows]
        if loss == "quantiles":
            advice = [{name: {"0.1": -x, "0.5": x / 2, "0.9": x} for name, x in row.items()} for row in advice]
        assert_sound(game, game.play(advice, outcomes, delay))


@pytest.mark.parametrize("rule", [rule for rule in RULES if (rule, "log") in PAIRS])
@settings(max_examples=25)
@given(rows=rows_of(PROBABILITY), delay=st.integers(0, 2))
def test_no_probability_breaks_a_rule(rule, rows, delay):
    for loss in {"log", "brier", "relative_entropy"} & {loss for name, loss in PAIRS if name == rule}:
        game = Game(**policy(rule, loss))
        advice = [{f"e{k}": x for k, x in enumerate(row) if x is not None} or {"e0": 0.0} for row, _ in rows]
        predictions = game.play(advice, [y if loss == "relative_entropy" else round(y) for _, y in rows], delay)
        assert_sound(game, predictions)
        assert all(0 <= prediction.value <= 1 for prediction in predictions)


def test_aggregating_keeps_its_bound_on_probabilities_next_to_1():
    corners = [0.0, 0.5, 1 - 3e-15, 1 - 1e-16, 1.0]
    for seed in range(300):
        game, random = Game(**policy("aggregating", "relative_entropy")), np.random.default_rng(seed)
        advice = [dict(zip("abc", row, strict=True)) for row in random.choice(corners, (3, 3)).tolist()]
        assert_sound(game, game.play(advice, random.choice([0.0, 1.0], 3).tolist()))


@pairs()
def test_unanimous_and_right_experts_are_repeated(rule, loss):
    numbers = [0.7] * 3 if loss == "quantiles" else [0.7, LOW, LOW]
    game, forecast = Game(**policy(rule, loss)), cases.forecast(loss, numbers)
    predictions = game.play([dict.fromkeys("xyz", forecast)] * 30, [cases.outcome(loss, numbers)] * 30)
    assert_sound(game, predictions)
    assert all(prediction.value == pytest.approx(forecast, abs=1e-12) for prediction in predictions)


@pairs()
def test_a_sleeper_is_neither_used_nor_blamed(rule, loss):
    game, (advice, outcomes) = Game(**policy(rule, loss)), sequence(loss)
    game.play(advice[:30], outcomes[:30])
    before = game.report.experts["e00"]
    without = [{name: x for name, x in row.items() if name != "e00"} for row in advice[30:]]
    predictions = game.play(without, outcomes[30:])
    after = game.report.experts["e00"]
    assert (after.rounds, after.loss, after.regret) == (before.rounds, before.loss, before.regret)
    assert not any("e00" in prediction.weights for prediction in predictions)


@pairs()
def test_state_survives_a_save_and_a_load(rule, loss):
    advice, outcomes = sequence(loss, asleep=0.2, newcomers=True)
    steady, interrupted = Game(**policy(rule, loss)), Game(**policy(rule, loss))
    for game in (steady, interrupted):
        game.play(advice[:20], outcomes[:20])
        game.predict(advice[20])
    interrupted = reloaded(interrupted, **policy(rule, loss))
    assert not interrupted.consequences
    for game in (steady, interrupted):
        game.settle(outcomes[20])
    assert interrupted.play(advice[21:], outcomes[21:]) == steady.play(advice[21:], outcomes[21:])
    assert interrupted.report == steady.report


@pairs()
def test_predicting_changes_nothing(rule, loss):
    game, (advice, outcomes) = Game(**policy(rule, loss)), sequence(loss)
    game.play(advice[:-1], outcomes[:-1])
    first, report = game.predict(advice[-1]), game.report
    assert game.predict(advice[-1]).weights == first.weights
    assert game.report == report


def rescaled(value, factor):
    return {key: rescaled(x, factor) for key, x in value.items()} if isinstance(value, dict) else value * factor


@pairs(losses=WITH_UNITS)
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**17])
def test_a_change_of_unit_changes_only_the_unit(rule, loss, factor):
    """`range`, `eta` and `lambda` are in the data's unit or the loss's, so they change with it."""
    plain, scaled = policy(rule, loss), policy(rule, loss, LOW * factor, HIGH * factor)
    if "eta" in scaled:
        scaled["eta"] /= factor ** {"square": 2, "percentage": 0}.get(loss, 1)
    if rule == "ridge":
        scaled["lambda"] = factor**2
    advice, outcomes = sequence(loss, asleep=0.2)
    expected = values(Game(**plain).play(advice, outcomes)) * factor
    found = Game(**scaled).play([rescaled(row, factor) for row in advice], [y * factor for y in outcomes])
    np.testing.assert_allclose(values(found), expected, rtol=1e-8)


@pairs()
def test_the_order_of_experts_does_not_matter(rule, loss):
    """A learner keeps its experts by name, so renaming them reorders its rows."""
    advice, outcomes = sequence(loss, asleep=0.2)
    names = dict(zip(("e00", "e01", "e02", "e03"), "cadb", strict=True))
    expected = Game(**policy(rule, loss)).play(advice, outcomes)
    found = Game(**policy(rule, loss)).play([{names[name]: row[name] for name in row} for row in advice], outcomes)
    np.testing.assert_allclose(values(found), values(expected), atol=1e-8)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.weights == pytest.approx({names[name]: w for name, w in theirs.weights.items()}, abs=1e-8)


@pairs(losses=["square"])
def test_the_weights_and_the_bias_explain_the_prediction(rule, loss):
    advice, outcomes = sequence(loss, asleep=0.2)
    advice = [{name: x / 10 + 0.4 for name, x in row.items()} for row in advice]
    predictions = Game(**policy(rule, loss)).play(advice, [LOW, HIGH, *(y / 10 + 0.4 for y in outcomes[2:])])
    for row, prediction in zip(advice[2:], predictions[2:], strict=True):
        explained = sum(weight * row[name] for name, weight in prediction.weights.items()) + prediction.bias
        assert prediction.value == pytest.approx(explained)


@pairs(losses=["square"])
def test_predictions_stay_in_the_range(rule, loss):
    game = Game(**policy(rule, loss) | {"range": [0, 100]})
    predictions = game.play([(10, 20)] * 20 + [(90, 500), (-70, 3)], [40] * 20 + [100, 0])
    assert all(0 <= prediction.value <= 100 for prediction in predictions)


@pairs(losses=["quantiles"])
def test_quantiles_never_cross(rule, loss):
    predictions = Game(**policy(rule, loss)).play(*sequence(loss, rounds=200, asleep=0.3), delay=3)
    assert (np.diff(values(predictions)) >= 0).all()


def test_the_learner_uncrosses_any_rules_quantiles():
    """The engine sorts each forecast, so only a panel that is filled by hand makes a rule cross them."""
    learner = Method(Settings(rule="mean", loss="pinball", quantiles=(0.1, 0.5, 0.9))).start()
    learner.welcome(["only"])
    assert list(learner.predict(panel_of([[-1, -2, -3]])).value) == [-3, -2, -1]


@pairs(losses=["log", "brier"])
def test_probabilities_sum_to_one(rule, loss):
    probabilities = values(Game(**policy(rule, loss)).play(*sequence(loss, rounds=200, asleep=0.3), delay=3))
    assert (probabilities >= 0).all()
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-12)


@pairs(losses=["zero_one"])
def test_votes_keep_the_spelling_of_the_advice(rule, loss):
    advice, outcomes = sequence(loss, asleep=0.2)
    bits = values(Game(**policy(rule, loss)).play(advice, outcomes))
    signs = [{name: 2 * x - 1 for name, x in row.items()} for row in advice]
    assert set(bits) == {0, 1}
    assert (values(Game(**policy(rule, loss)).play(signs, [2 * y - 1 for y in outcomes])) == 2 * bits - 1).all()
