"""A curve as a file, with a row for each target. It is read as a history is, and may also hold classes and JSON."""

import shutil
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import click

from hedgerow.cli.event_arguments import parse_forecast, parse_label, parse_outcome
from hedgerow.cli.history_options import encoding_option
from hedgerow.cli.options import Command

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
        help="Send a file's rows as one event, in place of TARGET and what follows it. - is standard input.",
    )
    @encoding_option
    @wraps(command)
    def with_curve(curve: BinaryIO | None, encoding: str, **options: Any) -> None:
        command(curve=None if curve is None else CurveFile(curve, encoding), **options)

    return with_curve


class AdviceColumns(NamedTuple):
    targets: list[object]
    forecasts: dict[str, list[object]]
    horizons: list[object] | None


def read_advice(file: CurveFile) -> AdviceColumns:
    """The columns are `target`, perhaps `horizon`, and one for each expert."""
    table = _read(file, has_experts=True)
    if not table.columns:
        raise _bad_file("it has no column of forecasts")
    forecasts = {name: _parse(table, name, parse_forecast) for name in table.columns}
    if table.horizons is None:
        return AdviceColumns(table.targets, forecasts, None)
    return AdviceColumns(table.targets, forecasts, [parse_label(name) if name else None for name in table.horizons])


def read_outcomes(file: CurveFile, withdraw: bool) -> tuple[list[object], list[object] | None]:
    """The columns are `target`, and `value` or `outcome`, which a withdrawal does without."""
    table = _read(file, has_experts=False)
    others = list(table.columns)
    if withdraw and not others:
        return table.targets, None
    if [name.lower() for name in others] not in (["value"], ["outcome"]):
        raise _bad_file(f"beside `target` it must have one column, `value` or `outcome`, but has {others[:5]}")
    return table.targets, _parse(table, others[0], parse_outcome)


def _read(file: CurveFile, has_experts: bool) -> "CurveTable":
    from hedgerow.history.read.curves import read_curve  # A single event needs no DuckDB.
    from hedgerow.history.read.options import HistoryError

    with TemporaryDirectory(prefix="hedgerow-") as folder:
        path = Path(folder, "curve")
        with path.open("wb") as copy:
            shutil.copyfileobj(file.content, copy)
        try:
            table = read_curve(path, has_experts, file.encoding)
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
