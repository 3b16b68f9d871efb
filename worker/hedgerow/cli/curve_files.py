"""A curve as a file, with a row for each target. It is read as a history is, and may also hold classes and JSON."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import click

from hedgerow.cli.event_arguments import parse_forecast, parse_label, parse_outcome
from hedgerow.cli.history_options import encoding_option
from hedgerow.cli.options import Command
from hedgerow.events.types import RejectedError

if TYPE_CHECKING:
    from hedgerow.history.read.curves import CurveTable


class CurveFile(NamedTuple):
    content: BinaryIO
    encoding: str


def curve_option(command: Command) -> Command:
    """Adds `--curve` and `--encoding`, and passes the command `curve`: a `CurveFile`, or None."""

    @click.option(
        "--curve",
        type=click.File("rb"),
        metavar="CSV",
        help="Send a file's rows as a curve, in place of TARGET and what follows it. - is standard input.",
    )
    @encoding_option
    @wraps(command)
    def with_curve(curve: BinaryIO | None, encoding: str, **options: Any) -> None:
        command(curve=None if curve is None else CurveFile(curve, encoding), **options)

    return with_curve


OutcomeColumns = tuple[list[object], list[object] | None]  # The targets, and their values.


class AdviceColumns(NamedTuple):
    targets: list[object]
    forecasts: dict[str, list[object]]
    horizons: list[object] | None


def read_advice(file: CurveFile) -> AdviceColumns:
    """The columns are `target`, perhaps `horizon`, and one for each expert."""
    return _advice(_read(file, has_experts=True))


def read_outcomes(file: CurveFile, withdraw: bool) -> OutcomeColumns:
    """The columns are `target`, and `value`, `outcome` or `y`, which a withdrawal does without."""
    return _outcomes(_read(file, has_experts=False), withdraw)


def advice_by_stream(file: CurveFile, stream: str | None) -> dict[str, AdviceColumns]:
    """The curve of this stream or, with none, that of each stream in the file's own column."""
    if stream is not None:
        return {stream: read_advice(file)}
    tables = _read(file, has_experts=True, has_streams=True).by_stream()
    return {name: _without_absent_experts(_advice(table)) for name, table in tables.items()}


def outcomes_by_stream(file: CurveFile, stream: str | None, withdraw: bool) -> dict[str, OutcomeColumns]:
    """Like `advice_by_stream`, for outcomes."""
    if stream is not None:
        return {stream: read_outcomes(file, withdraw)}
    tables = _read(file, has_experts=False, has_streams=True).by_stream()
    return {name: _outcomes(table, withdraw) for name, table in tables.items()}


@contextmanager
def naming(stream: str) -> Iterator[None]:
    """Have an error in one of a file's curves say which stream it is about."""
    try:
        yield
    except RejectedError as error:
        raise RejectedError(error.reason, f"stream {stream!r}: {error}") from None


def _advice(table: "CurveTable") -> AdviceColumns:
    if not table.columns:
        raise _bad_file("it has no column of forecasts")
    forecasts = {name: _parse(table, name, parse_forecast) for name in table.columns}
    if table.horizons is None:
        return AdviceColumns(table.targets, forecasts, None)
    return AdviceColumns(table.targets, forecasts, [parse_label(name) if name else None for name in table.horizons])


def _without_absent_experts(curve: AdviceColumns) -> AdviceColumns:
    """A column that is empty throughout one stream is another stream's model, or a run that failed for this one.

    Nulls would say that it sits these rounds out on purpose, and so would hide that it is missing.
    """
    present = {name: cells for name, cells in curve.forecasts.items() if any(cell is not None for cell in cells)}
    return curve._replace(forecasts=present or curve.forecasts)


def _outcomes(table: "CurveTable", withdraw: bool) -> OutcomeColumns:
    others = list(table.columns)
    if withdraw and not others:
        return table.targets, None
    if [name.lower() for name in others] not in (["value"], ["outcome"], ["y"]):
        raise _bad_file(f"beside `target` it must have one column, `value`, `outcome` or `y`, but has {others[:5]}")
    return table.targets, _parse(table, others[0], parse_outcome)


def _read(file: CurveFile, has_experts: bool, has_streams: bool = False) -> "CurveTable":
    from hedgerow.history.read.curves import read_curve  # A single event needs no DuckDB.
    from hedgerow.history.read.options import HistoryError

    with TemporaryDirectory(prefix="hedgerow-") as folder:
        path = Path(folder, "curve")
        with path.open("wb") as copy:
            shutil.copyfileobj(file.content, copy)
        try:
            table = read_curve(path, has_experts, file.encoding, has_streams)
        except HistoryError as error:
            raise _bad_file(str(error)) from None
    for note in table.notes:
        click.echo(note, err=True)
    return table


def _parse(table: "CurveTable", name: str, parse: Callable[[str], object]) -> list[object]:
    parsed = []
    for target, cell in zip(table.targets, table.columns[name], strict=True):
        try:
            parsed.append(parse(cell) if isinstance(cell, str) else cell)
        except click.UsageError as error:
            raise _bad_file(f"target {target}, column {name!r}: {error.message}") from None
    return parsed


def _bad_file(problem: str) -> click.UsageError:
    return click.BadParameter(problem, param_hint="--curve")
