"""The default rule's guarantee, on sequences made to defeat everything in it but the guard."""

from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.rules.play import Game, values


def proven(largest, rounds, experts):
    """What docs/background/regret.md proves of the reported bound, for prompt outcomes."""
    return largest * (5 * sqrt(rounds * log(experts)) + 3)


def test_a_specialist_who_alone_foresees_rare_spikes_is_heard_in_the_end():
    """Each spike looks absurd, since the scale has faded since the last. Without the guard, all are missed."""
    outcomes = np.random.default_rng(0).normal(10, 1e-3, 40_000)
    outcomes[999::1000] += 1000
    forecasts = np.column_stack([outcomes, np.full((len(outcomes), 2), 10.0)])
    forecasts[outcomes < 11, 0] = np.nan
    game = Game(loss="absolute")
    predictions = values(game.play(forecasts, outcomes))
    assert predictions[999] < 11
    assert (predictions[999::1000] > 200).any()
    assert game.report.regret <= game.report.regret_bound <= proven(1000, len(outcomes), 3)


def test_a_prior_that_all_but_rules_out_the_best_expert_does_not_void_the_bound():
    """The outcomes vary too much for a bias to help."""
    outcomes = np.random.default_rng(0).integers(0, 2, 5000)
    game = Game(loss="absolute", prior={"e00": 1e-100, "e01": 1})
    game.play(np.column_stack([outcomes, np.full(5000, 0.5)]), outcomes)
    assert game.report.regret <= game.report.regret_bound <= proven(1, 5000, 2)


@pytest.mark.parametrize("experts", [2, 5, 40])
@pytest.mark.parametrize("loss", ["square", "absolute"])
def test_an_adversary_who_sees_the_prediction_gains_only_a_root(experts, loss):
    game, random = Game(loss=loss), np.random.default_rng(experts)
    for t in range(1, 1501):
        game.settle(game.predict(random.integers(0, 2, experts)).value < 0.5)
        assert game.report.regret <= game.report.regret_bound <= proven(1, t, experts)


def test_an_absurd_forecast_does_not_inflate_the_bound():
    random = np.random.default_rng(0)
    outcomes = random.normal(100, 1, 300)
    forecasts = outcomes[:, None] + random.normal(size=(300, 4))
    clean, hit = Game(), Game()
    clean.play(forecasts, outcomes)
    forecasts[100, 0] = 1e50
    hit.play(forecasts, outcomes)
    assert hit.report.regret_bound == pytest.approx(clean.report.regret_bound, rel=0.05)


@settings(max_examples=60)
@given(
    spells=st.lists(
        st.tuples(
            st.lists(st.sampled_from([np.nan, 0, 1, 2, -1e6, 1e20, 1e50]), min_size=4, max_size=4),
            st.sampled_from([0, 1, 2, -1e6, 1e20, 1e50]),
            st.integers(1, 40),
        ),
        min_size=1,
        max_size=6,
    ),
    delay=st.sampled_from([0, 0, 1, 30]),
    loss=st.sampled_from(["square", "absolute"]),
)
def test_the_bound_holds_through_spells_of_absurdity_sleep_and_delay(spells, delay, loss):
    advice = [[1, *row] for row, _, length in spells for _ in range(length)]
    outcomes = [y for _, y, length in spells for _ in range(length)]
    for report in Game(loss=loss, prior={"e00": 1, "e01": 1e-100, "e02": 1}).reports(advice, outcomes, delay):
        assert report.regret <= report.regret_bound
