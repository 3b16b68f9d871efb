"""A backtest's predictions, as columns and as a CSV file."""

import csv
import io
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.history.backtest.run import Run
from hedgerow.history.read.cells import connect
from hedgerow.history.read.model import History
from hedgerow.history.read.numbers import Floats

_SPELL_TIME = r"rtrim(rtrim(strftime(make_timestamp(target), '%Y-%m-%dT%H:%M:%S.%f'), '0'), '.') || 'Z'"


def predicted(history: History, runs: Sequence[Run]) -> dict[str, Floats]:
    """The columns that hold the predictions, one run after another."""
    values = np.concatenate([run.values for run in runs])
    columns = dict(zip(history.components.values() or ["prediction"], values.T, strict=True))
    if history.kind == "quantiles":
        asked = {str(level) for plan in runs[0].plans.all for level in plan.policy.quantiles}
        columns = {name: columns[name] for level, name in history.components.items() if level in asked}
    for coverage in sorted({coverage for run in runs for coverage in run.bounds}):
        absent = np.broadcast_to(np.nan, (len(history.rounds.target), 2))  # Intervals may be for one rule alone.
        low, high = np.concatenate([run.bounds.get(coverage, absent) for run in runs]).T
        columns |= {f"lo-{percent(coverage)}": low, f"hi-{percent(coverage)}": high}
    return columns


def percent(coverage: float) -> str:
    return f"{100 * coverage:.12g}"


def write_csv(history: History, runs: Sequence[Run], path: Path) -> None:
    """A line for each round. With several runs, a column `rule` tells them apart."""
    numbers, rounds = predicted(history, runs), history.rounds
    arrays: dict[str, NDArray[Any]] = {
        f"n{i}": np.ascontiguousarray(column) for i, column in enumerate(numbers.values())
    }
    arrays |= {"learner": np.tile(rounds.learner, len(runs)), "target": np.tile(rounds.target, len(runs))}
    arrays["run"] = np.repeat(np.arange(len(runs)), len(rounds.target))
    columns = {"stream": "$streams[learner + 1]", "target": _SPELL_TIME if history.timed else "target"}
    names: dict[str, list[Any]] = {"streams": [as_text(stream) for stream, _ in history.learners]}
    if history.has_horizons:
        columns["horizon"] = "$horizons[learner + 1]"
        names["horizons"] = [horizon and as_text(horizon) for _, horizon in history.learners]
    if len(runs) > 1:
        columns["rule"], names["rules"] = "$rules[run + 1]", [run.rule for run in runs]
    columns |= {name: f"nullif(n{i}, 'nan'::DOUBLE)" for i, name in enumerate(numbers)}
    # DuckDB's own header would rename a class that differs from another only in letter case.
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(columns)
    select, options = ", ".join(columns.values()), "FORMAT csv, HEADER false, PREFIX $header, SUFFIX E'\\n'"
    with TemporaryDirectory(prefix="hedgerow-") as scratch, connect(scratch) as db:
        written = Path(scratch, "predictions.csv.gz" if path.suffix.lower() == ".gz" else "predictions.csv")
        db.register("predictions", arrays)
        parameters = {**names, "path": str(written), "header": header.getvalue()}
        db.execute(f"COPY (SELECT {select} FROM predictions) TO $path ({options})", parameters)
        with written.open("rb") as source, path.open("wb") as destination:
            shutil.copyfileobj(source, destination)


def as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{name}" if name[0] in "=+-@" and not re.fullmatch(r"[-+]?[\d.]+", name) else name
