"""Reading a curve: a table with a row for each target, which is to be sent as one event.

A file with a column of streams, as Nixtla's libraries write it, holds a curve for each.

It is read by the same steps as a history, with two differences. A time with no zone stays without one, for the worker's
policy to place. And a cell may hold a class or JSON, so a column that is not of plain numbers keeps its text.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from hedgerow.events.limits import CURVE_TARGETS
from hedgerow.events.rejections import too_many_targets
from hedgerow.events.targets import spell_date, spell_time
from hedgerow.history.read.layout.bounds import bounds_among
from hedgerow.history.read.layout.columns import (
    OUTCOME_NAMES,
    USUAL_NAMES,
    ColumnLayout,
    OutcomeHeader,
    Roles,
    is_index,
)
from hedgerow.history.read.layout.margins import keep_data
from hedgerow.history.read.layout.wording import fold
from hedgerow.history.read.options import HistoryError, ReadOptions, listed, quote
from hedgerow.history.read.sources.cells import Cells, text
from hedgerow.history.read.sources.files import open_cells
from hedgerow.history.read.values.local_times import settle_clock_changes
from hedgerow.history.read.values.names import Names, read_horizons, read_names
from hedgerow.history.read.values.numbers import read_numbers
from hedgerow.history.read.values.times import read_times

_NO_ZONE = "Etc/UTC"  # No cell can name it, so it marks the times whose zone is left to the worker's policy.
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d\s.,'\u2019]*([eE][-+]?\d+)?")
_CLASS_WORDS = {"none", "nil", "missing"}  # Among numbers they mark a gap.
# Columns of other files, which must not pass for experts.
_NO_EXPERTS = {"stream", "unique_id", "cutoff", "outcome", "y", "value", *OUTCOME_NAMES["as_of"]}
# A history's messages name options that a curve lacks.
_ADVICE = {
    r"could be day-first|could start with its year": 'write it like "2026-01-05 18:00"',
    r"could have a decimal mark": "write it like 70950.5, with no comma or space, and part the cells with commas",
    r"zone": "write its UTC offset",
    r"": "correct it",
}


@dataclass
class CurveTable:
    targets: list[object]
    horizons: list[str] | None
    columns: dict[str, list[float | str | None]]
    """A column that holds no plain numbers keeps its text."""
    notes: list[str]
    streams: list[str] | None = None
    """Each row's stream, in a file of several."""

    def by_stream(self) -> dict[str, "CurveTable"]:
        """Split a file of several streams. Each keeps the order of its rows."""
        rows: dict[str, list[int]] = {}
        for row, stream in enumerate(self.streams or ()):
            rows.setdefault(stream, []).append(row)
        return {stream: self._with_rows(own) for stream, own in rows.items()}

    def _with_rows(self, rows: list[int]) -> "CurveTable":
        horizons = None if self.horizons is None else [self.horizons[row] for row in rows]
        columns = {name: [column[row] for row in rows] for name, column in self.columns.items()}
        return CurveTable([self.targets[row] for row in rows], horizons, columns, [])


@dataclass
class _CurveHeader(OutcomeHeader):
    """Interprets a curve's header. Every column gets the outcome's role, so it stays text and makes its row count."""

    has_experts: bool
    has_streams: bool

    def lacks(self, header: Sequence[str]) -> list[str]:
        return [] if "target" in self.roles(header) else ["target"]

    def roles(self, header: Sequence[str]) -> Roles:
        wanted = ["target", *["horizon"] * self.has_experts, *["stream"] * self.has_streams]
        places = {fold(name): i for i, name in enumerate(header)}
        found = {role: [places[name] for name in USUAL_NAMES[role] if name in places] for role in wanted}
        return {role: columns[:1] for role, columns in found.items() if columns}

    def values(self, header: Sequence[str]) -> list[int]:
        taken = [column for [column] in self.roles(header).values()]
        return [i for i, name in enumerate(header) if i not in taken and not is_index(name)]

    def lay_out(self, header: Sequence[str]) -> ColumnLayout:
        roles = self.roles(header)
        named = [name for name in header if name]
        if "target" not in roles:
            raise HistoryError(f"it needs a header with the column `target` or `ds`: the columns are {listed(named)}")
        if self.has_streams and "stream" not in roles:
            raise HistoryError("it has no column `stream` or `unique_id`: add one, or give the command a STREAM")
        keys = {fold(header[column]) for [column] in roles.values()}
        if len({fold(name) if fold(name) in keys else name for name in named}) < len(named):
            raise HistoryError("two of its columns have one name")
        values = self.values(header)
        if self.has_experts and (strays := [header[i] for i in values if fold(header[i]) in _NO_EXPERTS]):
            raise HistoryError(f"the column {quote(strays[0])} would be sent as an expert: remove it")
        unnamed = [i for i, name in enumerate(header) if not name and i > header.index(named[0])]
        return ColumnLayout(roles | {"outcome": roles["target"] + values}, self.kind, unnamed=unnamed)


def read_curve(path: Path, has_experts: bool, encoding: str = "utf-8", has_streams: bool = False) -> CurveTable:
    """Read a curve of forecasts, or of outcomes. Raises `HistoryError`, with advice that needs no further option."""
    expected = _CurveHeader(ReadOptions(encoding=encoding), "classes", has_experts, has_streams)
    try:
        with open_cells(path, expected) as cells:
            layout = expected.lay_out(cells.header)
            keep_data(cells, layout)
            streams = _streams(cells, layout)
            if len(cells.rows) and np.bincount(streams.codes).max() > CURVE_TARGETS:
                raise too_many_targets()
            notes = cells.notes.copy()
            values = expected.values(cells.header)
            if has_experts and (bounds := bounds_among([cells.header[i] for i in values])):
                notes.append(f"These columns are bounds, and are not sent: {listed(sorted(bounds))}.")
                values = [i for i in values if cells.header[i] not in bounds]
            columns = _columns(cells, values, has_experts)
            names = [streams.names[code] for code in streams.codes] if has_streams else None
            return CurveTable(_targets(cells, layout, streams), _horizons(cells, layout), columns, notes, names)
    except HistoryError as error:
        raise HistoryError(_for_a_curve(str(error).replace(str(path), "the file"))) from None


def _streams(cells: Cells, layout: ColumnLayout) -> Names:
    columns = layout.roles.get("stream", [])
    streams = read_names(cells, columns)
    if columns:
        cells.refuse(streams.where(lambda name: not name), columns[0], "is no stream: fill it in, or remove the row")
    return streams


def _targets(cells: Cells, layout: ColumnLayout, streams: Names) -> list[object]:
    every = np.ones(len(cells.rows), bool)
    found = read_times(cells, layout, ReadOptions(), ([_NO_ZONE], np.zeros(len(every), np.int64)))
    times = found["target"]
    cells.refuse(times.empty, layout.time_column, "is no target: fill it in, or remove the row")
    settle_clock_changes(cells, layout, found, [streams.codes], every)
    targets = times.values.tolist()
    if not times.timed:
        return list(targets)
    if times.dates:
        return [spell_date(target, _NO_ZONE) for target in targets]
    suffixes = ["Z" if zone == ZoneInfo(_NO_ZONE) else "" for zone in times.zones]
    return [spell_time(each).removesuffix(suffixes[zone]) for each, zone in zip(targets, times.zone_of, strict=True)]


def _horizons(cells: Cells, layout: ColumnLayout) -> list[str] | None:
    if "horizon" not in layout.roles:
        return None
    horizons = read_horizons(cells, layout.roles["horizon"])
    return [horizons.names[code] for code in horizons.codes]


def _columns(cells: Cells, positions: list[int], has_experts: bool) -> dict[str, list[float | str | None]]:
    def is_gap(cell: str) -> bool:
        return cells.means_missing(cell) and (has_experts or fold(cell) not in _CLASS_WORDS)

    texts = {i: cells.fetch(text(i)).tolist() for i in positions}
    columns = {i: [None if is_gap(cell) else cell for cell in texts[i]] for i in positions}
    numeric = [i for i in positions if _holds_numbers(texts[i])]
    for i, numbers in zip(numeric, read_numbers(cells, [numeric], None)[0].T.tolist(), strict=True):
        columns[i] = [number if number == number else None for number in numbers]
    return {cells.header[i]: column for i, column in columns.items()}


def _holds_numbers(column: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, column)) and not any(cell.startswith(("{", '"')) for cell in column)


def _for_a_curve(message: str) -> str:
    """Reword a history's message, whose advice may name options that a curve lacks."""
    message = message.replace("the history", "the file")
    if "--encoding" in message or not (found := re.fullmatch(r"(.+): [^:]* --[a-z][^:]*", message)):
        return message
    return f"{found[1]}: {next(advice for problem, advice in _ADVICE.items() if re.search(problem, found[1]))}"
