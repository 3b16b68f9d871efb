"""Collecting the outcomes, from the forecasts' own rows, from a source of their own, or from a hub's target data.

A *release* is one published value for a target. With a column `as_of` a target may have several, and each that differs
from the one before is a revision. Without it, a target has one value, which arrives at the target's own time.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np

from hedgerow.engine.policy import Policy
from hedgerow.history.read.arrays import Ints, order_by, starts, where
from hedgerow.history.read.layout import hub
from hedgerow.history.read.layout.columns import ColumnLayout, OutcomeHeader
from hedgerow.history.read.layout.inferred import number_rounds
from hedgerow.history.read.layout.margins import keep_data
from hedgerow.history.read.layout.wording import has_columns, normalise
from hedgerow.history.read.model import Outcomes
from hedgerow.history.read.options import HistoryError, NothingToReadError, ReadOptions, count, listed
from hedgerow.history.read.sources.cells import Cells
from hedgerow.history.read.sources.files import open_cells
from hedgerow.history.read.sources.folders import Folder
from hedgerow.history.read.sources.hubs import Hub
from hedgerow.history.read.values.names import read_classes
from hedgerow.history.read.values.rows import Rows, disagreement, read_rows

NO_OUTCOMES = Outcomes(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), np.zeros(0, np.int64))


@dataclass
class Releases:
    """The outcomes, and what else was learned in reading them."""

    outcomes: Outcomes
    classes: list[str]
    """The classes, as the outcomes spell them."""
    blanks: int = 0
    """How often a target's value is followed by an empty release. Like a null, that changes nothing."""


def gather(cells: Cells, layout: ColumnLayout, rows: Rows, classes: list[str], stream: Ints) -> Releases:
    """Collect the rows' outcomes. `stream` has each row's position among the history's streams, or -1 to skip it."""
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
        pair = np.arange(len(stream))[order][at - 1 : at + 1]
        error = disagreement(cells, rows, pair, layout.column("outcome"), "stream and target")
        raise HistoryError(f"{error}. If one revises the other, give --outcomes a file with each one's `as_of`")
    return Releases(_news(every), classes, 0 if release is target else _blanks(given, release))


def _news(every: Outcomes) -> Outcomes:
    """Keep the releases that change a target's value. Where several arrive at once, only the last counts."""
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
    """In a hub, the cells that all rows share, by column name."""
    hub: Hub | None
    """The hub in whose folder the forecasts lie."""
    numbered_rows: int
    """How many rows there are, if their numbers serve as their targets. Otherwise 0."""


def read_target_data(forecasts: ForecastFile, options: ReadOptions, policies: Sequence[Policy]) -> Releases | None:
    """Read the outcomes of the hub in which the forecasts lie. None if there is no hub, or it has none.

    A `time-series` with vintages is preferred, since only that shows what was known when. Then comes `oracle-output`,
    and then whatever other tables there are.
    """
    if forecasts.hub is None:
        return None
    series = forecasts.hub.target_data("time-series")
    oracle = forecasts.hub.target_data("oracle-output")
    if oracle and not (series and _has_vintages(series, _header(forecasts, options))):
        releases = read_outcomes(oracle, forecasts, options, policies)
        if releases.outcomes.is_revision.any():
            return releases
        # With one version of each value, an `as_of` only dates the copy.
        return replace(releases, outcomes=replace(releases.outcomes, time=releases.outcomes.target))
    tables = series or forecasts.hub.target_data()
    return read_outcomes(tables, forecasts, options, policies) if tables else None


def _has_vintages(tables: Folder, expected: OutcomeHeader) -> bool:
    with suppress(HistoryError), open_cells(tables, expected) as cells:
        columns = expected.roles(cells.header).get("as_of", ())
        return any(cells.select(f"count(DISTINCT c{column})")[0][0] > 1 for column in columns)
    return False


def _header(forecasts: ForecastFile, options: ReadOptions) -> OutcomeHeader:
    """What to expect of the outcomes' header: it may name its streams as the forecasts do."""
    stream_columns = [forecasts.cells.header[i] for i in forecasts.layout.roles.get("stream", ())]
    columns = {"stream": stream_columns, **options.columns} if stream_columns else options.columns
    hub_names = forecasts.hub.column_names if forecasts.hub else {}
    return OutcomeHeader(
        replace(options, columns=columns, experts=()),
        forecasts.layout.kind,
        hub_names=hub_names if forecasts.layout.is_hub else None,
    )


def read_outcomes(source: Any, forecasts: ForecastFile, options: ReadOptions, policies: Sequence[Policy]) -> Releases:
    """Read outcomes from a source of their own, and match their streams to the forecasts'."""
    streams = forecasts.rows.stream.names
    expected = _header(forecasts, options)
    try:
        with open_cells(source, expected) as cells:
            if forecasts.numbered_rows:
                _number_alike(cells, expected, forecasts.numbered_rows)
            layout = expected.lay_out(cells.header)
            for role, names in options.columns.items():
                if not (
                    options.earlier or has_columns(cells.header, names) or has_columns(forecasts.cells.header, names)
                ):
                    raise HistoryError(f"neither it nor the forecasts have {listed(names)}: check --{role}-column")
            hub.select_outcomes(cells, layout, forecasts.shared)
            keep_data(cells, layout)
            if "stream" not in layout.roles and len(streams) > 1:
                names = listed(expected.options.columns["stream"])
                raise HistoryError(f"it needs the forecasts' columns for a stream, {names}")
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
        raise HistoryError(
            f"{source if isinstance(source, str | PathLike | Folder) else 'the outcomes'}: {error}"
        ) from None
    forecasts.cells.notes += [
        f"Among the outcomes: {note}" for note in cells.notes if note not in forecasts.cells.notes
    ]
    forecasts.cells.warnings += [f"Among the outcomes: {warning}" for warning in cells.warnings]
    if without := sorted(set(range(len(streams))) - set(np.unique(releases.outcomes.stream).tolist())):
        forecasts.cells.notes.append(f"These streams have no outcomes: {listed([streams[i] for i in without])}.")
    if others := [rows.stream.names[i] for i in np.flatnonzero(matched < 0)]:
        forecasts.cells.notes.append(f"These streams have outcomes and no forecasts: {listed(others)}.")
    return releases


def _number_alike(cells: Cells, expected: OutcomeHeader, size: int) -> None:
    """Pair the outcomes with forecasts that have no targets, by the order of their rows."""
    if "outcome" in expected.lacks(cells.header):
        raise HistoryError("there is no column 'outcome': name it with --outcome-column")
    if not number_rounds(cells, expected):
        raise HistoryError("the forecasts have no column 'target', and it seems to: name both with --target-column")
    if len(cells.rows) != size:
        sizes = f"it has {count(len(cells.rows), 'row')} and the forecasts have {size:,}"
        raise HistoryError(f"with no column 'target', rows are paired in order, but {sizes}: add the column to both")


def _add_streams(forecasts: Rows, outcomes: Rows) -> None:
    """Add the outcomes' streams to an instalment's, since an earlier instalment may have forecast them."""
    known = set(map(normalise, forecasts.stream.names))
    for name, timezone in zip(outcomes.stream.names, outcomes.timezones, strict=True):
        if normalise(name) not in known:
            forecasts.stream.names.append(name)
            forecasts.timezones.append(timezone)


def _match_streams(names: list[str], streams: list[str]) -> Ints:
    """Each name's position among the forecasts' streams, or -1."""
    positions = {normalise(name): i for i, name in enumerate(streams)}
    matched = np.array([positions.get(normalise(name), -1) for name in names])
    if (matched < 0).all():
        raise HistoryError(f"none of its streams, {listed(names)}, is among the forecasts', {listed(streams)}")
    return matched


def describe(releases: Releases, is_lagged: bool) -> Iterator[str]:
    """Sentences for the summary, on when the outcomes arrive and how they are revised."""
    outcomes = releases.outcomes
    if not len(outcomes.target):
        yield "There are no outcomes, so nothing is learned or scored."
    if (outcomes.time != outcomes.target).any():
        yield f"Each outcome arrives at its `as_of`{', and --lag makes that later still' if is_lagged else ''}."
    if revisions := int(outcomes.is_revision.sum()):
        yield f"Outcomes have {count(revisions, 'revision')}. Each is a correction, and scores use the last value."
    if releases.blanks:
        yield f"Passed over: {count(releases.blanks, 'empty release')} after a value, which stands."
