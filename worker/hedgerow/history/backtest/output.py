"""A backtest's predictions and weights, as columns and as CSV files."""

import csv
import io
import shutil
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.events.spreadsheets import as_text, percent
from hedgerow.history.backtest.run import Predictions, Run
from hedgerow.history.read.arrays import Floats
from hedgerow.history.read.model import History
from hedgerow.history.read.options import HistoryError
from hedgerow.history.read.sources.cells import connect

MOST_WEIGHTS = 500_000_000
_OWN_COLUMNS = ("stream", "target", "horizon", "rule", "outcome", "bias")
_SPELL_TIME = r"rtrim(rtrim(strftime(make_timestamp(target), '%Y-%m-%dT%H:%M:%S.%f'), '0'), '.') || 'Z'"


def predicted(history: History, runs: Sequence[Run]) -> dict[str, Floats]:
    """The columns that hold the predictions, one run after another, and then the refreshed ones likewise."""
    parts: list[Predictions] = [*runs, *(run.refreshed for run in runs)]
    values = np.concatenate([part.values for part in parts])
    columns = dict(zip(history.components.values() or ["prediction"], values.T, strict=True))
    if history.kind == "quantiles":
        asked = {str(level) for plan in runs[0].plans.all for level in plan.policy.quantiles}
        columns = {name: columns[name] for level, name in history.components.items() if level in asked}
    absent = [np.broadcast_to(np.nan, (len(part.values), 2)) for part in parts]  # A key may be for one rule alone.
    for coverage in sorted({coverage for run in runs for coverage in run.bounds}):
        low, high = np.concatenate([part.bounds.get(coverage, absent[i]) for i, part in enumerate(parts)]).T
        columns |= {f"lo-{percent(coverage)}": low, f"hi-{percent(coverage)}": high}
    for threshold in sorted({threshold for run in runs for threshold in run.chances}, key=float):
        chances = [part.chances.get(threshold, absent[i][:, 0]) for i, part in enumerate(parts)]
        columns[f"above-{threshold}"] = np.concatenate(chances)
    return columns | _parts_of_totals(parts)


def _parts_of_totals(tables: Sequence[Predictions]) -> dict[str, Floats]:
    starts = np.cumsum([0, *(len(table.values) for table in tables)]).tolist()
    rows = {
        start + row: each for start, table in zip(starts, tables, strict=False) for row, each in table.parts.items()
    }
    names = dict.fromkeys(name for each in rows.values() for name in each)
    if (cells := starts[-1] * len(names)) > MOST_WEIGHTS:
        raise HistoryError(f"the totals' parts would take {cells:,} cells, past {MOST_WEIGHTS:,}: split the history")
    columns = {name: np.full(starts[-1], np.nan) for name in names}
    for row, each in rows.items():
        for name, value in each.items():
            columns[name][row] = value
    return {f"part-{name}": column for name, column in columns.items()}


def weighted(history: History, runs: Sequence[Run]) -> dict[str, Any]:
    """The columns that hold each round's outcome, bias and weights, one run after another."""
    rounds = len(history.rounds.target)
    if (cells := rounds * len(runs) * len(history.experts)) > MOST_WEIGHTS:
        raise HistoryError(f"the table of weights would have {cells:,} cells, past {MOST_WEIGHTS:,}: split the history")
    _, round_ = history.forecasts_of(slice(0, rounds))
    weights = np.full((len(history.experts), len(runs), rounds), np.nan)
    for i, run in enumerate(runs):
        used = run.weighted >= 0
        weights[run.weighted[used], i, round_[used]] = run.weights[used]
    outcomes = np.concatenate([run.outcomes for run in runs])
    if history.kind == "classes":
        outcomes = np.array([*history.components, None])[np.nan_to_num(outcomes, nan=-1).astype(int)]
    columns = {"outcome": outcomes, "bias": np.concatenate([run.bias for run in runs])}
    taken = {*_OWN_COLUMNS, *history.experts}
    for name, column in zip(history.experts, weights, strict=True):
        if name in _OWN_COLUMNS:
            while name in taken:
                name = f"weight_{name}"
        columns[name] = column.ravel()
    return columns


def write_csv(
    history: History, runs: Sequence[Run], table: Mapping[str, NDArray[Any]], path: Path, with_refreshed: bool
) -> None:
    """A line for each round, with the table's columns. With several runs, a column `rule` tells them apart."""
    rounds = history.rounds
    arrays = {f"n{i}": _cells(column) for i, column in enumerate(table.values())}
    arrays |= {"learner": np.tile(rounds.learner, len(runs)), "target": np.tile(rounds.target, len(runs))}
    arrays["run"] = np.repeat(np.arange(len(runs)), len(rounds.target))
    learners = list(history.learners)
    with_refreshed = with_refreshed and has_leads(runs)
    if with_refreshed:
        _add_refreshed(history, runs, arrays, learners)
    columns = {"stream": "$streams[learner + 1]", "target": _SPELL_TIME if history.timed else "target"}
    names: dict[str, list[Any]] = {"streams": [as_text(stream) for stream, _ in learners]}
    if history.has_horizons or with_refreshed:
        columns["horizon"] = "$horizons[learner + 1]"
        names["horizons"] = [horizon and as_text(horizon) for _, horizon in learners]
    if len(runs) > 1:
        columns["rule"], names["rules"] = "$rules[run + 1]", [run.rule for run in runs]
    columns |= {name: f"n{i}" for i, name in enumerate(table)}
    # DuckDB's own header would rename a class that differs from another only in letter case.
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(map(as_text, columns))
    select, options = ", ".join(columns.values()), "FORMAT csv, HEADER false, PREFIX $header, SUFFIX E'\\n'"
    with TemporaryDirectory(prefix="hedgerow-") as scratch, connect(scratch) as db:
        written = Path(scratch, "predictions.csv.gz" if path.suffix.lower() == ".gz" else "predictions.csv")
        db.register("predictions", arrays)
        parameters = {**names, "path": str(written), "header": header.getvalue()}
        db.execute(f"COPY (SELECT {select} FROM predictions) TO $path ({options})", parameters)
        with written.open("rb") as source, path.open("wb") as destination:
            shutil.copyfileobj(source, destination)


def has_leads(runs: Sequence[Run]) -> bool:
    """Whether any of the runs' policies has `refresh`."""
    return any(plan.leads for run in runs for plan in run.plans.all)


def _add_refreshed(
    history: History, runs: Sequence[Run], lines: dict[str, NDArray[Any]], learners: list[tuple[str, str | None]]
) -> None:
    """Append a line for each refreshed prediction, and a learner for each stream and lead."""
    rounds = np.concatenate([run.refreshed.rounds for run in runs])
    horizons, lead = np.unique(np.concatenate([run.refreshed.horizons for run in runs]), return_inverse=True)
    further = {
        "learner": len(learners) + history.stream_of[history.rounds.learner[rounds]] * len(horizons) + lead,
        "target": history.rounds.target[rounds],
        "run": np.repeat(np.arange(len(runs)), [len(run.refreshed.rounds) for run in runs]),
    }
    lines |= {name: np.concatenate([lines[name], column]) for name, column in further.items()}
    learners += product(history.streams, horizons)


def _cells(column: NDArray[Any]) -> NDArray[Any]:
    """DuckDB reads NaN and None as empty cells."""
    if column.dtype == object:
        return np.array([name and as_text(name) for name in column], object)
    return np.ascontiguousarray(column)
