"""A curve as a CSV file, with a row for each target. Its cells are written as the commands' arguments are."""

import csv
from collections.abc import Callable
from itertools import islice
from typing import NamedTuple, TextIO

import click

from hedgerow.cli.event_arguments import parse_forecast, parse_label, parse_outcome
from hedgerow.events.limits import CURVE_TARGETS
from hedgerow.events.rejections import too_many_targets

_NO_EXPERTS = {"", "stream", "cutoff", "outcome", "value"}  # Columns of other files, which must not pass for experts.
_MISSING = {"", "NA"}

curve_option = click.option(
    "--curve",
    type=click.File(encoding="utf-8-sig"),
    metavar="CSV",
    help="Send a file's rows as one event, in place of TARGET and what follows it. - is standard input.",
)


class AdviceColumns(NamedTuple):
    targets: list[object]
    forecasts: dict[str, list[object]]
    horizons: list[object] | None


def read_advice(file: TextIO) -> AdviceColumns:
    """The columns are `target`, perhaps `horizon`, and one for each expert."""
    columns = _read_columns(file)
    targets = _parse(columns, "target", parse_label)
    horizons = _parse(columns, "horizon", parse_label) if "horizon" in columns else None
    experts = [name for name in columns if name not in ("target", "horizon")]
    if strays := [name for name in experts if name.lower() in _NO_EXPERTS]:
        raise _bad_file(f"the column {strays[0]!r} would be sent as an expert: remove it")
    if not experts:
        raise _bad_file("it has no column of forecasts")
    return AdviceColumns(targets, {name: _parse(columns, name, parse_forecast) for name in experts}, horizons)


def read_outcomes(file: TextIO, withdraw: bool) -> tuple[list[object], list[object] | None]:
    """The columns are `target`, and `value` or `outcome`, which a withdrawal does without."""
    columns = _read_columns(file)
    targets = _parse(columns, "target", parse_label)
    others = [name for name in columns if name != "target"]
    if withdraw and not others:
        return targets, None
    if others not in (["value"], ["outcome"]):
        raise _bad_file(f"beside `target` it must have one column, `value` or `outcome`, but has {others[:5]}")
    return targets, _parse(columns, others[0], parse_outcome)


def _read_columns(file: TextIO) -> dict[str, list[str]]:
    rows = filter(None, csv.reader(file, skipinitialspace=True, strict=True))
    try:
        names = [name.strip() for name in next(rows, [])]
        body = list(islice(rows, CURVE_TARGETS + 1))
    except (UnicodeDecodeError, csv.Error) as error:
        raise _bad_file(f"it is not CSV in UTF-8: {error}") from None
    if "target" not in names or not body:
        raise _bad_file("it needs a header with the column `target`, and a row for each target, separated by commas")
    if len(set(names)) < len(names):
        raise _bad_file("two of its columns have one name")
    if len(body) > CURVE_TARGETS:
        raise too_many_targets()
    for number, row in enumerate(body, 1):
        if len(row) != len(names):
            raise _bad_file(f"row {number} has {len(row)} cells, and the header has {len(names)}")
    return {name: [row[place].strip() for row in body] for place, name in enumerate(names)}


def _parse(columns: dict[str, list[str]], name: str, parse: Callable[[str], object]) -> list[object]:
    parsed = []
    for number, cell in enumerate(columns[name], 1):
        try:
            parsed.append(None if cell in _MISSING else parse(cell))
        except click.UsageError as error:
            raise _bad_file(f"row {number}, column {name!r}: {error.message}") from None
    return parsed


def _bad_file(problem: str) -> click.UsageError:
    return click.BadParameter(problem, param_hint="--curve")
