"""A hubverse hub: which of its rows are used, what names a stream, and where its outcomes are."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hedgerow.history.read.layout.columns import ColumnLayout, fold
from hedgerow.history.read.options import HistoryError, ReadOptions, count, listed
from hedgerow.history.read.sources.cells import Cells, literal, text
from hedgerow.history.read.sources.files import tables_in
from hedgerow.history.read.values.names import Names
from hedgerow.history.read.values.spellings import DAY_US
from hedgerow.history.read.values.steps import TimeSpan, earlier, horizon_leads, infer_step, parse_span
from hedgerow.history.read.values.times import Times

OUTPUT_TYPES = ("quantile", "mean", "median")  # The first that a hub has is used.
OTHER_TYPES = ("cdf", "pmf", "sample")
TARGET_DATA = ("oracle-output", "time-series", "")  # How their names start, the preferred one first.

_WEEK = TimeSpan(7 * DAY_US)
# By a target's name.
_STEPS = {r"\b(wk|week)": _WEEK, r"\b(day|daily)": TimeSpan(DAY_US), r"\bmonth": TimeSpan(months=1)}


def select_forecasts(cells: Cells, layout: ColumnLayout, options: ReadOptions) -> dict[str, str]:
    """Keep one type of output, and complete the layout. Returns the cells that all rows share, by column."""
    if "expert" not in layout.roles:
        raise HistoryError("there is no column 'model_id' to say whose forecasts these are: use --expert-column")
    dated = layout.column("target" if "target" in layout.roles else "horizon")
    if skipped := cells.skip(f"{cells.is_missing(dated)} AND NOT {cells.is_missing(layout.column('output_type'))}"):
        cells.notes.append(f"Left out: {count(skipped, 'row')} with no target date, such as a season's peak.")
    output_type = f"lower({text(layout.column('output_type'))})"
    has_value = f"regexp_matches({text(layout.column('value'))}, '\\d')"
    present = {name for (name,) in cells.select(f"DISTINCT {output_type}")}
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
        values = cells.select(f"DISTINCT {text(column)}", f"{text(column)} != '' LIMIT 2")
        if len(values) == 1:
            shared[fold(name)] = values[0][0]
        elif values and not are_named and (fold(name) == "target" or _tells_rows_apart(cells, layout, column)):
            layout.roles.setdefault("stream", []).append(layout.unused.pop(name))
    return shared


def _tells_rows_apart(cells: Cells, layout: ColumnLayout, column: int) -> bool:
    roles = [columns for role, columns in layout.roles.items() if role not in ("value", "outcome")]
    key = ", ".join(f"c{i}" for columns in roles for i in columns)
    without, with_it = cells.select(f"count(DISTINCT ({key})), count(DISTINCT ({key}, c{column}))")[0]
    return bool(with_it > without)


def select_outcomes(cells: Cells, layout: ColumnLayout, shared: dict[str, str]) -> None:
    """Target data may serve other targets and types of output too."""
    for name, column in layout.unused.items():
        if fold(name) == "output_type":
            cells.skip(f"lower({text(column)}) IN ('pmf', 'cdf')")  # These hold 0 or 1, and not the outcome.
        elif fold(name) in shared and cells.first(f"{text(column)} = {literal(shared[fold(name)])}") is not None:
            cells.skip(f"{text(column)} != {literal(shared[fold(name)])}")


def find_target_data(source: Any) -> Path | None:
    """That of the hub which the path is, or is in."""
    if not isinstance(source, str | PathLike):
        return None
    path = Path(source).resolve()
    root = next((folder.parent for folder in (path, *path.parents[:2]) if folder.name == "model-output"), path)
    if not (folder := root / "target-data").is_dir():
        return None
    entries = sorted({table.relative_to(folder).parts[0] for table in tables_in(folder)})
    for start in TARGET_DATA:
        found = [name for name in entries if name.startswith(start) and (start or (folder / name).is_file())]
        if len(found) == 1 or (found and start):
            return folder / found[0]
    if entries:
        raise HistoryError(f"target-data holds {listed(entries)}: name the outcomes' file with --outcomes")
    return None


def hub_step(cells: Cells, layout: ColumnLayout, times: dict[str, Times], options: ReadOptions) -> TimeSpan | None:
    """The option, or else what the target's name or the dates show."""
    if options.step is not None:
        return parse_span(options.step, "--step", times["reference"].timed)
    for column in [i for i, name in enumerate(cells.header) if fold(name) == "target" and times["reference"].timed]:
        names = [name for (name,) in cells.select(f"DISTINCT lower({text(column)})")]
        for pattern, step in _STEPS.items():
            if all(re.search(pattern, name) for name in names):
                return step
    if "target" not in times:
        return None
    target = times["target"]
    leads = (target.wall - times["reference"].wall)[~times["reference"].empty]
    if target.timed and leads.any() and not (leads % _WEEK.length).any():
        return _WEEK
    step = infer_step(np.zeros(len(target.values), np.int64), target)
    return step if step.longest else TimeSpan(DAY_US if target.timed else 1)


def targets_from_horizons(
    cells: Cells, layout: ColumnLayout, reference: Times, horizon: Names, options: ReadOptions
) -> Times:
    step = hub_step(cells, layout, {"reference": reference}, options)
    if step is None:
        raise HistoryError("there is no column 'target_end_date': give the length of a horizon, such as --step 7d")
    cells.refuse(reference.empty, layout.column("reference"), "is no date: fill it in, or remove the row")
    leads, known = horizon_leads(horizon, step, reference.timed)
    cells.refuse(~known, layout.column("horizon"), "is no whole number of steps")
    targets = earlier(reference, leads.times(-1))
    targets.other = None
    return targets
