"""Local times: the periods of a day, and the hours that a change of the clocks repeats or skips."""

import numpy as np

from hedgerow.history.read.arrays import Ints, Mask
from hedgerow.history.read.layout.columns import ColumnLayout
from hedgerow.history.read.options import HistoryError, ReadOptions
from hedgerow.history.read.sources.cells import Cells, text
from hedgerow.history.read.values.spellings import DAY_US
from hedgerow.history.read.values.steps import parse_span
from hedgerow.history.read.values.times import Times
from hedgerow.history.read.values.zones import second_pass


def add_periods(cells: Cells, layout: ColumnLayout, days: Times, options: ReadOptions, filled: Mask) -> Times:
    """Periods count from 1 at local midnight, in time that passes, so a day may have more or fewer than usual."""
    if options.step is None or len(layout.roles["target"]) > 1:
        raise HistoryError("--period-column needs one --target-column, and the length of a period, such as --step 30m")
    step = parse_span(options.step, "--step", timed=True).longest
    column = layout.column("period")
    period = cells.fetch(f"coalesce(try_cast({text(column)} AS DOUBLE), 0)")
    cells.refuse(~((period >= 1) & (period == np.floor(period))), column, "is no period: they count from 1")
    midnight = days.at(days.wall - days.wall % DAY_US)
    day_length = days.at(midnight.wall + DAY_US).values - midnight.values
    since = np.minimum((period - 1) * step, 2 * DAY_US).astype(np.int64)
    problem = "is past the end of its day: check --step, or name the zone, as in --set timezone=Europe/London"
    cells.refuse(filled & (since >= day_length), column, problem)
    return Times(midnight.values + since, midnight.wall + since, zones=days.zones, zone_of=days.zone_of)


def settle_clock_changes(
    cells: Cells, layout: ColumnLayout, times: dict[str, Times], series: list[Ints], filled: Mask
) -> None:
    """Choose between the two instants of a repeated hour. Rows belong to one series if they agree in `series`."""
    later = {role: one.other - one.values for role, one in times.items() if one.other is not None}
    for role in later.keys() - {"as_of"}:
        _refuse_skipped(cells, layout.roles[role][-1], -later[role], times[role].dates, filled)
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


def _leads(times: dict[str, Times]) -> Ints:
    return times["target"].values - times["cutoff"].values


def _refuse_skipped(cells: Cells, column: int, skipped: Ints, dates: bool, filled: Mask) -> None:
    """Publishers leave an empty row for a skipped hour. A day whose midnight is skipped still has a first instant."""
    problem = (
        "never happens in its timezone, whose clocks skip it: check `timezone`, add a UTC offset, or empty the row"
    )
    cells.refuse(filled & (skipped >= (DAY_US if dates else 1)), column, problem)
