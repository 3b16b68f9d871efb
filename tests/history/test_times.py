"""The spellings of a time, changes of the clocks, and the steps between times."""

import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hedgerow import HistoryError

PARIS = ZoneInfo("Europe/Paris")
quick = settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def spell(times):
    return [text.replace("T", " ") for text in np.datetime_as_string(times.astype("datetime64[us]"), "m").tolist()]


def in_file_order(history, values):
    return values[history.rounds.row.argsort()]


def targets(history):
    return spell(in_file_order(history, history.rounds.target))


def horizons(history):
    return [history.learners[learner][1] for learner in in_file_order(history, history.rounds.learner)]


def column(*cells):
    """Each cell is the target of a stream of its own."""
    return "stream,target,outcome,a\n" + "".join(f'{i},"{cell}",1,1\n' for i, cell in enumerate(cells))


SPELLINGS = {
    "2026-02-13 14:00": [
        "13.02.2026 14:00 - 13.02.2026 15:00",
        "13/02/2026 14:00:00 - 13/02/2026 14:15:00",
        "13/02/2026 15:00:00 (CET) - 13/02/2026 15:15:00 (CET)",
        "13.02.2026 14:00-13.02.2026 15:00",
        "13.02.2026 14:00-15:00",
        "2026-02-13 14:00 \u2013 15:00",
        "2026-02-13 14:00:00-15:00:00",
        "2026-02-13 15:00-16:00 CET",
        "2026-02-13 14:00 to 15:00",
        "2026-02-13T14:00Z/2026-02-13T15:00Z",
        "2026-02-13T09:00-05:00/2026-02-13T10:00-05:00",
        "2026-02-13T14:00Z/PT1H",
        "[2026-02-13 14:00:00, 2026-02-13 15:00:00)",
        "Feb 13, 2026 2:00 PM - 3:00 PM",
        "13 Feb 2026 6 a.m. PST",
        "13 Feb 2026 9am EST",
        "13 Feb 2026 9:00 AM ET",
        "2026-02-13 23:00 JST",
        "2026-02-13 15:00 GMT+1",
        "2026-02-13 15:00:00 +0100 CET",
        "2026-02-13T15:00+01:00[Europe/Paris]",
        "13/02/2026 14h00",
        "2026-02-13 - 14:00",
        "20260213 1400",
        "13.02.2026 15:00-16:00 (CET/CEST)",
        "2026-02-13 09:00 EST/EDT",
        "2026-02-13 23:00:00 Asia/Tokyo",
        "2026-02-13 09:00 [America/New_York]",
    ],
    "2025-07-01 00:00": [
        *("2025Q3", "2025-Q3", "2025 q3", "Q3 2025", "Q3-25", "3Q25", "2025:Q3", "2025-T3", "2025H2", "2025M07"),
        *("2025-07-01/2025-09-30", "1 Jul 2025 - 30 Sep 2025", "Jul 1, 2025 to Sep 30, 2025", "2025-07-01/P3M"),
    ],
    "2026-02-09 00:00": ["2026-W07", "2026W07", "2026-W7", "2026w7", "W07 2026", "Week 7, 2026", "KW 07/2026"],
    "2024-12-30 00:00": ["2025-W01", "2025-W01-1"],
}


@pytest.mark.parametrize("time", SPELLINGS)
def test_every_spelling_gives_the_time(read, time):
    found = targets(read(column(*SPELLINGS[time])))
    assert dict(zip(SPELLINGS[time], found, strict=True)) == dict.fromkeys(SPELLINGS[time], time)


@pytest.mark.parametrize(
    ("clocks", "hours"),
    [
        (["08:00-09:00", "09:00-10:00"], ["08:00", "09:00"]),
        (["23:00-00:00"], ["23:00"]),
        (["00:00-00:15"], ["00:00"]),
        (["08:00-20:00", "20:00-24:00"], ["08:00", "20:00"]),
        (["00:00-08:00", "08:00-12:00"], ["00:00", "08:00"]),
        (["01:00-02:00", "02:00-02:00", "02:00-03:00"], ["01:00", "02:00", "02:00"]),
        (["00:00-04:00", "01:00-04:00", "01:00-05:00"], ["04:00", "05:00", "06:00"]),
        (["0800-0900", "0900-1000"], ["08:00", "09:00"]),
        (["03:00-05:00", "04:00-05:00"], ["08:00", "09:00"]),
        (["00:00-05:00"], ["05:00"]),
        (["08:00:00-09:00"], ["17:00"]),
        (["14:00-00:00", "23:00-00:00"], ["14:00", "23:00"]),
    ],
)
def test_a_column_shows_whether_a_dash_starts_an_offset(read, clocks, hours):
    history = read(column(*(f"2026-02-13 {clock}" for clock in clocks)))
    assert targets(history) == [f"2026-02-13 {hour}" for hour in hours]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("2026-02-13 08:00-09:00", "could be a range"),
        ("2026-02-13 08:00 CST", "timezone"),
        ("2026-02-13 1:00 - 2:00 PM", "not a time"),
        ("2026-02-13 24:30", "not a time"),
        ("2026Q5", "not a time"),
        ("2025-W53", "not a time"),
        ("46066.25", "--step"),
    ],
)
def test_a_doubtful_time_is_refused(read, cell, words):
    with pytest.raises(HistoryError, match=f"line 2.*{words}"):
        read(column(cell))


@pytest.mark.parametrize(
    ("zone", "timezone", "clock"),
    [
        ("CST", "America/Chicago", "18:00"),
        ("CST", "Asia/Shanghai", "04:00"),
        ("IST", "Asia/Kolkata", "06:30"),
        ("IST", "Europe/Dublin", "11:00"),
        ("PST", "Asia/Manila", "04:00"),
        ("PST", "Europe/Paris", "20:00"),
    ],
)
def test_the_timezone_says_what_an_abbreviation_means(read, zone, timezone, clock):
    assert targets(read(column(f"2026-07-13 12:00 {zone}"), timezone)) == [f"2026-07-13 {clock}"]


@pytest.mark.parametrize(
    ("name", "clock"),
    [
        *((name, "12:00") for name in ("Time (UTC)", "HourUTC", "utc_timestamp", "datetimeutc", "UTCTime", "GMT")),
        *((name, "10:00") for name in ("MTU (CET/CEST)", "Time UTC+2", "time [GMT+02:00]", "Time (Europe/Paris)")),
        *(
            (name, "11:00")
            for name in ("Time", "Dutch outcome time", "Time GMT/BST", "Time (UTC+0/UTC+1)", "Date/Time")
        ),
    ],
)
def test_a_header_may_name_the_zone(read, name, clock):
    history = read(f"{name},outcome,a\n13.07.2026 12:00,1,1", "Europe/London", columns={"target": [name]})
    assert targets(history) == [f"2026-07-13 {clock}"]


@pytest.mark.parametrize(
    ("name", "cell", "zones"),
    [("HourUTC", "08:00", ["UTC"]), ("Hour", "08:00", ["Europe/Paris"]), ("Hour", "08:00Z", [])],
)
def test_the_summary_names_the_zone_that_was_assumed(read, name, cell, zones):
    notes = read(f"{name},outcome,a\n2026-07-13 {cell},1,1", "Europe/Paris", columns={"target": [name]}).notes
    assert re.findall(r"taken to be in ([\w/]+)", " ".join(notes)) == zones


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("20260213", "2026-02-13 00:00"),
        ("2026021306.0", "2026-02-13 06:00"),
        ("202602131430", "2026-02-13 14:30"),
        ("20260213143000", "2026-02-13 14:30"),
        ("202602", "2026-02-01 00:00"),
        ("46066", "2026-02-13 00:00"),
        ("46066.0416666667", "2026-02-13 01:00"),
        ("46066,25", "2026-02-13 06:00"),
    ],
)
@pytest.mark.parametrize("option", ["delay", "step", "lag"])
def test_a_duration_says_that_numbers_are_times(read, cell, time, option):
    assert targets(read(column(cell), **{option: "1d"})) == [time]


@pytest.mark.parametrize("pattern", ["%Y-%m-%dT%H:%M:%SZ", "%d.%m.%Y %H:%M - 31.12.2026 00:00", "%m/%d/%Y %I:%M %p"])
def test_a_long_column_is_read_like_a_short_one(read, pattern):
    times = pd.date_range("2026-01-01", periods=2000, freq="h")
    cells = ["2025-12-31", *times.strftime(pattern)]
    assert targets(read(column(*cells))) == ["2025-12-31 00:00", *spell(times.to_numpy())]


def test_with_no_duration_numbers_stay_integers(read):
    assert read(column("20260213"), delay=1).rounds.target.tolist() == [20260213]


@pytest.mark.parametrize(
    "clocks",
    [
        ["01:00", "14:00:00", "24:00:00"],
        ["1", "14", "24"],
        ["100", "1400", "2400"],
        ["1 AM", "2:00 PM", "24h"],
        ["01:00-02:00", "14:00 - 15:00", "24:00"],
        ["1899-12-30 01:00:00", "14h00", "24:00"],
    ],
)
def test_a_date_and_a_time_may_have_a_column_each(read, clocks):
    content = "Date,Time,outcome,a\n" + "".join(f"13-02-2026,{clock},1,1\n" for clock in clocks)
    history = read(content, columns={"target": ["Date", "Time"]})
    assert targets(history) == ["2026-02-13 01:00", "2026-02-13 14:00", "2026-02-14 00:00"]


@pytest.mark.parametrize(
    ("day", "periods", "start"),
    [("29-MAR-2026", 46, "2026-03-29 00:00"), ("2026-10-25T00:00:00", 50, "2026-10-24 23:00")],
)
def test_a_day_has_as_many_periods_as_fit(read, day, periods, start):
    options = {"columns": {"target": ["day"], "period": ["period"]}, "step": "30m", "timezone": "Europe/London"}
    content = "day,period,outcome,a\n" + "".join(f"{day},{period + 1},1,1\n" for period in range(periods))
    assert targets(read(content, **options)) == spell(pd.date_range(start, periods=periods, freq="30min").to_numpy())
    with pytest.raises(HistoryError, match=f"line {periods + 2}.*past the end of its day"):
        read(f"{content}{day},{periods + 1},1,1", **options)


def local(moment):
    return moment.astimezone(PARIS).strftime("%d.%m.%Y %H:%M")


@quick
@given(
    change=st.sampled_from([datetime(2026, 10, 25, 1, tzinfo=UTC), datetime(2026, 3, 29, 1, tzinfo=UTC)]),
    minutes=st.sampled_from([15, 60]),
    leads=st.sampled_from([[None], [1], [24], [1, 2, 3]]),
    newest_first=st.booleans(),
    by_stream=st.booleans(),
)
def test_local_times_give_the_instants_that_they_were_written_from(
    read, change, minutes, leads, newest_first, by_stream
):
    step = timedelta(minutes=minutes)
    rows = [
        (stream, expert, change + (k + (lead or 0)) * step, lead and change + k * step)
        for k in range(-30, 12)
        for lead in leads
        for stream in "xy"
        for expert in "ab"
    ]
    rows = sorted(rows, key=lambda row: row[:2]) if by_stream else rows
    rows = rows[::-1] if newest_first else rows

    def history(write):
        lines = (f"{s},{e},{write(t)},{write(c) if c else ''},{t.timestamp()},{t.timestamp()}" for s, e, t, c in rows)
        return read("\n".join(["stream,expert,target,cutoff,outcome,value", *lines]), "Europe/Paris")

    found = history(local)
    expected = history(datetime.isoformat)
    assert found.learners == expected.learners
    assert found.rounds.target.tolist() == expected.rounds.target.tolist()
    assert found.advice.time.tolist() == expected.advice.time.tolist()
    assert found.advice.forecast.tolist() == expected.advice.forecast.tolist()


def test_a_gap_in_the_repeated_hour_moves_no_other_row(read):
    clocks = ["02:00", "02:45", "02:00", "02:15", "02:45", "03:00"]
    history = read("target,outcome,a\n" + "".join(f"2026-10-25 {clock},1,1\n" for clock in clocks), "Europe/Paris")
    assert [time[11:] for time in targets(history)] == ["00:00", "00:45", "01:00", "01:15", "01:45", "02:00"]


def test_a_repeated_hour_with_no_timezone_asks_for_one(read):
    with pytest.raises(HistoryError, match=r"line 3.*timezone"):
        read("target,outcome,a\n2026-10-25 02:00,1,1\n2026-10-25 02:00,2,2")


def cross_validation(frequency, zone=None):
    times = pd.date_range("2025-10-22", periods=12, freq=frequency, tz=zone)
    rows = [(times[cutoff + h], times[cutoff], h) for cutoff in range(6) for h in (1, 2, 3)]
    return times, pd.DataFrame(rows, columns=["ds", "cutoff", "model"]).assign(unique_id="x", y=1.0)


FREQUENCIES = [("h", None), ("D", None), ("D", PARIS), ("W", PARIS), ("28D", None), ("MS", None), ("ME", None)]


@pytest.mark.parametrize(("frequency", "zone"), [*FREQUENCIES, ("MS", PARIS), ("QE", None), ("YS", None)])
def test_an_inferred_horizon_counts_steps_whatever_rows_are_missing(read, frequency, zone):
    frame = cross_validation(frequency, zone)[1].drop([0, 4, 6, 7])
    assert horizons(read(frame)) == frame.model.astype(str).tolist()


def test_a_cutoff_between_targets_starts_at_horizon_one(read):
    frame = cross_validation("D")[1]
    frame["cutoff"] += timedelta(hours=23)
    assert horizons(read(frame)) == frame.model.astype(str).tolist()


def test_each_stream_has_its_own_step(read):
    frame = pd.concat([cross_validation(frequency)[1].assign(unique_id=frequency) for frequency in ("h", "D", "MS")])
    assert horizons(read(frame)) == frame.model.astype(str).tolist()


@pytest.mark.parametrize("frequency", ["h", "ME"])
@pytest.mark.parametrize("with_horizons", [False, True])
def test_forecasts_of_the_future_go_to_the_learners_of_their_horizons(read, frequency, with_horizons):
    times, past = cross_validation(frequency)
    past = past.assign(horizon=past.model) if with_horizons else past
    future = pd.DataFrame({"ds": times[9:], "model": [1, 2, 3]})
    frame = pd.concat([past, future.assign(unique_id="x"), future.assign(unique_id="new")])
    assert horizons(read(frame)) == frame.model.astype(str).tolist()


@pytest.mark.parametrize(
    ("target", "options", "cutoff"),
    [
        ("2026-03-30 12:00", {"step": "30m"}, "2026-03-30 11:00"),
        ("2026-03-30 12:00", {"step": "1h", "delay": "15m", "lag": "1d"}, "2026-03-29 09:45"),
        ("2026-03-30 12:00", {"delay": "2h"}, "2026-03-30 10:00"),
        ("2026-03-30", {"step": "1d", "timezone": "Europe/Paris"}, "2026-03-27 23:00"),
        ("2026-03", {"step": "1mo"}, "2026-01-01 00:00"),
        ("2026-02-28", {"step": "1mo"}, "2025-12-31 00:00"),
        ("2026Q1", {"step": "3mo", "lag": "1w"}, "2025-06-24 00:00"),
    ],
)
def test_a_horizon_of_two_gives_the_cutoff(read, target, options, cutoff):
    assert spell(read(f"target,horizon,outcome,a\n{target},2,1,1", **options).advice.time) == [cutoff]


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("start", [999_990_000, 1_770_969_600, 1_801_011_600, 1_901_012_400])
def test_unix_times_are_in_utc_whatever_their_unit(read, start, scale):
    seconds = start + 3600 * np.arange(8)
    history = read(column(*(int(second) * scale for second in seconds)), "Europe/Paris", delay="24h")
    assert targets(history) == spell(seconds * 10**6)


def test_unix_times_in_two_units_are_refused(read):
    with pytest.raises(HistoryError, match=r"line 4.*one unit"):
        read(column(1770969600, 1770973200, 1770976800000), delay="1h")


@pytest.mark.parametrize(
    ("names", "cells", "time"),
    [
        ("year,month,day", "2026,2,3", "2026-02-03 00:00"),
        ("c1,c2,c3,c4", "2026.0,Feb,03,24", "2026-02-04 00:00"),
        ("YY,MM,DD,hh", "26,02,03,14:30", "2026-02-03 14:30"),
        ("Jahr,Monat", "2026,2", "2026-02-01 00:00"),
        ("year,period", "2026,M02", "2026-02-01 00:00"),
        ("year,quarter", "2026,Q2", "2026-04-01 00:00"),
        ("year,iso_week", "2026,7", "2026-02-09 00:00"),
        ("year,doy,hour", "2026,134,6", "2026-05-14 06:00"),
        ("month,day,hour", "202602,3,6", "2026-02-03 06:00"),
        ("date,hour,minute", "2026-02-03,6,5", "2026-02-03 06:05"),
        ("date,hour", "2026-02-03,HE07", "2026-02-03 07:00"),
    ],
)
def test_a_time_may_be_spread_over_columns(read, names, cells, time):
    assert targets(read(f"{names},outcome,a\n{cells},1,1", columns={"target": names.split(",")})) == [time]


@pytest.mark.parametrize(
    ("names", "cells", "words"),
    [
        ("year,n", "2026,2", "what it counts"),
        ("year,month,day", "2026,2,30", "line 2.*no date"),
        ("year,month,day", "2026,2,", "line 2.*no date"),
        ("day,month,year", "3,2,2026", "from the year down"),
        ("year,month,hour", "2026,2,3", "from the year down"),
        ("year,week,weekday", "2026,2,3", "from the year down"),
        ("date,hour,interval", "2026-02-03,6,4", "from the year down"),
    ],
)
def test_parts_that_make_no_time_are_refused(read, names, cells, words):
    with pytest.raises(HistoryError, match=words):
        read(f"{names},outcome,a\n{cells},1,1", columns={"target": names.split(",")})


def test_periods_may_follow_a_date_in_parts(read):
    columns = {"target": ["y", "m", "d"], "period": ["n"]}
    history = read("y,m,d,n,outcome,a\n2026,10,25,25,1,1", "Europe/Paris", columns=columns, step="1h")
    assert targets(history) == ["2026-10-25 22:00"]


@pytest.mark.parametrize("name", ["Hour Ending", "Time"])
@pytest.mark.parametrize("on_the_starts_clock", [False, True])
@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize(
    ("zone", "change"),
    [
        ("America/Chicago", "2026-03-08 08:00Z"),
        ("America/Chicago", "2026-11-01 07:00Z"),
        ("Europe/Paris", "2026-03-29 01:00Z"),
        ("Europe/Paris", "2026-10-25 01:00Z"),
    ],
)
def test_an_interval_may_be_labelled_by_its_end(read, zone, change, minutes, on_the_starts_clock, name):
    step = pd.Timedelta(minutes=minutes)
    ends = pd.Timestamp(change) + step * pd.Index(range(-12, 12))
    shift = step * int(on_the_starts_clock)
    labels = (ends - shift).tz_convert(zone).tz_localize(None) + shift
    content = f"{name},outcome,a\n" + "".join(f"{label},{i},1\n" for i, label in enumerate(labels))
    assert targets(read(content, zone, columns={"target": [name]})) == list(ends.strftime("%Y-%m-%d %H:%M"))


@pytest.mark.parametrize("again", ["2", "02X", "02:00 DST", "2*"])
def test_the_repeated_hour_may_be_marked(read, again):
    content = "Date,Hour,outcome,a\n" + "".join(f"2026-11-01,{hour},1,1\n" for hour in (1, 2, again, 3))
    history = read(content, "America/Chicago", columns={"target": ["Date", "Hour"]})
    assert targets(history) == [f"2026-11-01 0{hour}:00" for hour in (6, 7, 8, 9)]


@pytest.mark.parametrize("target", ["1", "2026-10-25", "2026-07-05 02:00", "2026-10-25 14:00", "2026-10-25 02:00Z"])
def test_no_message_blames_the_clocks_where_they_are_not_the_cause(read, target):
    with pytest.raises(HistoryError, match="disagrees") as raised:
        read(f"target,outcome,a\n{target},1,1\n{target},1,2")
    assert not re.search("clock|zone", str(raised.value))


@pytest.mark.parametrize(
    ("names", "row"),
    [("day,hour", "{day},{hour}"), ("day,hour", ",{hour}"), ("time", "{day} {hour}:00"), ("time", "{hour}:00")],
)
@pytest.mark.parametrize("heading", ["2026-02-{}", '"Friday, February {}, 2026",,', "{} Feb 2026,"])
def test_each_day_may_have_a_heading(read, names, row, heading):
    content = f"{names},outcome,a\n"
    for day in (13, 14):
        rows = [row.format(day=f"2026-02-{day}", hour=hour) + ",1,1" for hour in (1, 2)]
        content += "\n".join([heading.format(day), *rows, f"{names},outcome,a\n"])
    history = read(content, columns={"target": names.split(",")})
    assert targets(history) == [f"2026-02-{day} 0{hour}:00" for day in (13, 14) for hour in (1, 2)]
