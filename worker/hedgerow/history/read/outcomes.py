"""Gathering the outcomes, from the forecasts' own rows or from a file of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from hedgerow.engine.policy import Policy
from hedgerow.history.read import hub
from hedgerow.history.read.cells import Cells, Ints
from hedgerow.history.read.groups import Index, last_up_to, order_by, starts, where
from hedgerow.history.read.layout import ColumnLayout, OutcomeHeader, composed, has_columns
from hedgerow.history.read.margins import keep_data
from hedgerow.history.read.model import Outcomes
from hedgerow.history.read.names import read_classes
from hedgerow.history.read.numbers import Floats
from hedgerow.history.read.options import HistoryError, ReadOptions, count, listed
from hedgerow.history.read.rows import Rows, read_rows
from hedgerow.history.read.sources import open_cells


@dataclass
class Releases:
    first: Outcomes
    revisions: Outcomes
    last: Floats
    """The last value of each of the first."""
    classes: list[str]
    """As the outcomes spell them."""

    def last_values(self, stream: Ints, target: Ints) -> Floats:
        """NaN where there is none."""
        first = self.first
        if np.array_equal(first.target, target) and np.array_equal(first.stream, stream):
            return self.last
        if not len(first.target):
            return np.full(len(target), np.nan)
        found = last_up_to(first.stream, first.target, stream, target)
        return np.where((found >= 0) & (first.target[found] == target), self.last[found], np.nan)


def gather(cells: Cells, layout: ColumnLayout, rows: Rows, classes: list[str], stream: Ints) -> Releases:
    """`stream` has each row's position among the history's streams, or -1."""
    value = np.full(len(stream), np.nan) if rows.outcome is None else rows.outcome
    if layout.kind == "classes":
        classes, value = read_classes(cells, layout.column("outcome"), classes)
    target = rows.target.values
    time = np.maximum(rows.times["as_of"].values, target) if "as_of" in rows.times else target
    release = rows.times["as_of"].values if "as_of" in rows.times else target
    order = order_by(stream, target, release, among=~np.isnan(value) & (stream >= 0))
    every = _take(Outcomes(stream, target, value, time), order)
    _, new_target, new_release, new_value = starts(every.stream, every.target, release[order], every.value)
    if (clash := new_value & ~new_release).any():
        at = int(clash.argmax())
        raise cells.disagreement(cells.rows[order][at - 1 : at + 1], layout.column("outcome"), "stream and target")
    revised = starts(every.value)[0] & ~new_target
    first = _take(every, where(new_target))
    last = every.value[np.roll(new_target, -1)] if revised.any() else first.value
    return Releases(first, _take(every, np.flatnonzero(revised)), last, classes)


def _take(outcomes: Outcomes, index: Index) -> Outcomes:
    target = outcomes.target[index]
    time = target if outcomes.time is outcomes.target else outcomes.time[index]
    return Outcomes(outcomes.stream[index], target, outcomes.value[index], time)


@dataclass
class ForecastFile:
    """What a file of outcomes must match."""

    cells: Cells
    layout: ColumnLayout
    rows: Rows
    shared: dict[str, str]
    """In a hub, the cells that all rows share."""


def read_outcomes(source: Any, forecasts: ForecastFile, options: ReadOptions, policies: Sequence[Policy]) -> Releases:
    streams = forecasts.rows.stream.names
    stream_columns = [forecasts.cells.header[i] for i in forecasts.layout.roles.get("stream", ())]
    columns = {"stream": stream_columns, **options.columns} if stream_columns else options.columns
    expected = OutcomeHeader(replace(options, columns=columns, experts=()), forecasts.layout.kind)
    try:
        with open_cells(source, expected) as cells:
            layout = expected.lay_out(cells.header)
            for role, names in options.columns.items():
                if not (has_columns(cells.header, names) or has_columns(forecasts.cells.header, names)):
                    raise HistoryError(f"neither it nor the forecasts have {listed(names)}: check --{role}-column")
            hub.select_outcomes(cells, layout, forecasts.shared)
            keep_data(cells, layout)
            if "stream" not in layout.roles and len(streams) > 1:
                raise HistoryError(f"it needs the forecasts' columns for a stream, {listed(stream_columns)}")
            only_stream = streams[0] if len(streams) == 1 else "default"
            rows = read_rows(cells, layout, expected.options, policies, only_stream)
            if rows.target.timed != forecasts.rows.target.timed:
                raise HistoryError("its targets and the forecasts' must both be times, or both be integers")
            stream = _match_streams(rows.stream.names, streams)[rows.stream.codes]
            releases = gather(cells, layout, rows, list(forecasts.layout.forecasts), stream)
    except HistoryError as error:
        raise HistoryError(f"{source if isinstance(source, str | PathLike) else 'the outcomes'}: {error}") from None
    if without := sorted(set(range(len(streams))) - set(np.unique(releases.first.stream).tolist())):
        forecasts.cells.notes.append(f"These streams have no outcomes: {listed([streams[i] for i in without])}.")
    return releases


def _match_streams(names: list[str], streams: list[str]) -> Ints:
    positions = {composed(name): i for i, name in enumerate(streams)}
    matched = np.array([positions.get(composed(name), -1) for name in names])
    if (matched < 0).all():
        raise HistoryError(f"none of its streams, {listed(names)}, is among the forecasts', {listed(streams)}")
    return matched


def as_final(releases: Releases) -> Releases:
    """Each last value, as if it had been known at its target."""
    first = replace(releases.first, value=releases.last, time=releases.first.target)
    return replace(releases, first=first, revisions=_take(first, slice(0)))


def describe(releases: Releases) -> list[str]:
    notes = []
    if not len(releases.first.target):
        notes.append("There are no outcomes, so nothing is learned or scored.")
    if (releases.first.time != releases.first.target).any():
        notes.append("Each outcome arrives at its `as_of`.")
    if revisions := len(releases.revisions.target):
        notes.append(
            f"Outcomes have {count(revisions, 'revision')}: the first release is learned, and the last scored."
        )
    return notes
