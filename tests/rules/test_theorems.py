"""The guarantees, on generated sequences and against adversaries. Each bound is computed here from its formula."""

from math import log, log2, sqrt

import numpy as np
import pytest

from tests.rules import cases
from tests.rules.cases import HIGH, LOW, loss_of, pairs, policy, sequence
from tests.rules.play import Game, play_losses, values

T, K = 300, 8


def generated(game, loss, seed):
    advice, outcomes = sequence(loss, seed, T, K)
    game.play(advice, outcomes)
    return advice, outcomes


def adversary(game, loss, seed):
    """Sees each prediction, then picks the outcome that raises the regret most, or failing that the loss."""
    random, totals, advice, outcomes = np.random.default_rng(seed), np.zeros(K), [], []
    for _ in range(T):
        forecasts = [cases.forecast(loss, row) for row in random.choice([LOW, 0.4, HIGH], (K, 3), p=[0.45, 0.1, 0.45])]
        advice.append({f"e{k:02}": forecast for k, forecast in enumerate(forecasts)})
        value = game.predict(advice[-1]).value
        after = {y: totals + [loss_of(loss, x, y) for x in forecasts] for y in cases.extreme_outcomes(loss)}
        outcomes.append(max((loss_of(loss, value, y) - seed % 2 * after[y].min(), y) for y in after)[1])
        totals = after[outcomes[-1]]
        game.settle(outcomes[-1])
        assert game.report.regret_bound is None or game.report.regret <= game.report.regret_bound
    return advice, outcomes


opponents = pytest.mark.parametrize(("opponent", "seed"), [(generated, 0), (adversary, 0), (adversary, 1)])


def best_loss(report):
    return min(expert.loss for expert in report.experts.values())


def spreads(loss, advice, outcomes):
    return np.ptp(
        [[loss_of(loss, x, y) for x in row.values()] for row, y in zip(advice, outcomes, strict=True)], axis=1
    )


@pytest.mark.parametrize("experts", [1, 2, 5, 64])
def test_halving_errs_at_most_log2_k_times_and_can_be_made_to(experts):
    """The adversary splits the flawless experts evenly, and contradicts the vote unless that would leave none."""
    game, flawless = Game(rule="halving", loss="zero_one"), np.ones(experts, bool)
    for _ in range(12):
        votes = flawless.cumsum() % 2
        contrary = 1 - game.predict(votes).value
        outcome = contrary if (votes[flawless] == contrary).any() else 1 - contrary
        flawless &= votes == outcome
        game.settle(outcome)
    assert game.report.loss == int(log2(experts))
    assert game.report.regret <= game.report.regret_bound == pytest.approx(log2(experts))


def test_halving_follows_the_leaders_and_drops_its_bound_once_all_have_erred():
    game = Game(rule="halving", loss="zero_one")
    game.play([(1, 0, 0), (0, 0, 0)], [1, 1])
    assert game.report.regret_bound is None
    assert game.predict((0, 1, 1)).value == 0


@opponents
@pytest.mark.parametrize("eta", [0.02, 0.2, 0.5])
def test_weighted_majority(opponent, seed, eta):
    game = Game(rule="weighted_majority", loss="zero_one", eta=eta)
    opponent(game, "zero_one", seed)
    report = game.report
    allowed = 2 * (1 + eta) * best_loss(report) + 2 * log(K) / eta
    assert report.loss <= allowed
    assert report.regret_bound == pytest.approx(allowed - best_loss(report))
    weights = np.array([(1 - eta) ** expert.loss for expert in report.experts.values()])
    assert [expert.weight for expert in report.experts.values()] == pytest.approx(weights / weights.sum())


@pytest.mark.parametrize("eta", [0.05, 0.2, 0.5])
@pytest.mark.parametrize("experts", [2, 8])
def test_randomized_weighted_majority_against_an_adversary_who_sees_the_weights(eta, experts):
    game, random = Game(rule="randomized_weighted_majority", loss="zero_one", eta=eta), np.random.default_rng(0)
    expected = 0.0
    for _ in range(1000):
        votes = random.permutation(experts) % 2
        yes = np.dot(list(game.predict(votes).weights.values()), votes)
        expected += max(yes, 1 - yes)
        game.settle(yes < 0.5)
    assert expected <= (1 + eta) * best_loss(game.report) + log(experts) / eta
    assert abs(game.report.loss - expected) < 4 * sqrt(1000) / 2
    assert game.report.regret_bound is None


def test_the_draw_follows_the_weights_and_is_fixed_by_the_seed():
    def votes(seed):
        game = Game(rule="randomized_weighted_majority", loss="zero_one", seed=seed, prior={"e00": 4, "e01": 1})
        return [game.predict((1, 0)).value for _ in range(1000)]

    assert votes(1) == votes(1) != votes(2)
    assert np.mean(votes(1)) == pytest.approx(0.8, abs=0.04)


@opponents
@pairs(["bayes", "aggregating"])
@pytest.mark.parametrize("prior", [[1] * K, [2**-k for k in range(K)]], ids=["uniform", "skewed"])
def test_a_mixable_loss_has_constant_regret(opponent, seed, rule, loss, prior):
    game = Game(**policy(rule, loss), prior={f"e{k:02}": weight for k, weight in enumerate(prior)})
    opponent(game, loss, seed)
    eta = 2 / (HIGH - LOW) ** 2 if loss == "square" else 1
    bounds = -np.log(np.divide(prior, sum(prior))) / eta
    assert ([expert.regret for expert in game.report.experts.values()] <= bounds + 1e-9).all()
    assert game.report.regret_bound == pytest.approx(bounds.max())


@pairs(["bayes", "aggregating"])
@pytest.mark.parametrize("share", [1, 0.3, 1e-9])
def test_the_prediction_loses_no_more_than_the_mix_loss_on_any_outcome(rule, loss, share):
    eta = (2 / (HIGH - LOW) ** 2 if loss == "square" else 1) * (share if rule == "aggregating" else 1)
    game = Game(**policy(rule, loss), **({"eta": eta} if rule == "aggregating" else {}))
    advice, outcomes = sequence(loss, rounds=25, experts=3, asleep=0.2)
    for row, prediction in zip(advice, game.play(advice, outcomes), strict=True):
        for y in "abc" if loss in ("log", "brier") else np.linspace(LOW, HIGH, 7):
            losses = np.array([loss_of(loss, row[name], y) for name in prediction.weights])
            if (lost := np.dot(list(prediction.weights.values()), np.expm1(-eta * losses))) > -0.999:
                assert loss_of(loss, prediction.value, y) <= -np.log1p(lost) / eta + 1e-9


def test_the_square_loss_substitution_is_not_the_weighted_mean():
    prediction = Game(rule="aggregating", range=[0, 1], prior={"e00": 9, "e01": 1}).predict((0, 1))
    at_0, at_1 = -log(0.9 + 0.1 * np.exp(-2)) / 2, -log(0.9 * np.exp(-2) + 0.1) / 2
    assert prediction.value == pytest.approx(0.5 + (at_0 - at_1) / 2)
    assert prediction.bias == pytest.approx(prediction.value - 0.1)


@opponents
@pytest.mark.parametrize(
    ("settings", "bound"),
    [
        ({"eta": 0.1}, log(K) / 0.1 + 0.1 * T / 8),
        ({"eta": 3.0}, log(K) / 3 + 3 * T / 8),
        ({"rounds": T}, sqrt(T * log(K) / 2)),
        ({"rounds": T // 4}, 1.25 * sqrt(T * log(K) / 2)),
        ({}, sqrt(T * log(K))),
    ],
)
@pytest.mark.parametrize("loss", ["absolute", "square"])
def test_hedge(opponent, seed, settings, bound, loss):
    game = Game(rule="hedge", loss=loss, range=[0, 1], **settings)
    opponent(game, loss, seed)
    assert game.report.regret <= game.report.regret_bound == pytest.approx(bound, rel=1e-9 if settings else 0.03)
    assert game.report.regret <= bound


@opponents
@pairs(["adahedge"], cases.CONVEX)
def test_adahedge(opponent, seed, rule, loss):
    game = Game(**policy(rule, loss))
    s = spreads(loss, *opponent(game, loss, seed))
    assert game.report.regret <= game.report.regret_bound <= sqrt(log(K) * (s @ s)) + s.max() * (4 / 3 * log(K) + 2)


def test_a_skewed_prior_widens_the_bound_of_adahedge():
    _, report = play_losses([(1, 0)], rule="adahedge", prior={"e00": 7, "e01": 1})
    assert report.regret_bound == pytest.approx(7 / 8 * (1 + log(8) / log(2)))


@opponents
@pytest.mark.parametrize("loss", ["absolute", "square"])
def test_flipflop_is_within_a_constant_factor_of_the_leader_and_of_adahedge(opponent, seed, loss):
    game, leader = Game(**policy("flipflop", loss)), Game(rule="follow_the_leader", loss="absolute")
    advice, outcomes = opponent(game, loss, seed)
    losses = [[loss_of(loss, x, y) for x in row.values()] for row, y in zip(advice, outcomes, strict=True)]
    leader.play(losses, np.zeros(T))
    s = spreads(loss, advice, outcomes)
    assert game.report.regret <= game.report.regret_bound
    assert game.report.regret <= 5.64 * leader.report.regret + 4.64 * s.max()
    assert game.report.regret <= 5.64 * (sqrt(log(K) * (s @ s)) + s.max() * (4 / 3 * log(K) + 2))


@opponents
@pairs(["auto"], ["square", "absolute", "quantiles", "brier"])
def test_auto_has_a_bound_of_order_sqrt_t_ln_k(opponent, seed, rule, loss):
    game = Game(**policy(rule, loss))
    s = spreads(loss, *opponent(game, loss, seed))
    assert game.report.regret <= game.report.regret_bound <= 4 * s.max() * sqrt(T * log(K))


def test_fixed_share_tracks_a_leader_that_changes():
    """Herbster and Warmuth's bound, against a sequence of experts with five switches. Hedge is far outside it."""
    eta, alpha, switches, rounds = 0.5, 0.005, 5, 1200
    losses = 1 - np.eye(4)[np.arange(rounds) // 200 % 4]
    price = log(4) + switches * log(4 / alpha) - (rounds - 1 - switches) * log(1 - alpha)
    bound = price / eta + eta * rounds / 8
    assert play_losses(losses, rule="fixed_share", eta=eta, alpha=alpha)[1].loss <= bound
    assert play_losses(losses, rule="hedge", eta=eta)[1].loss > 3 * bound


def best_mix_loss(forecasts, outcomes):
    """Of three experts, under square loss, over a fine grid of convex weights."""
    a, b = (grid.ravel() for grid in np.meshgrid(*[np.linspace(0, 1, 401)] * 2))
    mixes = np.column_stack([a, b, 1 - a - b])[a + b <= 1]
    errors = forecasts - np.asarray(outcomes)[:, None]
    return ((mixes @ (errors.T @ errors)) * mixes).sum(axis=1).min()


@pytest.mark.parametrize("rule", ["hedge", "adahedge", "flipflop", "ml_poly", "ml_ewa", "boa"])
def test_the_gradient_trick_competes_with_the_best_convex_mix(rule):
    """No expert is any good alone, and an uneven mix of two is nearly perfect."""
    random = np.random.default_rng(0)
    outcomes = random.uniform(0.4, 0.6, 4000)
    forecasts = outcomes[:, None] + [0.1, -0.3, 0.35] + random.uniform(-0.02, 0.02, (4000, 3))
    best, linearised = best_mix_loss(forecasts, outcomes), Game(**policy(rule, "square"), gradient=True)
    linearised.play(forecasts, outcomes)
    assert linearised.report.loss - best < 0.15 * (best_loss(linearised.report) - best)
    if rule in ("hedge", "adahedge", "flipflop"):
        assert linearised.report.loss - best <= linearised.report.regret_bound


@pytest.mark.parametrize("rule", ["hedge", "adahedge", "flipflop", "fixed_share"])
def test_the_bound_holds_against_the_best_convex_mix_under_an_adversary(rule):
    game, outcomes = Game(**policy(rule, "square"), gradient=True), []
    forecasts = np.random.default_rng(0).uniform(LOW, HIGH, (T, 3))
    for row in forecasts:
        outcomes.append(LOW if game.predict(row).value > (LOW + HIGH) / 2 else HIGH)
        game.settle(outcomes[-1])
    assert 0 < game.report.loss - best_mix_loss(forecasts, outcomes) <= game.report.regret_bound


@pytest.mark.parametrize("rule", [rule for rule, loss in cases.PAIRS if loss == "zero_one" and "random" not in rule])
def test_every_deterministic_vote_can_be_made_to_regret_half_the_rounds(rule):
    game = Game(**policy(rule, "zero_one"))
    for _ in range(T):
        game.settle(1 - game.predict((0, 1)).value)
    assert game.report.loss == T
    assert game.report.regret >= T / 2


def test_following_the_leader_fails_on_alternating_losses():
    losses = [(0.5, 0)] + [(0, 1), (1, 0)] * (T // 2)
    assert play_losses(losses, rule="follow_the_leader")[1].regret >= T / 2 - 1
    assert play_losses(losses, rule="adahedge")[1].regret <= sqrt(T * log(2))


def test_leaders_tie_whatever_the_rounding():
    predictions, _ = play_losses(np.tile(np.eye(3), (40, 1)) * 0.1, rule="follow_the_leader")
    assert all(list(prediction.weights.values()) == [1 / 3] * 3 for prediction in predictions[::3])


def test_ridge_competes_with_mixes_that_are_not_convex():
    forecasts = np.random.default_rng(0).normal(size=(T, 3))
    outcomes = forecasts @ [1.5, -0.8, 0]
    predictions = Game(rule="ridge").play(forecasts, outcomes)
    assert list(predictions[-1].weights.values()) == pytest.approx([1.5, -0.8, 0], abs=0.01)
    assert values(predictions)[-1] == pytest.approx(outcomes[-1], abs=0.02)
