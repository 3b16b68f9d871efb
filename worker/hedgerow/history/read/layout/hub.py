"""The tables of a hubverse hub: which rows are used, what names a stream, and how long a step is.

A hub's table mixes several targets and types of output. Its forecasts are made on a reference date, for some steps
ahead of it. `sources.hubs` finds the tables and reads the hub's configuration.
"""

import re

import numpy as np

from hedgerow.history.read.layout.columns import ColumnLayout
from hedgerow.history.read.layout.wording import fold, normalise
from hedgerow.history.read.options import HistoryError, ReadOptions, count, listed
from hedgerow.history.read.sources.cells import Cells, literal, text
from hedgerow.history.read.sources.hubs import hub_around
from hedgerow.history.read.values.names import Names
from hedgerow.history.read.values.spellings import DAY_US
from hedgerow.history.read.values.steps import TimeSpan, earlier, horizon_leads, infer_step, parse_span
from hedgerow.history.read.values.times import Times

OUTPUT_TYPES = ("quantile", "mean", "median")  # The first that a hub has is used.
OTHER_TYPES = ("cdf", "pmf", "sample")

_WEEK = TimeSpan(7 * DAY_US)
_UNITS = {"week": _WEEK, "day": TimeSpan(DAY_US), "month": TimeSpan(months=1)}
_UNITS_IN_NAMES = {r"\b(wk|week)": "week", r"\b(day|daily)": "day", r"\bmonth": "month"}


def select_forecasts(cells: Cells, layout: ColumnLayout, options: ReadOptions) -> dict[str, str]:
    """Keep one type of output, and complete the layout. Returns the cells that all rows share, by column name."""
    if "expert" not in layout.roles:
        raise HistoryError("there is no column 'model_id' to say whose forecasts these are: use --expert-column")
    dated = layout.column("target" if "target" in layout.roles else "horizon")
    if skipped := cells.skip(f"{cells.is_missing(dated)} AND NOT {cells.is_missing(layout.column('output_type'))}"):
        cells.notes.append(f"Left out: {count(skipped, 'row')} with no target date, such as a season's peak.")
    output_type = f"lower({text(layout.column('output_type'))})"
    has_value = f"regexp_matches({text(layout.column('value'))}, '\\d')"
    present = {name.lower() for name in cells.texts(layout.column("output_type"))}
    for unknown in sorted(present.difference(OUTPUT_TYPES, OTHER_TYPES)):
        if (row := cells.first(f"{output_type} = {literal(unknown)} AND {has_value}")) is not None:
            raise cells.error(row, layout.column("output_type"), f"is none of {listed(OUTPUT_TYPES + OTHER_TYPES)}")
    found = sorted(present.intersection(OUTPUT_TYPES + OTHER_TYPES))
    chosen = next((name for name in OUTPUT_TYPES if name in found), None)
    if chosen is None:
        raise HistoryError(f"the hub has no rows with a target date and one of the output types {listed(OUTPUT_TYPES)}")
    if others := [name for name in found if name != chosen]:
        skipped = cells.skip(f"{output_type} IN ({', '.join(map(literal, others))})")
        cells.notes.append(f"The {chosen} output is used. Left out: {count(skipped, 'row')} of {listed(others)}.")
    layout.kind = "quantiles" if chosen == "quantile" else "numbers"
    return _name_streams(cells, layout, "stream" in options.columns)


def _name_streams(cells: Cells, layout: ColumnLayout, are_named: bool) -> dict[str, str]:
    """A stream is a location, then the target's name if there are several, then any column that tells rows apart."""
    shared = {}
    for name, column in list(layout.unused.items()):
        values = {normalise(cell) for cell in cells.texts(column) if cell}
        if len(values) == 1:
            shared[fold(name)] = values.pop()
        elif values and not are_named and (fold(name) == "target" or cells.tells_apart(layout.keys, column)):
            layout.roles.setdefault("stream", []).append(layout.unused.pop(name))
    return shared


def select_outcomes(cells: Cells, layout: ColumnLayout, shared: dict[str, str]) -> None:
    """Drop the rows of target data that are for other targets, or other types of output, than the forecasts."""
    for name, column in layout.unused.items():
        if fold(name) == "output_type":
            cells.skip(f"lower({text(column)}) IN ('pmf', 'cdf')")  # These hold 0 or 1, and not the outcome.
        elif fold(name) in shared and (spellings := _spellings(cells, column, shared[fold(name)])):
            cells.skip(f"{text(column)} NOT IN ({spellings})")


def _spellings(cells: Cells, column: int, name: str) -> str:
    """SQL for the list of this column's cells that spell the name. Empty if none does."""
    return ", ".join(literal(cell) for cell in cells.texts(column) if normalise(cell) == name)


def hub_step(cells: Cells, layout: ColumnLayout, times: dict[str, Times], options: ReadOptions) -> TimeSpan | None:
    """The time that one unit of horizon stands for.

    It comes from the first of these that shows it: `--step`, the hub's configuration, the target's name, the dates.
    """
    if options.step is not None:
        return parse_span(options.step, "--step", times["reference"].timed)
    if times["reference"].timed and (step := _configured_step(cells) or _named_step(cells)):
        return step
    if "target" not in times:
        return None
    target = times["target"]
    leads = (target.wall - times["reference"].wall)[~times["reference"].empty]
    if target.timed and leads.any() and not (leads % _WEEK.length).any():
        return _WEEK
    step = infer_step(np.zeros(len(target.values), np.int64), target)
    return step if step.longest else TimeSpan(DAY_US if target.timed else 1)


def _configured_step(cells: Cells) -> TimeSpan | None:
    """Each row's step, from the `time_unit` of its target. None unless the configuration gives one for every row."""
    hub = hub_around(cells.files[0]) if cells.files else None
    columns = {fold(name): i for i, name in enumerate(cells.header)}
    units: dict[str, str] = {}  # By the SQL that picks a target's rows.
    for target in hub.targets if hub else ():
        keys = {fold(name): str(value) for name, value in (target.target_keys or {}).items()}
        if target.time_unit in _UNITS:
            matches = [f"{text(columns[name])} = {literal(keys[name])}" for name in keys.keys() & columns.keys()]
            units[" AND ".join(matches) or "true"] = target.time_unit
    if not units:
        return None
    cases = " ".join(f"WHEN {rows} THEN {literal(unit)}" for rows, unit in units.items())
    found, codes = cells.distinct(f"CASE {cases} ELSE '' END")
    if "" in found:
        return None
    steps = [_UNITS[unit] for unit in found]
    return TimeSpan(np.array([step.length for step in steps])[codes], np.array([step.months for step in steps])[codes])


def _named_step(cells: Cells) -> TimeSpan | None:
    """The step that all the targets' names show, as "wk inc flu hosp" does."""
    for column in [i for i, name in enumerate(cells.header) if fold(name) == "target"]:
        names = list(map(fold, cells.texts(column)))
        for pattern, unit in _UNITS_IN_NAMES.items():
            if all(re.search(pattern, name) for name in names):
                return _UNITS[unit]
    return None


def targets_from_horizons(
    cells: Cells, layout: ColumnLayout, reference: Times, horizon: Names, options: ReadOptions
) -> Times:
    """Each row's target, for a hub that gives only its reference date and its horizon."""
    step = hub_step(cells, layout, {"reference": reference}, options)
    if step is None:
        raise HistoryError("there is no column 'target_end_date': give the length of a horizon, such as --step 7d")
    cells.refuse(reference.empty, layout.column("reference"), "is no date: fill it in, or remove the row")
    leads, known = horizon_leads(horizon, step, reference.timed)
    cells.refuse(~known, layout.column("horizon"), "is no whole number of steps")
    targets = earlier(reference, leads.times(-1))
    targets.other = None
    return targets
