"""Periods: their calendars, their outcomes, and what a configuration may say."""

from statistics import fmean

import pandas as pd
import pytest

from hedgerow import Combiner
from hedgerow.errors import ConfigError
from tests.driver import Driver


def periodic(over="1d", step="1h", by="mean", **keys):
    period = {"streams": "s*", "name": "p", "over": over, "step": step, "by": by}
    return Driver({"rule": "auto", **keys}, derived={"periods": [period]})


def steps(start, end, step="1h", zone="UTC"):
    return [each.isoformat() for each in pd.date_range(start, end, freq=step, tz=zone, inclusive="left")]


def advise(driver, targets, values, stamp=1):
    driver.send({"stream": "s", "targets": targets, "forecasts": {"x": values}, "complete": True}, stamp)
    return [each for each in driver.finish().published() if each.stream != "s"]


def observe(driver, targets, values):
    driver.stamp += 10
    driver.send({"stream": "s", "targets": targets, "values": values}, driver.stamp)
    return driver.finish().look_up_stored().explain("2026-01-05", stream="s/p").outcome


@pytest.mark.parametrize(
    ("over", "step", "zone", "start", "end", "count"),
    [
        ("1d", "1h", "Europe/Paris", "2026-03-29", "2026-03-30", 23),
        ("1d", "1h", "Europe/Paris", "2026-10-25", "2026-10-26", 25),
        ("1d", "30m", "Australia/Lord_Howe", "2026-04-05", "2026-04-06", 49),
        ("1d", "1h", "America/Havana", "2026-03-08 01:00", "2026-03-09", 23),  # It skips midnight.
        ("1h", "15m", "Asia/Kolkata", "2026-01-05 10:00", "2026-01-05 11:00", 4),
        ("1w", "1h", "America/New_York", "2026-03-02", "2026-03-09", 167),
        ("1mo", "1d", "Europe/Paris", "2026-03-01", "2026-04-01", 31),
        ("1mo", "1d", "UTC", "2028-02-01", "2028-03-01", 29),
    ],
)
def test_a_period_has_the_steps_of_the_local_calendar(over, step, zone, start, end, count):
    driver = periodic(over, step, "sum", timezone=zone)
    targets = steps(start, end, step.replace("m", "min").replace("d", "D"), zone)
    assert advise(driver, targets[:-1], [1.0] * (count - 1)) == []
    assert driver.status("s/p").missing_parts() == ["s"]
    [period] = advise(driver, targets[-1:], [1.0])
    assert (period.stream, pd.Timestamp(period.target), period.value) == ("s/p", pd.Timestamp(targets[0]), count)
    assert len(driver.look_up_stored().explain(period.target, stream="s/p").parts) == count
    assert driver.streams() == ["s", "s/p"]


def test_a_policy_that_names_one_stream_gives_its_periods_their_days():
    driver = periodic(streams="s", timezone="Asia/Tokyo")
    [day] = advise(driver, steps("2026-01-05", "2026-01-06", zone="Asia/Tokyo"), [1.0] * 24)
    assert day.target == "2026-01-04T15:00:00Z"


def test_a_revision_of_a_later_hour_reaches_a_day_that_has_begun():
    driver, hours = periodic(), steps("2026-01-05", "2026-01-06")
    advise(driver, hours, [1.0] * 24)
    noon = int(1000 * pd.Timestamp(hours[12]).timestamp())
    assert [each.value for each in advise(driver, hours[18:], [5.0] * 6, noon)] == [2]


@pytest.mark.parametrize(("by", "expected"), [("mean", fmean(range(18))), ("max", 17), ("sum", None)])
def test_three_quarters_of_the_readings_do_once_the_period_is_over(by, expected):
    driver, hours = periodic(by=by), steps("2026-01-05", "2026-01-07")
    advise(driver, hours, [1.0] * 48)
    assert observe(driver, hours[:18], list(range(18))) is None
    assert observe(driver.restart(), hours[24:25], [0]) == expected
    assert observe(driver, hours[18:24], [30] * 6) == {"mean": 333 / 24, "max": 30, "sum": 333}[by]


def test_fewer_readings_do_not():
    driver, hours = periodic(), steps("2026-01-05", "2026-01-07")
    advise(driver, hours, [1.0] * 48)
    assert observe(driver, hours[7:], [2] * 41) is None
    assert observe(driver, hours[:1], [20]) == 3


def test_a_mean_is_exact_and_a_maximum_is_corrected():
    def last_gap(by):
        period = {"streams": "s", "name": "p", "over": "1d", "step": "12h", "by": by}
        driver = Driver({"streams": "s", "rule": "mean"}, derived={"periods": [period]})  # The hours stay at 10.
        for day in pd.date_range("2026-01-05", periods=60):
            targets = steps(day, day + pd.Timedelta(days=1), "12h")
            [last] = advise(driver, targets, [10.0, 10.0], driver.stamp + 1)
            observe(driver, targets, [15, 5] if day.day % 2 else [5, 15])
        return last.value - 10

    assert last_gap("mean") == 0
    assert last_gap("max") > 2


@pytest.mark.parametrize("target", ["2026-01-05T00:30:00Z", 7])
def test_a_target_that_is_no_step_is_counted(target):
    driver = periodic()
    assert advise(driver, [target], [1.0]) == []
    assert driver.tally.troubles == {("unfit_part", "s/p"): 1}


def total(stream, *parts):
    return f"[[total]]\nstream = {stream!r}\nparts = {list(parts)!r}\n"


def period(over="1d", step="1h"):
    return f"[[period]]\nname = 'daily'\nover = {over!r}\nstep = {step!r}\n"


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        pytest.param(total("t", "t"), "circle", id="itself"),
        pytest.param(total("t", "u") + total("u", "a", "t"), "circle", id="two"),
        pytest.param(total("t", "t/daily") + period(), "circle", id="through a period"),
        pytest.param(total("t", "a") + total("t", "b"), "derived twice", id="twice"),
        pytest.param(total("t", "a", "a"), "'a' twice", id="part twice"),
        pytest.param(total("t", *map(str, range(10_001))), "the most is 10,000", id="parts"),
        pytest.param(period("1mo", "1m"), "the most is 10,000", id="steps"),
        pytest.param(period(step="7h"), "does not divide a day", id="step"),
        pytest.param(period("1h", "2h"), "does not divide an hour", id="long step"),
        pytest.param(period("2d"), '"1mo"', id="over"),
        pytest.param(total("t", "a") + "[[policy]]\nstreams = 'a'\nloss = 'log'", "takes classes", id="classes"),
        pytest.param(period() + "[[policy]]\nloss = 'pinball'\nquantiles = [0.5]", "takes quantiles", id="quantiles"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(tmp_path, text, reason):
    (path := tmp_path / "hedgerow.toml").write_text(text)
    with pytest.raises(ConfigError, match=reason):
        Combiner(config=path)
