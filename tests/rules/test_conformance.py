"""Agreement with other implementations. `reference/README.md` says where the files come from."""

from pathlib import Path

import numpy as np
import pytest

from tests.rules.play import Game, play_losses, values

POLICIES = {
    "boa": {"rule": "boa"},
    "fixed_share": {"rule": "fixed_share", "eta": 0.05, "alpha": 0.02},
    "hedge": {"rule": "hedge", "eta": 0.02},
    "hedge_gradient": {"rule": "hedge", "eta": 0.02, "gradient": True},
    "ml_ewa": {"rule": "ml_ewa"},
    "ml_poly": {"rule": "ml_poly"},
    "ml_poly_absolute": {"rule": "ml_poly", "loss": "absolute"},
    "ml_poly_percentage": {"rule": "ml_poly", "loss": "percentage"},
    "ml_poly_pinball": {"rule": "ml_poly", "loss": "pinball", "tau": 0.9},
    "ml_poly_plain": {"rule": "ml_poly", "gradient": False},
    "ridge": {"rule": "ridge", "lambda": 100},
}


def read(name):
    return np.genfromtxt(Path(__file__).with_name("reference") / f"{name}.csv", delimiter=",", names=True)


@pytest.mark.parametrize(
    ("history", "column"),
    [(history, column) for history in ("awake", "sleeping") for column in read(f"{history}_expected").dtype.names[1:]],
)
def test_predictions_match_opera(history, column):
    table = read(history)
    predictions = Game(**POLICIES[column]).play(np.column_stack([table[name] for name in "abcd"]), table["outcome"])
    np.testing.assert_allclose(values(predictions), read(f"{history}_expected")[column], rtol=0, atol=1e-8)


def test_adahedge_weights_on_four_rounds():
    predictions, _ = play_losses([(1, 0), (1, 0), (0, 1), (1, 0)], rule="adahedge")
    assert [p.weights["e00"] for p in predictions] == pytest.approx([0.5, 0.2, 0.0848027, 0.255116], abs=5e-7)


def steered(first, goal):
    """1,000 loss vectors that keep the first expert's excess loss near `goal(t)`."""
    losses, excess = [first], first[0] - first[1]
    for t in range(2, 1001):
        step = 1 if abs(excess + 1 - goal(t)) < abs(excess - 1 - goal(t)) else -1
        losses.append((1, 0) if step > 0 else (0, 1))
        excess += step
    return losses


@pytest.mark.parametrize(
    ("first", "goal", "regrets"),
    [
        ((0.5, 0), lambda t: 0, [499.75, 13.17, 31.67]),
        ((1, 0), lambda t: 1.5, [0.5, 13.38, 0.5]),
        ((1, 0), lambda t: t**0.4, [0.5, 14.66, 0.5]),
        ((1, 0), lambda t: t**0.6, [0.5, 1.47, 0.5]),
    ],
)
def test_the_four_experiments_of_de_rooij_and_others(first, goal, regrets):
    rules = ("follow_the_leader", "adahedge", "flipflop")
    reports = [play_losses(steered(first, goal), rule=rule)[1] for rule in rules]
    assert [report.regret for report in reports] == pytest.approx(regrets, abs=0.005)
