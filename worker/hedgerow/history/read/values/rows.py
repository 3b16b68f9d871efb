"""Parsing all of a table's columns into arrays, which keep the order of its rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.engine.policy import Policy, policy_for
from hedgerow.events import limits
from hedgerow.history.read.arrays import Floats, Ints, Mask, group_of, starts
from hedgerow.history.read.layout.columns import ColumnLayout, choose_experts
from hedgerow.history.read.layout.hub import targets_from_horizons
from hedgerow.history.read.layout.wording import has_columns
from hedgerow.history.read.options import HistoryError, NoChosenExpertError, ReadOptions, count, quote
from hedgerow.history.read.sources.cells import Cells
from hedgerow.history.read.values.local_times import add_periods, clock_advice, settle_clock_changes
from hedgerow.history.read.values.names import Names, read_horizons, read_levels, read_names, sort_names
from hedgerow.history.read.values.numbers import read_numbers
from hedgerow.history.read.values.times import Times, describe_zones, read_times


@dataclass
class Rows:
    """A table's values. Each array has an entry for each of its rows."""

    stream: Names
    timezones: list[str]
    """Each stream's timezone."""
    horizon: Names
    expert: Names | None
    """None in a wide table, whose columns are the experts."""
    level: Names | None
    """None unless each quantile has a row of its own."""
    times: dict[str, Times]
    """The targets, and any other times, by role."""
    outcome: Floats | None
    """None where the file has no outcomes, or they are classes."""
    forecasts: Floats
    """A column for each entry of the layout's `forecasts`, with NaN for a missing value."""
    advised: Mask
    """Which rows have a forecast that is to be used."""

    @property
    def target(self) -> Times:
        return self.times["target"]


def read_rows(
    cells: Cells,
    layout: ColumnLayout,
    options: ReadOptions,
    policies: Sequence[Policy],
    default_stream: str = "default",
) -> Rows:
    """Raises `HistoryError` for the first cell that cannot be read. The policies give each stream's timezone."""
    roles = layout.roles
    stream = read_names(cells, roles.get("stream", ()), lambda name: name or default_stream)
    timezones = _timezones(stream.names, policies)
    homes = sort_names(timezones, stream.codes)
    times = read_times(cells, layout, options, (homes.names, homes.codes))
    horizon = read_horizons(cells, roles.get("horizon", ()))
    if layout.is_hub and "horizon" in roles:
        uncounted = horizon.where(lambda name: name and not re.fullmatch("-?[0-9]+", name))
        cells.refuse(uncounted, layout.column("horizon"), "is no whole number of steps")
    if "target" not in times:
        times["target"] = targets_from_horizons(cells, layout, times["reference"], horizon, options)
    cells.refuse(times["target"].empty, layout.time_column, "is no target: fill it in, or remove the row")

    forecasts, outcome = read_numbers(cells, [layout.forecast_columns, layout.outcome_numbers], options.decimal)
    forecasts = _merge_columns(cells, layout, forecasts)
    advised = (forecasts == forecasts).any(axis=1)  # NaN differs from itself.
    filled = advised.copy()
    for column in roles.get("outcome", ()):
        filled |= ~np.isnan(outcome[:, 0]) if outcome.size else ~cells.fetch(cells.is_missing(column))
    expert = read_names(cells, roles["expert"]) if "expert" in roles else None
    level = None
    if "level" in roles and layout.kind == "quantiles":
        level = read_levels(cells, layout.column("level"), advised, layout.is_hub)

    if "period" in roles:
        times["target"] = add_periods(cells, layout, times["target"], options, filled)
    series = [names.codes for names in (stream, horizon, expert, level) if names]
    settle_clock_changes(cells, layout, times, series, filled)
    cells.notes += describe_zones(cells, layout, times)
    if expert:
        expert = _choose_experts(cells, layout, expert, advised, _wanted(expert, options))
    rows = Rows(
        stream, timezones, horizon, expert, level, times, outcome[:, 0] if outcome.size else None, forecasts, advised
    )
    _leave_out_absurd_outcomes(cells, layout, rows)
    _leave_out_absurd_forecasts(cells, layout, rows)
    return rows


def disagreement(cells: Cells, rows: Rows, pair: Ints, column: int, subject: str) -> HistoryError:
    """The error for two rows that should have the same cell. `pair` has their positions among `rows`."""
    first, second = sorted(cells.rows[pair].tolist())
    other = f"{quote(cells.cell(first, column))} in {cells.locate(first)}"
    advice = "remove one, or tell them apart with --stream-column, --horizon-column or --cutoff-column"
    advice += clock_advice(rows.target, pair[0])
    return cells.error(second, column, f"disagrees with {other}, for the same {subject}: {advice}")


def _beyond_the_limit(numbers: Floats) -> Mask:
    return (numbers > limits.LARGEST_NUMBER) | (numbers < -limits.LARGEST_NUMBER)


def _warn_of_absurd(cells: Cells, size: int, row: int, column: int) -> None:
    first = cells.error(int(cells.rows[row]), column, f"is beyond {limits.LARGEST_NUMBER:g}")
    cells.warnings.append(f"Left out: {count(size, 'number')} that a worker would reject. The first is in {first}.")


def _leave_out_absurd_outcomes(cells: Cells, layout: ColumnLayout, rows: Rows) -> None:
    if rows.outcome is not None and (absurd := _beyond_the_limit(rows.outcome)).any():
        _warn_of_absurd(cells, int(absurd.sum()), int(absurd.argmax()), layout.column("outcome"))
        rows.outcome[absurd] = np.nan


def _leave_out_absurd_forecasts(cells: Cells, layout: ColumnLayout, rows: Rows) -> None:
    """Drop each forecast that has a number beyond the limit, with all its other quantiles or classes."""
    extremes = np.array([extreme.reduce(rows.forecasts, axis=None, initial=0) for extreme in (np.fmin, np.fmax)])
    if not _beyond_the_limit(extremes).any():
        return
    absurd = _beyond_the_limit(rows.forecasts) & rows.advised[:, None]
    if not absurd.any():
        return
    row, component = np.argwhere(absurd)[0]
    _warn_of_absurd(cells, int(absurd.sum()), row, list(layout.forecasts.values())[component][0])
    if rows.expert:
        absurd[absurd.any(axis=1)] = True
    if rows.level:
        keys = [names.codes for names in (rows.stream, rows.horizon, rows.expert) if names]
        keys += [times.values for times in rows.times.values()]
        order = np.lexsort(keys[::-1])
        forecast_of = np.empty(len(order), np.int64)
        forecast_of[order] = group_of(starts(*(key[order] for key in keys))[-1])
        absurd = np.stack([np.isin(forecast_of, forecast_of[column]) for column in absurd.T], axis=1)
    rows.forecasts[absurd] = np.nan
    rows.advised &= ~np.isnan(rows.forecasts).all(axis=1)


def _timezones(streams: list[str], policies: Sequence[Policy]) -> list[str]:
    if all(policy.timezone == "UTC" for policy in policies):
        return ["UTC"] * len(streams)
    return [policy_for(policies, name).timezone for name in streams]


def _wanted(expert: Names, options: ReadOptions) -> Sequence[str]:
    """The experts that the user chose. An instalment need have only some of them."""
    if options.earlier is None or not options.experts:
        return options.experts
    if not (present := [name for name in options.experts if has_columns(expert.names, [name])]):
        raise NoChosenExpertError(options.experts, expert.names)
    return present


def _choose_experts(cells: Cells, layout: ColumnLayout, expert: Names, advised: Mask, wanted: Sequence[str]) -> Names:
    """Take the rows of experts who are not wanted out of `advised`. Those rows still give their outcomes."""
    unnamed = advised & expert.where(lambda name: not name)
    cells.refuse(unnamed, layout.column("expert"), "names no expert: say whose forecast this is")
    if not wanted:
        return expert
    chosen = set(choose_experts(wanted, expert.names))
    advised &= expert.where(chosen.__contains__)
    return sort_names([name if name in chosen else min(chosen) for name in expert.names], expert.codes)


def _merge_columns(cells: Cells, layout: ColumnLayout, forecasts: Floats) -> Floats:
    """Merge the columns that spell one name in two ways, as tables that were joined may have."""
    if len(layout.forecasts) == forecasts.shape[1]:
        return forecasts
    merged = np.full((len(forecasts), len(layout.forecasts)), np.nan)
    parts = iter(forecasts.T)
    for whole, columns in zip(merged.T, layout.forecasts.values(), strict=True):
        for column, part in zip(columns, parts, strict=False):
            problem = "disagrees with another column for the same expert, class or level: remove one"
            cells.refuse(np.abs(whole - part) > 0, column, problem)
            np.fmax(whole, part, out=whole)
    return merged
