"""Local times on the days when the clocks change.

Where they go back, an hour happens twice, and the order of the rows says which is meant. Where they go forward, an hour
never happens, and a row for it must be empty. Files that number a day's periods have more or fewer on those days.
"""

from dataclasses import replace

import numpy as np

from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.layout.columns import ColumnLayout
from hedgerow.history.read.layout.wording import words_in
from hedgerow.history.read.options import HistoryError, ReadOptions
from hedgerow.history.read.sources.cells import Cells, text
from hedgerow.history.read.values.spellings import DAY_US, HOUR_US
from hedgerow.history.read.values.steps import parse_span
from hedgerow.history.read.values.times import FROM_POLICY, Times
from hedgerow.history.read.values.zones import instants, second_pass, zone_going_back

_ENDING_WORDS = {"end", "ending", "ends", "he", "hourending", "bis", "fin"}


def add_periods(cells: Cells, layout: ColumnLayout, days: Times, options: ReadOptions, filled: Mask) -> Times:
    """The start of each row's period. Periods count from 1 at local midnight, in time that really passes."""
    if options.step is None or (len(layout.roles["target"]) > 1 and not days.dates):
        raise HistoryError(
            "--period-column needs a target that is a date, and the length of a period, such as --step 30m"
        )
    step = parse_span(options.step, "--step", timed=True).longest
    column = layout.column("period")
    period = cells.fetch(f"coalesce(try_cast({text(column)} AS DOUBLE), 0)")
    cells.refuse(~((period >= 1) & (period == np.floor(period))), column, "is no period: they count from 1")
    midnight = days.at(days.wall - days.wall % DAY_US)
    day_length = days.at(midnight.wall + DAY_US).values - midnight.values
    since = np.minimum((period - 1) * step, 2 * DAY_US).astype(np.int64)
    if (is_past := filled & (since >= day_length)).any():
        day = int(midnight.wall[is_past.argmax()])
        fits_a_long_day = (since[is_past] < DAY_US + HOUR_US).all()
        advice = _zone_advice(day, day + DAY_US) if fits_a_long_day else ""
        cells.refuse(is_past, column, f"is past the end of its day: check --step{advice}")
    return replace(days, values=midnight.values + since, wall=midnight.wall + since, dates=False, other=None)


def clock_advice(times: Times, row: int) -> str:
    """Advice on a row whose time is repeated, if the cause may be a change of the clocks that its zone lacks."""
    if not times.assumed.endswith(FROM_POLICY) or times.other is not None:
        return ""
    return _zone_advice(int(times.wall[row]) - 1, int(times.wall[row]))


def _zone_advice(start: int, end: int) -> str:
    zone = zone_going_back(start, end)
    return f". Some clocks go back then: if these did, name their zone, as in --set timezone={zone}" if zone else ""


def settle_clock_changes(
    cells: Cells, layout: ColumnLayout, times: dict[str, Times], series: list[Ints], filled: Mask
) -> None:
    """Choose the instant of each time in a repeated hour, and refuse a filled row in a skipped one.

    Rows belong to one series if they agree in all of `series`.
    """
    if "target" in layout.roles and "period" not in layout.roles and not times["target"].dates:
        is_named = any(words_in(cells.header[i]) & _ENDING_WORDS for i in layout.roles["target"])
        _allow_for_hour_ending(times["target"], is_named, series, filled)
    later = {role: one.other - one.values for role, one in times.items() if one.other is not None}
    for role in later.keys() - {"as_of"}:
        _refuse_skipped(cells, layout.roles[role], -later[role], times[role].dates, filled)
    twice = {role: change > 0 for role, change in later.items() if not times[role].dates}
    leads = None
    if twice and times.keys() >= {"target", "cutoff"}:
        plain = ~np.any([*twice.values(), times["cutoff"].empty], axis=0)
        leads = np.unique(_leads(times)[plain])
    for role, repeated in twice.items():
        one = times[role]
        others = [other.wall for other in times.values() if other is not one]
        second = repeated if role == "as_of" else second_pass(one.wall, repeated, series + others)
        if leads is not None:
            # Where each row has a cutoff of its own, order says nothing, but only one instant gives a usual lead.
            change = later[role] * (1 if role == "target" else -1)
            second |= repeated & ~np.isin(_leads(times), leads) & np.isin(_leads(times) + change, leads)
        one.values = one.values + later[role] * second
    if any(map(np.any, twice.values())):
        cells.notes.append("Where the clocks went back, the order of the rows says which of the two hours is meant.")


def _allow_for_hour_ending(times: Times, is_named: bool, series: list[Ints], filled: Mask) -> None:
    """Move the edges of a change of the clocks, where the file labels each interval by its end.

    Such a label is on the clock that ran during the interval. Where 02:00 becomes 03:00, the file has 02:00 and lacks
    03:00. Where 02:00 becomes 01:00, it has 02:00 twice, and not 01:00. Only those two labels differ from a plain
    clock's, and each change is judged by which of them the rows have. `is_named` says that the header hints at it.
    """
    if not times.timed or (times.other is None and not is_named):
        return
    other = times.values.copy() if times.other is None else times.other
    days = np.unique(times.wall[other != times.values] // DAY_US)
    rows = np.flatnonzero(is_named | np.isin(times.wall // DAY_US, [days, days + 1]))
    before, after = (each + 1 for each in instants(times.wall[rows] - 1, times.zones, times.zone_of[rows]))
    is_changed = other[rows] != times.values[rows]
    at_start = is_changed & (before == after)
    at_end = ~is_changed & (before != after)
    change_of = np.where(at_start, np.maximum(times.values, other)[rows], np.minimum(before, after))
    for change in np.unique(change_of[at_start | at_end]):
        is_end = at_end & (change_of == change)
        starts, ends = rows[at_start & (change_of == change)], rows[is_end]
        if (other[starts] < change).any() or (before[is_end] > change).any():  # The clocks go forward.
            has_neighbours = np.isin(times.wall[starts[:1]] + [[-HOUR_US], [2 * HOUR_US]], times.wall[rows]).all()
            if not filled[ends].any() and (is_named or has_neighbours):
                other[starts] = times.values[starts]
            continue
        repeats = len({tuple(key[row] for key in series) for row in ends}) < len(ends)
        if len(ends) >= len(starts) if is_named else repeats and len(ends) > len(starts):
            other[starts] = times.values[starts]
            times.values[ends], other[ends] = before[is_end], after[is_end]
    times.other = other if (other != times.values).any() else None


def _leads(times: dict[str, Times]) -> Ints:
    return times["target"].values - times["cutoff"].values


def _refuse_skipped(cells: Cells, columns: list[int], skipped: Ints, dates: bool, filled: Mask) -> None:
    """Refuse a filled row in a skipped hour. A date is not skipped just because its midnight is."""
    problem = (
        "never happens in its timezone, whose clocks skip it: check `timezone`, add a UTC offset, or empty the row"
    )
    if len(columns) > 1:
        problem += ". If the column counts the day's hours, use --period-column"
    cells.refuse(filled & (skipped >= (DAY_US if dates else 1)), columns[-1], problem)
