"""What a backtest counts and warns of as it feeds the engine."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from hedgerow.engine.plans import Plans
from hedgerow.events import limits
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.summary import summarise
from hedgerow.history.read.reader import read_history


def steady(stream, size=12):
    outcomes = 0.5 + 0.01 * np.sin(np.arange(size))
    forecasts = {name: outcomes + 0.01 * np.cos(np.arange(size) * (i + 1)) for i, name in enumerate("abc")}
    times = {"target": np.arange(size), "cutoff": np.arange(size) - 1}
    return pd.DataFrame({"stream": stream, **times, "outcome": outcomes, **forecasts})


def test_progress_counts_every_event():
    history = read_history(steady("s"))
    done = []
    run_backtest(history, Plans(), advance=done.append)
    assert sum(done) == history.events


def test_it_counts_what_is_set_aside_and_outcomes_with_no_round():
    frame = steady("s")
    frame.loc[8, "b"] = 1e9
    frame.loc[3, ["a", "b", "c"]] = np.nan
    history = read_history(frame)
    summary = " ".join(summarise(history, run_backtest(history, Plans())))
    assert "1 outcome had no forecast" in summary
    assert "1 forecast seemed absurd" in summary


@pytest.mark.parametrize(("limit", "needed"), [("EXPERTS", 4), ("HORIZONS", 2), ("STREAMS", 2)])
def test_it_warns_past_each_limit_and_not_at_it(limit, needed):
    big = pd.concat([steady("big").assign(horizon=h, cutoff=lambda rows, h=h: rows.target - h) for h in (3, 4)])
    big["d"] = big.c.where(big.target > 5)
    big["c"] = big.c.where(big.target <= 5)
    history = read_history(pd.concat([big, steady("small")]))
    with patch.object(limits, limit, needed):
        assert not run_backtest(history, Plans()).warnings()
    with patch.object(limits, limit, needed - 1):
        assert run_backtest(history, Plans()).warnings()
