"""The default rule on class probabilities and quantiles."""

from statistics import NormalDist

import numpy as np
import pytest

from tests.rules.play import Game, values

LEVELS = [0.1, 0.5, 0.9]


def coin(rounds):
    random = np.random.default_rng(0)
    chances = random.uniform(0.1, 0.9, rounds)
    return chances, 1.0 * (random.random(rounds) < chances)


@pytest.mark.parametrize("loss", ["log", "brier", "relative_entropy"])
def test_it_is_nearly_as_good_as_an_expert_who_knows_the_chances(loss):
    chances, outcomes = coin(3000)
    game = Game(loss=loss)
    game.play(np.column_stack([chances, 1 - chances, chances**2, 0 * chances + 0.5]), outcomes)
    assert game.report.regret < 6


@pytest.mark.parametrize("loss", ["log", "brier", "relative_entropy"])
def test_an_expert_that_gave_the_outcome_no_chance_recovers(loss):
    chances, outcomes = coin(500)
    chances[300] = 1 - outcomes[300]
    game = Game(loss=loss)
    predictions = game.play(np.column_stack([chances, 0 * chances + 0.5]), outcomes)
    assert predictions[-1].weights["e00"] > 0.7
    assert game.report.regret <= game.report.regret_bound < 100


def test_experts_who_each_know_half_are_mixed():
    """A posterior would settle on one of them."""
    random = np.random.default_rng(0)
    views = random.uniform(0, 1, (3000, 2))
    game = Game(loss="log")
    last = game.play(views, random.random(3000) < views.mean(axis=1))[-1]
    assert min(last.weights.values()) > 0.25
    assert game.report.regret < -0.1 * game.report.loss


def teams(rounds=300, errors=(0.1, 2, 2, 4)):
    random = np.random.default_rng(0)
    level = 100 + 20 * np.sin(np.arange(rounds) / 8)
    centres = level[:, None] + random.normal(size=(rounds, len(errors))) * errors
    advice = [
        {f"e{k}": {str(q): NormalDist(centre).inv_cdf(q) for q in LEVELS} for k, centre in enumerate(row.tolist())}
        for row in centres
    ]
    return advice, level + random.normal(size=rounds)


def test_quantiles_are_the_weighted_mean_and_favour_the_best_team():
    game, (advice, outcomes) = Game(loss="pinball", quantiles=LEVELS), teams()
    last = game.play(advice, outcomes)[-1]
    for level, value in last.value.items():
        assert value == pytest.approx(sum(weight * advice[-1][name][level] for name, weight in last.weights.items()))
    assert game.report.loss < 0.75 * game.report.average_loss
    assert game.report.regret < 0.05 * game.report.loss


def test_one_absurd_quantile_sets_its_forecast_aside():
    advice, outcomes = teams()
    advice[100]["e0"]["0.9"] *= 1000
    predictions = Game(loss="pinball", quantiles=LEVELS).play(advice, outcomes)
    assert predictions[100].set_aside == ["e0"]
    assert values(predictions).max() < 130
