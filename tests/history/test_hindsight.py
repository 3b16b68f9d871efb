"""The baselines, against plain numpy and a search of the whole simplex."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import hedgerow

GRID = np.array([(a, b, 60 - a - b) for a, b in product(range(61), repeat=2) if a + b <= 60]) + 1e-9
LOSSES = {
    "square": lambda f, y: (f - y) ** 2,
    "absolute": lambda f, y: abs(f - y),
    "percentage": lambda f, y: abs(f - y) / y,
    "log": lambda f, y: -np.log(np.where(y, f, 1 - f)),
    "brier": lambda f, y: 2 * (f - y) ** 2,
}


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("asleep", "wildness"), [(0, 1), (0.3, 1), (0, 1e4)])
@pytest.mark.parametrize("seed", range(2))
def test_the_baselines_are_what_they_are_called(save, loss, asleep, wildness, seed):
    generator = np.random.default_rng(seed)
    truth = generator.uniform(0.2, 0.8, 200)
    forecasts = (truth[:, None] + generator.normal([0.05, -0.1, 0.1], [0.05, 0.1, 0.2], (200, 3))).clip(0.01, 0.99)
    outcomes = truth
    if loss in ("log", "brier"):
        outcomes = 1.0 * (generator.random(200) < truth)
    else:
        forecasts[:, 2] *= wildness
    forecasts[:, 1:][generator.random((200, 2)) < asleep] = np.nan
    rows = [",".join(map(str, [t, outcomes[t], *forecasts[t]])) for t in range(200)]

    scores = hedgerow.backtest(save("\n".join(["target,outcome,a,b,c", *rows])), "mean", loss=loss).scores
    found = dict(zip(zip(scores["kind"], scores["name"], strict=True), scores["loss"], strict=True))

    mixes = np.nan_to_num(forecasts) @ GRID.T / (~np.isnan(forecasts) @ GRID.T)
    least = LOSSES[loss](mixes, outcomes[:, None]).sum(axis=0).min()
    assert found["baseline", "mean"] == pytest.approx(found["rule", "mean"])
    assert found["baseline", "median"] == pytest.approx(LOSSES[loss](np.nanmedian(forecasts, axis=1), outcomes).sum())
    assert 0.98 * least <= found["baseline", "best fixed mix"] <= 1.0001 * least


def test_streams_that_are_searched_together_score_as_they_do_alone():
    generator = np.random.default_rng(0)
    frames = []
    for size in range(16, 32, 3):
        frame = pd.DataFrame(generator.normal(size=(size, 4)), columns=["outcome", "a", "b", "c"])
        frames.append(frame.assign(stream=f"s{size}", target=range(size), c=frame.c.where(frame.a > -1)))
    together = hedgerow.backtest(pd.concat(frames)).scores
    alone = pd.concat([hedgerow.backtest(frame).scores for frame in frames])
    assert together.set_index("name").loss.to_dict() == pytest.approx(alone.groupby("name").loss.sum().to_dict())
