"""Reading an instalment: the part of a history that one call of `Combiner.update` brings.

Unlike a whole history, it may hold only forecasts, only outcomes, or nothing. It is first read as a history. If it has
no forecasts, it is read again as a table of outcomes.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hedgerow.engine.policy import Policy
from hedgerow.history.read.layout.columns import ColumnLayout, InstalmentHeader, OutcomeHeader
from hedgerow.history.read.layout.margins import keep_data
from hedgerow.history.read.layout.wording import fold
from hedgerow.history.read.model import Advices, History, Rounds
from hedgerow.history.read.options import HistoryError, NoChosenExpertError, NothingToReadError, ReadOptions, listed
from hedgerow.history.read.outcomes import NO_OUTCOMES, gather
from hedgerow.history.read.reader import read_history, whole_columns
from hedgerow.history.read.sources.cells import Cells, text
from hedgerow.history.read.sources.files import open_cells
from hedgerow.history.read.timing import lag_of
from hedgerow.history.read.values.names import read_names
from hedgerow.history.read.values.rows import read_rows
from hedgerow.history.read.values.steps import TimeSpan


class Instalment(NamedTuple):
    history: History
    source: Any
    """The frame or the path whose columns the history names."""
    doubts: list[str]
    """Signs that it was not understood as it was meant."""


def read_instalment(source: Any, options: ReadOptions, policies: Sequence[Policy]) -> Instalment:
    """Read a frame or a path. With no source, only the outcomes in the options are read."""
    unchosen = None
    if source is not None:
        try:
            history = read_history(source, options, policies)
            return Instalment(history, source, [*history.warnings, *_stray_streams(history, options)])
        except NoChosenExpertError as error:
            unchosen = error
        except NothingToReadError:
            pass
    source = source if options.outcomes is None else options.outcomes
    history = _without_forecasts(source, options, policies)
    doubts = [*history.warnings, *_stray_streams(history, options)]
    if unchosen and (options.outcomes is not None or not history.events):  # Else it is a table of readings.
        doubts.append(f"No forecast was used: {unchosen}.")
    return Instalment(history, source, doubts)


def _stray_streams(history: History, options: ReadOptions) -> Iterator[str]:
    """Warnings about streams that look like a misspelling of earlier ones."""
    if options.earlier and all(map(options.earlier.has_forecast, history.streams)):
        return
    known = _known_streams(options)
    advised = {stream for stream, _ in history.learners}
    if known and advised == {"default"} and "default" not in known:
        yield f"Forecasts that name no stream start the stream 'default'. The earlier ones are for {listed(known)}."
    forecast = advised.union(known)
    observed = [history.streams[code] for code in np.unique(history.outcomes.stream).tolist()]
    if forecast and observed and forecast.isdisjoint(observed):
        names = listed(sorted(forecast))
        yield f"Nothing was learned: the outcomes are for {listed(observed)}, and the forecasts for {names}."
    elif new := sorted(set(history.streams).difference(known)):
        spellings = Counter(map(fold, [*known, *new]))
        if twins := [name for name in new if spellings[fold(name)] > 1]:
            yield f"These streams differ from another only in letter case, and learn apart: {listed(twins)}."


def _known_streams(options: ReadOptions, most: int | None = None) -> list[str]:
    return list(islice(options.earlier.streams(), most)) if options.earlier else []


def _without_forecasts(source: Any, options: ReadOptions, policies: Sequence[Policy]) -> History:
    expected = OutcomeHeader(replace(options, experts=()), "numbers")
    with open_cells(source, expected) as cells:
        history = _blank(cells, ColumnLayout(expected.roles(cells.header)))
        if len(cells.rows) and (options.outcomes is not None or _has_outcomes(cells.header, expected)):
            with suppress(NothingToReadError):
                history = _with_outcomes(history, cells, expected, policies)
        return history


def _has_outcomes(header: list[str], expected: OutcomeHeader) -> bool:
    """Whether a column holds outcomes. Beside a column of experts, `value` holds forecasts instead."""
    forecasts = InstalmentHeader(expected.options).roles(header).get("value")
    return expected.roles(header).get("outcome") not in (None, forecasts)


def _blank(cells: Cells, layout: ColumnLayout) -> History:
    none = np.zeros(0, np.int64)
    return History(
        kind="numbers",
        header=cells.header,
        columns=whole_columns(layout),
        components={},
        timed=False,
        dates=False,
        streams=["default"],
        timezones=["UTC"],
        experts=[],
        learners=[],
        rounds=Rounds(none, none, np.zeros(0), none),
        advice=Advices(none, none, np.zeros(1, np.int64), none, np.zeros((0, 1))),
        outcomes=NO_OUTCOMES,
        notes=[],
    )


def _with_outcomes(blank: History, cells: Cells, expected: OutcomeHeader, policies: Sequence[Policy]) -> History:
    options = expected.options
    layout = expected.lay_out(cells.header)
    keep_data(cells, layout)
    unnamed = _unnamed_stream(layout, options)
    classes = _classes(cells, layout, options, unnamed)
    layout.kind = "classes" if classes else "numbers"
    rows = read_rows(cells, layout, options, policies, unnamed)
    releases = gather(cells, layout, rows, classes, rows.stream.codes)
    return replace(
        blank,
        kind=layout.kind,
        components={name: f"p_{name}" for name in classes},
        timed=rows.target.timed,
        dates=rows.target.dates,
        streams=rows.stream.names,
        timezones=rows.timezones,
        outcomes=releases.outcomes,
        warnings=cells.warnings,
        lag=(lag_of(options, rows.target.timed) or TimeSpan()).longest,
    )


def _unnamed_stream(layout: ColumnLayout, options: ReadOptions) -> str:
    """The stream of outcomes that name none. As in a whole history, it is the forecasts' only stream."""
    if len(known := _known_streams(options, most=2)) == 1:
        return known[0]
    if known and "stream" not in layout.roles and "default" not in (known := _known_streams(options)):
        raise HistoryError(f"the outcomes need a column for their stream, since the forecasts are for {listed(known)}")
    return "default"


def _classes(cells: Cells, layout: ColumnLayout, options: ReadOptions, unnamed: str) -> list[str]:
    """The classes that earlier forecasts named, and any others among the outcomes. Empty if outcomes are numbers."""
    streams = read_names(cells, layout.roles.get("stream", ()), lambda name: name or unnamed).names
    known = options.earlier.classes(streams) if options.earlier else []
    if not known:
        return []
    folded = set(map(fold, known))
    given, _ = cells.distinct(text(layout.column("outcome")))
    others = [cell for cell in given if not cells.means_missing(cell) and fold(cell).removesuffix(".0") not in folded]
    return sorted([*known, *others])
