"""Figures never hide a difference, and horizons sort by their length."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow.history.backtest.wording import change, horizon_order, local_time, number, side_by_side


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.floats(1, 10), st.integers(-30, 30), st.floats(-8, 20))
def test_the_larger_of_two_scores_is_always_seen_to_be_larger(mantissa, exponent, log_of_gap):
    lower = mantissa * 10.0**exponent
    higher = lower * (1 + 10**log_of_gap)
    shown = [float(text.replace(",", "")) for text in side_by_side(lower, higher)]
    assert shown[0] < shown[1]
    assert shown == pytest.approx([lower, higher], rel=1e-4, abs=0)
    assert float(change(higher, lower).rstrip("%")) < 0 < float(change(lower, higher).strip(">%")) <= 1000


@pytest.mark.parametrize(
    ("value", "text"), [(12_345_678.2, "12,345,678"), (164.34496, "164.34"), (9999.97, "10000"), (1e-7, "1.0000e-07")]
)
def test_a_figure_is_rounded_once(value, text):
    assert number(value) == text


@pytest.mark.parametrize(
    "horizons",
    [
        [None, "-2", "-1", "0", "2", "10", "day-ahead", "intraday"],
        ["30s", "15min", "1h", "1.5h", "12h", "1d", "168h", "2w", "1mo", "1y"],
        ["D+1", "D+2", "D+10", "h2", "h10", "refresh-30m", "refresh-2h"],
    ],
)
def test_horizons_sort_by_their_length(horizons):
    assert sorted([*horizons[1::2], *horizons[::2]], key=horizon_order) == horizons


def test_a_time_that_has_no_local_date_stays_in_utc():
    assert local_time(253_402_300_799_000_000, "Asia/Tokyo", False) == "9999-12-31T23:59:59Z"
