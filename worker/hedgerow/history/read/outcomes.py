"""Gathering the outcomes, from the forecasts' own rows or from a file of their own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from hedgerow.engine.policy import Policy
from hedgerow.history.read.arrays import Ints, order_by, starts, where
from hedgerow.history.read.layout import hub
from hedgerow.history.read.layout.columns import ColumnLayout, OutcomeHeader, composed, has_columns
from hedgerow.history.read.layout.margins import keep_data
from hedgerow.history.read.model import Outcomes
from hedgerow.history.read.options import HistoryError, NothingToReadError, ReadOptions, count, listed
from hedgerow.history.read.sources.cells import Cells
from hedgerow.history.read.sources.files import open_cells
from hedgerow.history.read.values.names import read_classes
from hedgerow.history.read.values.rows import Rows, read_rows

NO_OUTCOMES = Outcomes(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))


@dataclass
class Releases:
    outcomes: Outcomes
    classes: list[str]
    """As the outcomes spell them."""
    blanks: int = 0
    """How often a target's value is followed by an empty release. Like a null, that changes nothing."""


def gather(cells: Cells, layout: ColumnLayout, rows: Rows, classes: list[str], stream: Ints) -> Releases:
    """`stream` has each row's position among the history's streams, or -1."""
    value = np.full(len(stream), np.nan) if rows.outcome is None else rows.outcome
    if layout.kind == "classes" and "outcome" in layout.roles:
        classes, value = read_classes(cells, layout.column("outcome"), classes)
    target = rows.target.values
    release = rows.times["as_of"].values if "as_of" in rows.times else target
    given = Outcomes(stream, target, value, target if release is target else np.maximum(release, target))
    order = order_by(stream, target, release, among=~np.isnan(value) & (stream >= 0))
    every = given.take(order)
    *_, new_release, new_value = starts(every.stream, every.target, release[order], every.value)
    if (clash := new_value & ~new_release).any():
        at = int(clash.argmax())
        error = cells.disagreement(cells.rows[order][at - 1 : at + 1], layout.column("outcome"), "stream and target")
        raise HistoryError(f"{error}. If one revises the other, give --outcomes a file with each one's `as_of`")
    return Releases(_news(every), classes, 0 if release is target else _blanks(given, release))


def _news(every: Outcomes) -> Outcomes:
    """Of a target's releases that arrive together, the last. Of those that repeat a value, the first."""
    *_, new_time = starts(every.stream, every.target, every.time)
    arrivals = every.take(where(np.roll(new_time, -1)))
    *_, new_value = starts(arrivals.stream, arrivals.target, arrivals.value)
    return arrivals.take(where(new_value))


def _blanks(given: Outcomes, release: Ints) -> int:
    ordered = given.take(order_by(given.stream, given.target, release, ~np.isnan(given.value), among=given.stream >= 0))
    is_empty = np.isnan(ordered.value)
    return int((ordered.is_revision & is_empty & ~np.roll(is_empty, 1)).sum())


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
                if not (
                    options.earlier or has_columns(cells.header, names) or has_columns(forecasts.cells.header, names)
                ):
                    raise HistoryError(f"neither it nor the forecasts have {listed(names)}: check --{role}-column")
            hub.select_outcomes(cells, layout, forecasts.shared)
            keep_data(cells, layout)
            if "stream" not in layout.roles and len(streams) > 1:
                raise HistoryError(f"it needs the forecasts' columns for a stream, {listed(stream_columns)}")
            only_stream = streams[0] if len(streams) == 1 else "default"
            rows = read_rows(cells, layout, expected.options, policies, only_stream)
            if rows.target.timed != forecasts.rows.target.timed:
                raise HistoryError("its targets and the forecasts' must both be times, or both be integers")
            if options.earlier:
                _add_streams(forecasts.rows, rows)
            matched = _match_streams(rows.stream.names, streams)
            releases = gather(cells, layout, rows, list(forecasts.layout.forecasts), matched[rows.stream.codes])
    except HistoryError as error:
        if options.earlier and isinstance(error, NothingToReadError):
            return Releases(NO_OUTCOMES, list(forecasts.layout.forecasts))
        raise HistoryError(f"{source if isinstance(source, str | PathLike) else 'the outcomes'}: {error}") from None
    if without := sorted(set(range(len(streams))) - set(np.unique(releases.outcomes.stream).tolist())):
        forecasts.cells.notes.append(f"These streams have no outcomes: {listed([streams[i] for i in without])}.")
    if others := [rows.stream.names[i] for i in np.flatnonzero(matched < 0)]:
        forecasts.cells.notes.append(f"These streams have outcomes and no forecasts: {listed(others)}.")
    return releases


def _add_streams(forecasts: Rows, outcomes: Rows) -> None:
    """An instalment's outcomes may be for streams that only earlier ones have forecast."""
    known = set(map(composed, forecasts.stream.names))
    for name, timezone in zip(outcomes.stream.names, outcomes.timezones, strict=True):
        if composed(name) not in known:
            forecasts.stream.names.append(name)
            forecasts.timezones.append(timezone)


def _match_streams(names: list[str], streams: list[str]) -> Ints:
    positions = {composed(name): i for i, name in enumerate(streams)}
    matched = np.array([positions.get(composed(name), -1) for name in names])
    if (matched < 0).all():
        raise HistoryError(f"none of its streams, {listed(names)}, is among the forecasts', {listed(streams)}")
    return matched


def as_final(releases: Releases) -> Releases:
    """Each last value, as if it had been known at its target."""
    final = releases.outcomes.unrevised()
    return Releases(replace(final, time=final.target), releases.classes)


def describe(releases: Releases, is_lagged: bool) -> Iterator[str]:
    outcomes = releases.outcomes
    if not len(outcomes.target):
        yield "There are no outcomes, so nothing is learned or scored."
    if (outcomes.time != outcomes.target).any():
        yield f"Each outcome arrives at its `as_of`{', and --lag makes that later still' if is_lagged else ''}."
    if revisions := int(outcomes.is_revision.sum()):
        yield f"Outcomes have {count(revisions, 'revision')}. Each is a correction, and scores use the last value."
    if releases.blanks:
        yield f"Passed over: {count(releases.blanks, 'empty release')} after a value, which stands."
