"""`hedgerow.backtest` on pandas and polars frames."""

import math
from datetime import date, datetime, timedelta
from decimal import Decimal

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


@pytest.mark.parametrize(("usual", "last"), [(1, 2.7), (Decimal(1), Decimal("12345.25")), (None, 0.1)])
def test_every_cell_of_an_object_column_keeps_its_value(usual, last):
    rows = 5000  # More than DuckDB samples.
    column = pd.Series([usual] * (rows - 1) + [last], dtype=object)
    frame = pd.DataFrame({"target": range(rows), "outcome": 1, "a": column})
    assert hedgerow.backtest(frame, "mean").predictions["prediction"].iloc[-1] == float(last)


def test_rare_names_and_times_in_object_columns_stay_apart():
    days = [date(2000, 1, 1) + timedelta(day) for day in range(5000)]
    streams, targets = [7] * 5001 + ["007"], [*days, datetime(2000, 1, 1, 12), days[0]]
    frame = pd.DataFrame({"stream": streams, "target": targets}, dtype=object).assign(outcome=1, a=1)
    assert [(one.stream, one.rounds) for one in hedgerow.backtest(frame, "mean").learners] == [("007", 1), ("7", 5001)]


PLAIN = {"target": [1, 2], "outcome": [1, 1], "a": [2, 4]}


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(PLAIN).assign(a=pd.arrays.SparseArray([2.0, 4.0]), b=pd.arrays.SparseArray([math.nan] * 2), z=0),
        pd.DataFrame(PLAIN).assign(z=pd.cut([1, 2], 2)),
        pd.DataFrame(PLAIN).assign(z=1j, b=None),
        pd.DataFrame(PLAIN).assign(z=0, target=pd.Categorical(pd.period_range("2024-01", periods=2, freq="M"))),
        pl.DataFrame(PLAIN).with_columns(b=None, cutoff=None, z=None),
        pl.DataFrame(PLAIN).with_columns(z=0).cast({"a": pl.Float16, "target": pl.Int128}),
    ],
)
def test_columns_of_unusual_types_are_read(frame):
    assert hedgerow.backtest(frame, "mean", ignore="z").predictions["prediction"].to_list() == [2, 4]


@pytest.mark.parametrize("series", [pd.Series([1]), pl.Series([1])])
def test_a_series_is_no_history(series):
    with pytest.raises(hedgerow.HistoryError, match="not Series"):
        hedgerow.backtest(series)


def test_options_name_columns_that_are_labelled_by_numbers():
    frame = pd.DataFrame([[1, 5, 7, 100]])
    result = hedgerow.backtest(frame, "mean", columns={"target": 0, "outcome": 1}, ignore=iter([3]))
    assert result.predictions["prediction"].to_list() == [7]


def test_a_decimal_mark_is_a_point_or_a_comma():
    with pytest.raises(hedgerow.ConfigError, match="decimal"):
        hedgerow.backtest(pd.DataFrame(PLAIN).astype(str), decimal="'")


def test_objects_of_mixed_types_are_read_as_a_file_would_be():
    noons = pd.Series([datetime(2024, 1, 1, 12), datetime.fromisoformat("2024-01-01T12:00+05:00")], dtype=object)
    assert hedgerow.backtest(pd.DataFrame(PLAIN).assign(target=noons)).predictions["prediction"][0] == 4
    with pytest.raises(hedgerow.HistoryError, match="row 1, column 'a': 'True'"):
        hedgerow.backtest(pd.DataFrame(PLAIN).assign(a=[2.5, True]))


@pytest.mark.parametrize("settings", [{}, {"refresh": [1]}])
def test_the_predictions_are_of_the_frame_as_it_was_when_it_was_backtested(settings):
    frame = pd.DataFrame({"stream": "s", "target": [1, 2, 3], "outcome": 2.0, "a": 1.0, "b": 4.0})
    expected = hedgerow.backtest(frame.copy(), delay=2, **settings).predictions
    result = hedgerow.backtest(frame, delay=2, **settings)
    frame.loc[:, ["target", "a"]] = 9
    pd.testing.assert_frame_equal(result.predictions, expected)
