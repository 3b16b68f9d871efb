"""What the client makes of its caller's values, before anything is sent."""

import enum
import itertools
import math
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.client import Client, stamps
from hedgerow.errors import ConfigError
from hedgerow.events import values
from hedgerow.events.codec import Codec
from hedgerow.events.targets import parse_time
from hedgerow.events.types import Advice, RejectedError
from tests.formats.events import anything, nearly_sound
from tests.services import NOWHERE

MISSING = [None, math.nan, np.float32("nan"), pd.NA, pd.NaT, np.ma.masked, Decimal("NaN"), np.array([np.nan])]
TWOS = [2, 2.0, np.int8(2), np.float32(2), np.longdouble(2), Decimal("2"), np.array(2.0), np.array([[2]])]


def advice(forecasts, target=1, stream="s", horizon=None, complete=False):
    return values.advice(stream, target, forecasts, horizon, complete)


@pytest.mark.parametrize(("value", "sent"), [*((each, None) for each in MISSING), *((each, 2.0) for each in TWOS)])
def test_a_number_of_any_library_is_a_number_and_a_gap_is_null(value, sent):
    assert advice({"a": value}).forecasts == {"a": sent}
    assert values.outcome("s", 1, value).value == sent


@pytest.mark.parametrize(
    "target",
    [
        "2026-01-05T18:00Z",
        datetime(2026, 1, 5, 18),
        datetime(2026, 1, 5, 18, tzinfo=UTC),
        pd.Timestamp("2026-01-05 19:00", tz="Europe/Paris"),
        np.datetime64("2026-01-05T18", "h"),
        np.datetime64("2026-01-05T18:00", "ns"),
        np.array(["2026-01-05T18:00"], "datetime64[ns]"),
    ],
)
def test_every_kind_of_time_is_the_same_target(target):
    assert parse_time(advice({}, target).target, "UTC") == parse_time("2026-01-05T18:00:00Z", "UTC")


def test_a_date_stays_a_date_and_a_naive_time_is_left_to_the_policy():
    assert advice({}, date(2026, 1, 5)).target == advice({}, np.datetime64("2026-01-05")).target == "2026-01-05"
    assert advice({}, pd.Timestamp("2026-01-05 18:00")).target == "2026-01-05T18:00:00"


def test_a_frames_row_is_advice():
    frame = pd.DataFrame({"id": [7], "t": [3], "h": [1], "gam": [1.5], "ar": [math.nan]})
    row = frame.iloc[0]  # Its integers have become floats.
    sent = advice(row[["gam", "ar"]], row["t"], row["id"], row["h"], np.True_)
    assert msgspec.json.encode(sent) == msgspec.json.encode(Advice("7", 3, {"gam": 1.5, "ar": None}, 1, True))


def test_levels_and_classes_may_be_numbers_booleans_or_enums():
    home = enum.Enum("Result", {"HOME": "H"}, type=str).HOME
    forecasts = {"q": {0.1: 1, np.float32(0.9): 2}, "p": pd.Series([0.25, 0.75], [False, True]), "c": {home: 1, 2.0: 0}}
    assert [list(each) for each in advice(forecasts).forecasts.values()] == [["0.1", "0.9"], ["0", "1"], ["H", "2"]]
    assert [values.outcome("s", 1, each).value for each in (np.True_, home, np.str_("A"))] == [1.0, "H", "A"]


@pytest.mark.parametrize(
    ("changes", "hint"),
    [
        ({"forecasts": {"a": math.inf}}, "forecast of 'a'"),
        ({"forecasts": {"a": Decimal("1e400")}}, "forecast of 'a'"),
        ({"forecasts": {"a": "1.5"}}, "forecast of 'a'"),
        ({"forecasts": {"a": np.array([1.0, 2.0])}}, "forecast of 'a'"),
        ({"forecasts": {"a": np.timedelta64(1, "ns")}}, "forecast of 'a'"),
        ({"forecasts": {"a": {"H": math.nan}}}, "forecast of 'a'"),
        ({"forecasts": pd.Series([1.0, 2.0], ["a", "a"])}, "given twice"),
        ({"forecasts": {None: 1.0}}, "`forecasts` must"),
        ({"forecasts": [1.0, 2.0]}, "`forecasts` must"),
        ({"forecasts": {f"{i:0200}": 1 for i in range(5000)}}, "at most 1000000"),
        ({"stream": ""}, "`stream` must"),
        ({"stream": "\ud800"}, "UTF-8"),
        ({"forecasts": {"\ud800": {"\udfff": 1}}}, "UTF-8"),
        ({"target": "\ud800"}, "ISO 8601"),
        ({"target": pd.NaT}, "`target` must"),
        ({"target": True}, "`target` must"),
        ({"target": 1.5}, "`target` must"),
        ({"target": "5/1/2026"}, "ISO 8601"),
        ({"horizon": timedelta(hours=1)}, "`horizon` must"),
    ],
)
def test_what_a_worker_would_reject_is_refused_before_kafka_is_reached(changes, hint):
    with pytest.raises(RejectedError, match=hint):
        Client(NOWHERE, timeout=0.1).advise(**{"stream": "s", "target": 1, "forecasts": {"a": 1.0}, **changes})


@given(nearly_sound("advice"), anything)
def test_whatever_is_let_through_a_worker_can_read(fields, default):
    try:
        sent = values.advice(*(fields.get(name, default) for name in Advice.__struct_fields__[:4]), False)
    except RejectedError:
        return
    assert Codec().advice(msgspec.json.encode(sent)) == sent


HOURS = pd.date_range("2026-01-05 19:00", periods=2, freq="h", tz="Europe/Paris")
NAIVE = HOURS.tz_convert(None)


@pytest.mark.parametrize(
    "targets", [HOURS, HOURS.to_series(), HOURS.to_numpy(), NAIVE.to_numpy("M8[ns]"), pl.Series(NAIVE.to_numpy())]
)
def test_every_kind_of_column_holds_the_same_times(targets):
    sent = values.outcome_curve("s", targets, [1, 2]).targets
    assert [parse_time(each, "UTC") for each in sent] == [parse_time(each.isoformat(), "UTC") for each in HOURS]


@pytest.mark.parametrize(
    "column",
    [
        (2, None),
        np.array([2, np.nan], np.float32),
        np.array([[2], [np.nan]]),
        np.ma.array([2, 3], mask=[False, True]),
        pd.Series([2, None], [9, 8], dtype="Int64"),
        pl.Series([2, None]),
        pl.Series([2.0, math.nan]),
    ],
)
def test_every_kind_of_column_holds_the_same_numbers_and_gaps(column):
    curve = values.advice_curve("s", range(2), {"a": column}, horizons=column)
    assert msgspec.json.encode([curve.forecasts, curve.horizons]) == b'[{"a":[2.0,null]},[2,null]]'
    assert values.outcome_curve("s", np.arange(2), column).values == [2.0, None]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frames_columns_are_a_curves_experts(frame):
    columns = {"gam": [1.0, 2.0], "ar": [None, 4.0]}
    assert values.advice_curve("s", [1, 2], frame(columns)).forecasts == columns


@pytest.mark.parametrize(
    ("changes", "hint"),
    [
        ({"targets": "12"}, "`targets` must be a list"),
        ({"targets": {1, 2}}, "`targets` must be a list"),
        ({"targets": np.array(1)}, "`targets` must be a list"),
        ({"targets": [], "forecasts": {}}, "`targets` must be a list"),
        ({"targets": [1, pd.NaT]}, "`targets` must.*index 1"),
        ({"targets": itertools.count()}, "at most 10,000 targets"),
        ({"forecasts": np.ones((2, 2))}, "a column for each expert"),
        ({"forecasts": {"a": 1.0}}, "forecasts of 'a' must be a list"),
        ({"forecasts": {"a": pd.DataFrame({0.1: [1, 2], 0.9: [3, 4]})}}, "forecasts of 'a' must be a list"),
        ({"forecasts": {"a": np.ones((2, 2))}}, "forecast of 'a'"),
        ({"forecasts": {"a": [1.0, math.inf]}}, "forecast of 'a'.*index 1"),
        ({"forecasts": {"a": [1.0]}}, "'a'.*has 1 for 2"),
        ({"horizons": [1, 2, 3]}, "`horizons`.*has 3 for 2"),
        ({"targets": range(10_000), "forecasts": dict.fromkeys("abcdef", [1 / 3] * 10_000)}, "split its targets"),
    ],
)
def test_a_curve_that_a_worker_would_reject_is_refused_before_kafka_is_reached(changes, hint):
    curve = {"stream": "s", "targets": [1, 2], "forecasts": {"a": [1.0, 2.0]}, **changes}
    with pytest.raises(RejectedError, match=hint):
        Client(NOWHERE, timeout=0.1).advise_curve(**curve)


class Clock:
    now_ns = 10**18

    def time_ns(self):
        return self.now_ns

    def sleep(self, seconds):
        self.now_ns += round(seconds * 1e9)


@given(st.lists(st.tuples(st.sampled_from("ab"), st.booleans(), st.sampled_from([0, 0, 300_000, -5_000_000]))))
def test_sorting_by_stamp_keeps_each_streams_order_and_no_stamp_is_in_the_future(events):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stamps, "time", clock := Clock())
        stamper, places, set_back_ns = stamps.Stamps(), {"a": [], "b": []}, 0
        for stream, is_outcome, step_ns in events:
            clock.now_ns, set_back_ns = clock.now_ns + step_ns, set_back_ns - min(step_ns, 0)
            places[stream].append((stamp := stamper.next(stream, is_outcome), is_outcome))
            assert stamp * 10**6 <= clock.now_ns + set_back_ns
    assert all(order == sorted(order) for order in places.values())


def test_a_setting_that_would_void_a_guarantee_is_refused():
    with pytest.raises(ConfigError, match=r"isolation\.level"):
        Client(NOWHERE, settings={"isolation.level": "read_uncommitted"})


def test_the_client_is_light_to_import():
    script = "import sys; from hedgerow import Client; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "hedgerow.client" in loaded
    assert not {"numpy", "pandas", "duckdb", "redis", "fastavro"} & set(loaded)
