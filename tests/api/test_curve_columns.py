"""Curves from pandas, in a combiner and in a client: indexes that disagree, and the night when the clocks go back."""

from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hedgerow import Client, Combiner, RejectedError
from hedgerow.config import Config
from tests.driver import Driver

HOURS = pd.date_range("2026-01-06", periods=3, freq="h")
PARIS = HOURS.tz_localize("Europe/Paris")
VALUES = [1.0, 2.0, 3.0]
LONG_DAY = pd.date_range("2026-10-25", periods=25, freq="h", tz="Europe/Paris")


def combiner_in(timezone):
    combiner = Combiner("mean", timezone=timezone)

    def advise(targets, forecasts, **options):
        return [(each.target, each.value) for each in combiner.advise_curve(targets, forecasts, **options)]

    return SimpleNamespace(advise=advise, observe=combiner.observe_curve)


def client_in(timezone):
    """Its curves go straight to an engine, as they would through a worker."""
    client, driver = Client(config=Config()), Driver(rule="mean", timezone=timezone)
    client._sender = SimpleNamespace(send=lambda _, curve: driver.send(curve))

    def advise(targets, forecasts, **options):
        client.advise_curve("s", targets, forecasts, complete=True, **options)
        return [(each.target, each.value) for each in driver.published()]

    return SimpleNamespace(advise=advise, observe=lambda *columns: client.observe_curve("s", *columns))


either = pytest.mark.parametrize("desk_in", [combiner_in, client_in])


def series(index):
    return pd.Series(VALUES, index)


def in_utc(times):
    return list(times.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ"))


@either
@pytest.mark.parametrize(
    ("targets", "index"),
    [
        (HOURS, HOURS[::-1]),
        (HOURS, HOURS.shift(1)),
        (HOURS, HOURS.shift(1).astype(str)),
        (HOURS, HOURS.shift(1).to_period()),
        (HOURS, pd.MultiIndex.from_product([["fr"], HOURS.shift(1)])),
        (HOURS.to_series(), HOURS.shift(1)),
        (pd.Series(HOURS).iloc[::-1], range(3)),
        (PARIS, HOURS.tz_localize("UTC")),
        (["2026-01-06", "2026-01-07", "2026-01-08"], pd.date_range("2026-01-05", periods=3).date),
        ([1, 2, 3], [3, 2, 1]),
    ],
)
def test_a_series_whose_index_disagrees_with_the_targets_is_refused(desk_in, targets, index):
    desk = desk_in("UTC")
    with pytest.raises(RejectedError, match="index of the forecasts of 'a' disagrees with `targets`"):
        desk.advise(targets, {"a": series(index)})
    with pytest.raises(RejectedError, match="index of `horizons` disagrees"):
        desk.advise(targets, {"a": VALUES}, horizons=series(index))
    with pytest.raises(RejectedError, match="index of `values` disagrees"):
        desk.observe(targets, series(index))


@either
@pytest.mark.parametrize(("one", "other"), [(HOURS, HOURS.shift(1)), ([0, 1, 2], [2, 0, 1])])
def test_two_series_whose_indexes_disagree_are_refused(desk_in, one, other):
    with pytest.raises(RejectedError, match="'b' disagrees with the forecasts of 'a'"):
        desk_in("UTC").advise([7, 8, 9], {"a": series(one), "b": series(other)})


@either
@pytest.mark.parametrize(
    ("targets", "index"),
    [
        (HOURS, HOURS),
        (HOURS, HOURS.astype(str)),
        (HOURS, [40, 7, 19]),
        (HOURS, [HOURS[0]] * 3),
        (HOURS, pd.MultiIndex.from_arrays([HOURS, HOURS.shift(-24)])),
        (pd.Series(HOURS, HOURS.shift(-24)), HOURS.shift(-24)),
        (PARIS, PARIS.tz_convert("Asia/Tokyo")),
        (PARIS, HOURS),
        (PARIS, PARIS.tz_convert(None)),
        ([2, 1, 0], range(3)),
        ([1, 2, 3], HOURS),
    ],
)
def test_a_series_whose_index_agrees_or_claims_nothing_is_paired_by_position(desk_in, targets, index):
    assert desk_in("UTC").advise(targets, {"a": series(index)}) == desk_in("UTC").advise(targets, {"a": VALUES})


@either
@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    night=st.sampled_from(
        [("Europe/Paris", "2026-10-24"), ("America/New_York", "2026-10-31"), ("America/Santiago", "2026-04-04")]
    ),
    step=st.sampled_from(["1h", "30min"]),
    order=st.sampled_from(["oldest first", "newest first", "sorted"]),
    counted=st.booleans(),
)
def test_local_times_mean_what_they_do_with_their_offsets(desk_in, night, step, order, counted):
    timezone, day = night
    times = pd.date_range(f"{day} 22:00", periods=14, freq=step, tz=timezone)
    if order == "newest first":
        times = times[::-1]
    elif order == "sorted":
        times = times[times.tz_localize(None).argsort(kind="stable")]
    assert times.tz_localize(None).has_duplicates
    horizons = range(14) if counted else None
    found = desk_in(timezone).advise(times.tz_localize(None), {"a": range(14)}, horizons=horizons)
    assert found == list(zip(in_utc(times), range(14), strict=True))


@either
def test_each_horizon_has_its_own_run_through_the_night(desk_in):
    times = LONG_DAY[:5].repeat(2)
    found = desk_in("Europe/Paris").advise(times.tz_localize(None), {"a": range(10)}, horizons=["day", "hour"] * 5)
    assert [target for target, _ in found] == in_utc(times)


def test_the_long_day_scores_25_rounds_as_it_does_in_a_frame():
    frame = pd.DataFrame({"target": LONG_DAY.tz_localize(None), "a": range(25), "outcome": range(1, 26)})
    by_frame, by_curve = Combiner("mean", timezone="Europe/Paris"), Combiner("mean", timezone="Europe/Paris")
    by_frame.update(frame)
    by_curve.advise_curve(frame["target"], frame[["a"]])
    by_curve.observe_curve(frame["target"], frame["outcome"])
    assert (by_curve.report().rounds, by_curve.report().loss) == (25, by_frame.report().loss)


@either
@pytest.mark.parametrize("horizons", [None, range(25)])
def test_a_repeated_hour_in_a_zone_that_has_none_is_refused(desk_in, horizons):
    with pytest.raises(RejectedError, match=r"02:00:00 twice.*UTC.*`timezone`"):
        desk_in("UTC").advise(LONG_DAY.tz_localize(None), {"a": range(25)}, horizons=horizons)
    with pytest.raises(RejectedError, match="02:00:00 twice"):
        desk_in("UTC").observe(LONG_DAY.tz_localize(None), range(25))


@either
def test_a_curve_that_may_start_in_either_pass_is_refused(desk_in):
    with pytest.raises(RejectedError, match="happens twice"):
        desk_in("Europe/Paris").advise(LONG_DAY[3:6].tz_localize(None), {"a": VALUES})
