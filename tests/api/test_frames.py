"""`hedgerow.backtest` on pandas and polars frames."""

from datetime import date, datetime, timedelta

import pandas as pd
import polars as pl
import pytest

import hedgerow

COLUMNS = {
    "unique_id": [7, 7, 7, 8],
    "ds": [datetime(2024, 1, day) for day in (3, 1, 2, 1)],
    "y": [None, 1.0, 1.0, 5.0],
    "low": [1.0, 1.0, 1.0, None],
    "high": [3, 3, 3, 4],
}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, index=[9, 9, 2, 1]),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"unique_id": "category", "low": "float32"}),
        pd.DataFrame(COLUMNS).astype({"unique_id": str, "ds": str, "low": object}),
        pd.DataFrame(COLUMNS).assign(ds=lambda frame: frame.ds.dt.tz_localize("Europe/Paris")),
        pd.DataFrame(COLUMNS).assign(ds=lambda frame: frame.ds.dt.to_period("D")),
        pd.DataFrame(COLUMNS).set_index(["unique_id", "ds"]),
        pl.DataFrame(COLUMNS),
        pl.DataFrame(COLUMNS).cast({"ds": pl.Date, "unique_id": pl.String}).cast({"unique_id": pl.Categorical}),
        pl.DataFrame(COLUMNS).with_columns(
            pl.col("ds").dt.replace_time_zone("Asia/Tokyo"), pl.col("low").fill_null(float("nan"))
        ),
    ],
)
def test_predictions_come_back_in_a_frame_that_joins_the_history(frame):
    predictions = hedgerow.backtest(frame, "follow_the_leader").predictions
    assert type(predictions) is type(frame)
    keys = {"left_on": ["unique_id", "ds"], "right_on": ["stream", "target"], "how": "left"}
    pandas = isinstance(frame, pd.DataFrame)
    joined = frame.merge(predictions, **keys) if pandas else frame.join(predictions, maintain_order="left", **keys)
    assert joined["prediction"].to_list() == [1, 2, 1, 4]


def test_options_name_the_columns_and_the_delay():
    frame = pl.DataFrame({"day": [date(2024, 1, d) for d in (1, 2, 3)], "load": 1, "a": 1, "b": 3, "note": "fine"})
    options = {"columns": {"target": "day", "outcome": "load"}, "ignore": ["note"]}
    for delay in ("2d", timedelta(days=2)):
        result = hedgerow.backtest(frame, "follow_the_leader", delay=delay, **options)
        assert result.predictions["prediction"].to_list() == [2, 2, 1]


def test_a_fault_names_the_row():
    with pytest.raises(hedgerow.HistoryError, match="row 1, column 'a': 'oops'"):
        hedgerow.backtest(pd.DataFrame({"target": [1, 2], "outcome": 1, "a": [1.5, "oops"]}))
    with pytest.raises(hedgerow.HistoryError, match="not list"):
        hedgerow.backtest([1, 2])
    with pytest.raises(hedgerow.HistoryError, match="no column 'target'"):
        hedgerow.backtest(pd.DataFrame([[1, 2]]))


def test_rejected_events_cause_a_warning():
    with pytest.warns(UserWarning, match="outside the policy's range"):
        hedgerow.backtest(pd.DataFrame({"target": [1, 2], "outcome": [1, 9], "a": 1}), range=(0, 5))


def test_a_report_is_written(tmp_path):
    hedgerow.backtest(pd.DataFrame(COLUMNS)).write_report(tmp_path / "load.html")
    assert '"stream":"8"' in (tmp_path / "load.html").read_text("utf-8")
