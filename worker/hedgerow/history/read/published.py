"""The columns that `hedgerow history` adds to a file: what a deployment published, and whom it had excluded by hand."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from hedgerow.engine.policy import REFRESH, Policy
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.gates import gates_of
from hedgerow.history.read.layout.columns import ColumnLayout
from hedgerow.history.read.model import History
from hedgerow.history.read.options import ReadOptions, count
from hedgerow.history.read.sources.cells import Cells, text
from hedgerow.history.read.values.numbers import read_numbers
from hedgerow.history.read.values.rows import Rows

PUBLISHED = "hedgerow_published"
COMBINED = "hedgerow_combined"
ISSUED = "hedgerow_issued"
EXCLUDED = "hedgerow_excluded"

BASELINE = "published"  # What a backtest calls the first of those.
NOT_ISSUED = np.iinfo(np.int64).max


class Published(NamedTuple):
    """Each array has an entry for each of the table's rows, or is None where there is no need for it."""

    values: Floats | None = None
    """A column for each component, with NaN where nothing was published."""
    issued: Ints | None = None
    """Under a gate, a timestamp by which the row's forecasts had come, or `NOT_ISSUED`."""

    def add_to(self, history: History, rows: Ints) -> None:
        """Give the history that was read from these rows of the source its baseline, and its advice's timestamps."""
        if self.values is not None and not np.isnan(self.values).all():
            history.baselines[BASELINE] = self.values[rows.searchsorted(history.rounds.row)]
        if self.issued is not None and history.advice.timestamp is not None:
            # An outcome may be known before its target, as a price is. A cutoff past the gate is then not late.
            issued = self.issued[rows.searchsorted(history.rounds.row)]
            history.advice.timestamp = np.minimum(history.advice.timestamp, issued[history.advice.round])


def read_published(
    cells: Cells, layout: ColumnLayout, rows: Rows, options: ReadOptions, policies: Sequence[Policy]
) -> Published:
    """Read the columns that the table has. Forecasts that the deployment did not combine are taken out of `rows`."""
    columns = {name: layout.unused.pop(name, None) for name in (PUBLISHED, COMBINED, ISSUED, EXCLUDED)}
    if any(column is not None for column in columns.values()):
        _leave_out_refreshed(cells, rows)
    if (excluded := columns[EXCLUDED]) is not None:
        _leave_out_excluded(cells, layout, rows, excluded)
    if (published := columns[PUBLISHED]) is None:
        return Published()
    values = _values(cells, layout, rows, published, options)
    if (issued := columns[ISSUED]) is None or (gates := gates_of(rows, policies)) is None:
        return Published(values)
    # A combiner has no clock, so it gives no time of issue, and all that it publishes is in time.
    timestamps = _timestamps(cells, issued)
    is_clockless = (timestamps == NOT_ISSUED) & ~np.isnan(values).all(axis=1)
    return Published(values, np.where(is_clockless, gates, timestamps))


def _leave_out_refreshed(cells: Cells, rows: Rows) -> None:
    refreshed = rows.advised & rows.horizon.where(lambda name: name.startswith(REFRESH))
    if refreshed.any():
        rows.advised &= ~refreshed
        cells.notes.append(f"Left out: {count(int(refreshed.sum()), 'row')} that `refresh` made, as it can again.")


def _leave_out_excluded(cells: Cells, layout: ColumnLayout, rows: Rows, column: int) -> None:
    lists, list_of = _decoded(cells, column, list[str], 'is no list of experts, such as ["gam"]')
    experts = rows.expert.names if rows.expert else list(layout.forecasts)
    is_listed = np.array([[name in (names or ()) for name in experts] for names in lists])
    is_out = is_listed[list_of, rows.expert.codes][:, None] if rows.expert else is_listed[list_of]
    is_out = is_out & ~np.isnan(rows.forecasts) & rows.advised[:, None]
    if size := int(is_out.any(axis=1).sum()):
        rows.forecasts[is_out] = np.nan
        rows.advised &= ~np.isnan(rows.forecasts).all(axis=1)
        cells.notes.append(
            f"Left out: the forecasts of experts who were excluded by hand, in {count(size, 'row')}. "
            f"To use them, give --ignore-column {EXCLUDED}."
        )


def _values(cells: Cells, layout: ColumnLayout, rows: Rows, column: int, options: ReadOptions) -> Floats:
    if layout.kind == "numbers":
        [values] = read_numbers(cells, [[column]], options.decimal)
        return values
    objects, object_of = _decoded(cells, column, dict[str, float], 'is no prediction, such as {"0.5": 12.0}')
    components = rows.level.names if rows.level else list(layout.forecasts)
    return np.array([[(each or {}).get(name, np.nan) for name in components] for each in objects])[object_of]


def _timestamps(cells: Cells, column: int) -> Ints:
    return cells.fetch(f"coalesce(epoch_ms(try_cast({text(column)} AS TIMESTAMPTZ)), {NOT_ISSUED})::BIGINT")


def _decoded(cells: Cells, column: int, kind: Any, problem: str) -> tuple[list[Any], Ints]:
    """The column's distinct cells as JSON, with None for an empty one, and which of them each row has."""
    texts, text_of = cells.distinct(text(column))
    decoded = []
    for position, cell in enumerate(texts):
        try:
            decoded.append(None if cells.means_missing(cell) else msgspec.json.decode(cell, type=kind))
        except ValueError:
            cells.refuse(text_of == position, column, problem)
    return decoded, text_of
