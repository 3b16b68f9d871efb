import math

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

from examples.kelly_betting import STAKES, TIPSTERS, main, wealth_at_stake, wealth_from_tips
from hedgerow import HedgerowError, kelly_stake


@pytest.mark.parametrize(
    ("p", "b", "stake"), [(0.5, 3, 0.25), (0.5, 2, 0), (0.2, 3, 0), (1, 1.5, 1), (1, 1, 0), (1, 0.5, 0), (0, 9, 0)]
)
def test_the_stake(p, b, stake):
    assert kelly_stake(p, b) == stake


@pytest.mark.parametrize(("p", "b"), [(50, 3), (-0.1, 3), (math.nan, 3), (0.5, -1), (0.5, math.inf), (0.5, math.nan)])
def test_an_impossible_bet_is_refused(p, b):
    with pytest.raises(HedgerowError, match="must be"):
        kelly_stake(p, b)


@given(p=st.floats(0, 0.999), b=st.floats(0, 100), other=st.floats(0, 0.999))
def test_no_stake_grows_wealth_faster(p, b, other):
    def growth(stake):
        return p * math.log(1 - stake + stake * b) + (1 - p) * math.log(1 - stake)

    assert growth(kelly_stake(p, b)) >= growth(other) - 1e-12


def test_kelly_wins_the_long_run_and_betting_everything_is_ruin():
    wins = np.random.default_rng(0).random(20_000) < 0.5
    final = {stake: wealth_at_stake(stake, wins)[-1] for stake in STAKES}
    assert max(final, key=final.get) == 0.25
    assert final[0.25] / len(wins) == pytest.approx(math.log10(1.5 * 0.75) / 2, rel=0.1)
    assert final[1.0] == -math.inf


@given(st.lists(st.integers(0, 2), min_size=1, max_size=40))
def test_the_mixture_always_has_a_kth_of_the_best_tipster_s_wealth(winners):
    wealths = wealth_from_tips(np.array(winners))
    tipsters = 10 ** np.array([wealths[name] for name in TIPSTERS])
    assert (10 ** wealths["mixture"] >= tipsters.max(axis=0) / len(TIPSTERS) * (1 - 1e-9)).all()
    np.testing.assert_allclose(10 ** wealths["mixture"], tipsters.mean(axis=0))


def test_the_program_draws_its_picture(tmp_path):
    result = CliRunner().invoke(main, [str(tmp_path / "kelly.png"), "--races", "50"])
    assert "Staking 100% leaves a median wealth of 0" in result.output
    assert imread(tmp_path / "kelly.png").std() > 0.05
