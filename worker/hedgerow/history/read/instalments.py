"""Reading an instalment: a part of a history, which may hold only forecasts, only outcomes, or nothing."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.engine.policy import Policy
from hedgerow.history.read.cells import Cells, text
from hedgerow.history.read.layout import ColumnLayout, OutcomeHeader, fold
from hedgerow.history.read.margins import keep_data
from hedgerow.history.read.model import Advices, History, Rounds
from hedgerow.history.read.names import read_names
from hedgerow.history.read.options import NothingToReadError, ReadOptions
from hedgerow.history.read.outcomes import NO_OUTCOMES, gather
from hedgerow.history.read.reader import read_history, whole_columns
from hedgerow.history.read.rows import read_rows
from hedgerow.history.read.sources import open_cells
from hedgerow.history.read.steps import TimeSpan
from hedgerow.history.read.timing import lag_of


def read_instalment(source: Any, options: ReadOptions, policies: Sequence[Policy]) -> tuple[History, Any]:
    """Also returns the frame or the path whose columns the history names."""
    if source is not None:
        with suppress(NothingToReadError):
            return read_history(source, options, policies), source
    source = source if options.outcomes is None else options.outcomes
    expected = OutcomeHeader(replace(options, experts=()), "numbers")
    with open_cells(source, expected) as cells:
        history = _blank(cells, ColumnLayout(expected.roles(cells.header)))
        if len(cells.rows) and (options.outcomes is not None or "outcome" not in expected.lacks(cells.header)):
            with suppress(NothingToReadError):
                history = _with_outcomes(history, cells, expected, policies)
        return history, source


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
    classes = _classes(cells, layout, options)
    layout.kind = "classes" if classes else "numbers"
    rows = read_rows(cells, layout, options, policies)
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
        lag=(lag_of(options, rows.target.timed) or TimeSpan()).longest,
    )


def _classes(cells: Cells, layout: ColumnLayout, options: ReadOptions) -> list[str]:
    """None where the outcomes are numbers. An old outcome may be of a class that no recent forecast has named."""
    streams = read_names(cells, layout.roles.get("stream", ()), lambda name: name or "default").names
    known = options.earlier.classes(streams) if options.earlier else []
    if not known:
        return []
    folded = set(map(fold, known))
    given, _ = cells.distinct(text(layout.column("outcome")))
    others = [cell for cell in given if not cells.means_missing(cell) and fold(cell).removesuffix(".0") not in folded]
    return sorted([*known, *others])
