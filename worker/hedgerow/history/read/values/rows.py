"""Turning cells into values, row by row as the file has them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.engine.policy import Policy, policy_for
from hedgerow.history.read.arrays import Floats, Mask
from hedgerow.history.read.layout.columns import ColumnLayout, choose_experts, has_columns
from hedgerow.history.read.layout.hub import targets_from_horizons
from hedgerow.history.read.options import NoChosenExpertError, ReadOptions
from hedgerow.history.read.sources.cells import Cells
from hedgerow.history.read.values.local_times import add_periods, settle_clock_changes
from hedgerow.history.read.values.names import Names, read_horizons, read_levels, read_names, sort_names
from hedgerow.history.read.values.numbers import read_numbers
from hedgerow.history.read.values.times import Times, read_times


@dataclass
class Rows:
    stream: Names
    timezones: list[str]
    """Of each stream."""
    horizon: Names
    expert: Names | None
    """None in a wide file."""
    level: Names | None
    """Where each quantile has a row of its own."""
    times: dict[str, Times]
    """By role."""
    outcome: Floats | None
    """None where the file has no outcomes, or they are classes."""
    forecasts: Floats
    """A column for each of the layout's."""
    advised: Mask
    """Which have a forecast that is to be used."""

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
    advised = ~np.isnan(np.fmax.reduce(forecasts, axis=1, initial=np.nan))
    filled = advised.copy()
    for column in roles.get("outcome", ()):
        filled |= ~np.isnan(outcome[:, 0]) if outcome.size else ~cells.fetch(cells.is_missing(column))
    expert = read_names(cells, roles["expert"]) if "expert" in roles else None
    level = read_levels(cells, layout.column("level")) if layout.is_hub and layout.kind == "quantiles" else None

    if "period" in roles:
        times["target"] = add_periods(cells, layout, times["target"], options, filled)
    series = [names.codes for names in (stream, horizon, expert, level) if names]
    settle_clock_changes(cells, layout, times, series, filled)
    if expert:
        expert = _choose_experts(cells, layout, expert, advised, _wanted(expert, options))
    return Rows(
        stream, timezones, horizon, expert, level, times, outcome[:, 0] if outcome.size else None, forecasts, advised
    )


def _timezones(streams: list[str], policies: Sequence[Policy]) -> list[str]:
    if all(policy.timezone == "UTC" for policy in policies):
        return ["UTC"] * len(streams)
    return [policy_for(policies, name).timezone for name in streams]


def _wanted(expert: Names, options: ReadOptions) -> Sequence[str]:
    if options.earlier is None or not options.experts:
        return options.experts
    if not (present := [name for name in options.experts if has_columns(expert.names, [name])]):
        raise NoChosenExpertError(options.experts, expert.names)
    return present


def _choose_experts(cells: Cells, layout: ColumnLayout, expert: Names, advised: Mask, wanted: Sequence[str]) -> Names:
    """The rows of other experts are no longer `advised`, and still give their outcomes."""
    unnamed = advised & expert.where(lambda name: not name)
    cells.refuse(unnamed, layout.column("expert"), "names no expert: say whose forecast this is")
    if not wanted:
        return expert
    chosen = set(choose_experts(wanted, expert.names))
    advised &= expert.where(chosen.__contains__)
    return sort_names([name if name in chosen else min(chosen) for name in expert.names], expert.codes)


def _merge_columns(cells: Cells, layout: ColumnLayout, forecasts: Floats) -> Floats:
    """Tables that were joined may spell one name in two ways, and fill each spelling's column in some of the rows."""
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
