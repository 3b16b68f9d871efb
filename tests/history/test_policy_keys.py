"""`refresh`, `thresholds` and `successors` in a backtest."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hedgerow
from hedgerow.history.policies import fit
from hedgerow.history.read.reader import read_history
from tests.driver import Driver
from tests.history.test_feed import TARGETS, send_events, untidy


def day_ahead():
    """Three days, each forecast on the evening before."""
    targets = pd.date_range("2026-01-05", periods=72, freq="h")
    outcomes = 50 + 10 * np.sin(np.arange(72) / 9)
    cutoffs = targets.floor("D") - pd.Timedelta("1h")
    return pd.DataFrame({"target": targets, "cutoff": cutoffs, "outcome": outcomes, "a": 45.0, "b": 52.0})


@pytest.mark.parametrize("targets", TARGETS)
@pytest.mark.parametrize("seed", range(3))
def test_the_table_has_the_last_predictions_of_an_engine_that_is_sent_the_events(targets, seed):
    policy = {"refresh": [1, "1h", "2h", "1d"], "thresholds": [0.5, 0], "intervals": [0.8], "successors": {"b": "a"}}
    frame = untidy(np.random.default_rng(seed), ["value"], targets)
    history = read_history(frame)
    driver = Driver(*fit(history, (), policy))
    send_events(history, driver)
    last = {(one.stream, str(one.horizon), one.target): one for one in driver.published()}
    expected = [
        (stream, horizon, one.value, *one.intervals["0.8"], *one.exceedance.values())
        for (stream, horizon, _), one in last.items()
    ]

    result = hedgerow.backtest(frame, **policy)
    table = result.predictions[["stream", "horizon", "prediction", "lo-80", "hi-80", "above-0", "above-0.5"]]
    assert sorted(table.itertuples(index=False, name=None)) == sorted(expected)
    assert table.horizon.str.startswith("refresh-").any()
    assert sorted(map(repr, result.learners)) == sorted(map(repr, driver.reports()))


def test_the_output_gains_rows_and_columns_and_the_rest_is_as_it_was(backtest, tmp_path):
    content = day_ahead().to_csv(index=False)
    plain = backtest(content, "--rule", "auto,mean", "--weights", tmp_path / "plain.csv")
    keys = "--set", 'auto.refresh=["1h", "3h"]', "--set", "auto.thresholds=[50]"
    files = "--weights", tmp_path / "weights.csv", "--report", tmp_path / "report.html"
    result = backtest(content, "--rule", "auto,mean", "--worth", *keys, *files)

    rows = pd.DataFrame(result.rows)
    assert rows[rows.horizon == ""][list(plain.rows[0])].to_dict("records") == plain.rows
    counts = rows[rows["above-50"] != ""].value_counts(["rule", "horizon"]).to_dict()
    assert counts == {("auto", ""): 72, ("auto", "refresh-1h"): 69, ("auto", "refresh-3h"): 63}
    assert (tmp_path / "weights.csv").read_text() == (tmp_path / "plain.csv").read_text()
    hour = rows[rows.horizon == "refresh-1h"]
    outcomes = day_ahead().set_index("target").outcome.tz_localize("UTC")[pd.to_datetime(hour.target)]
    rmse = np.sqrt(np.mean((hour.prediction.astype(float).to_numpy() - outcomes.to_numpy()) ** 2))
    assert f"At the horizon refresh-1h, the RMSE is {rmse:.5g} over 69 rounds" in result.stdout
    assert f"{(day_ahead().outcome > 50).mean():.1%} of outcomes were above 50" in result.stdout


def test_an_outcome_that_arrives_after_a_rounds_deadline_does_not_refresh_it():
    frame = pl.DataFrame(day_ahead().to_dict("list"))
    result = hedgerow.backtest(frame, refresh=["1h", "3h"], lag="2h")
    assert set(result.predictions["horizon"]) == {None, "refresh-3h"}
    assert "No refreshed round" in hedgerow.backtest(frame, refresh=["1h"], lag="2h").summary[-1]


@pytest.mark.parametrize(
    ("columns", "leads", "saying"), [({}, [1], "are times"), ({"horizon": "refresh-1h"}, ["1h"], "name")]
)
def test_leads_that_do_not_suit_the_history_are_refused(columns, leads, saying):
    with pytest.raises(hedgerow.ConfigError, match=saying):
        hedgerow.backtest(day_ahead().assign(**columns), refresh=leads)
