"""A backtest of a pandas or polars frame, or of a file."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike, fsencode
from pathlib import Path
from typing import Any, Literal
from warnings import warn

import numpy as np

from hedgerow.engine.plans import Plans
from hedgerow.engine.report import LearnerReport
from hedgerow.errors import ConfigError
from hedgerow.history.backtest.comparison import Score, Scores, compare, totals
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.output import has_leads, predicted, weighted
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.summary import summarise
from hedgerow.history.backtest.worth import WORTH_COLUMNS, measure_worth, worth_rows
from hedgerow.history.events import label
from hedgerow.history.policies import fit, timezones
from hedgerow.history.read.cells import Ints
from hedgerow.history.read.frames import comes_from, with_index
from hedgerow.history.read.model import History
from hedgerow.history.read.options import Duration, ReadOptions
from hedgerow.history.read.reader import read_history
from hedgerow.history.report import page as report


class Backtest:
    """What a rule made of a history. Its tables are frames of the library that the history came in.

    For a file they are dictionaries of columns, which `pandas.DataFrame` and `polars.DataFrame` both take.
    """

    def __init__(self, source: Any, history: History, run: Run) -> None:
        self._history, self._run = history, run
        library = next((name for name in ("pandas", "polars") if comes_from(source, name)), None)
        self._frame = sys.modules[library].DataFrame if library else dict
        self._keys = _keys(source, library, history, slice(None))
        keys = _keys_with_refreshed(source, library, history, run) if has_leads([run]) else self._keys
        self.learners: list[LearnerReport] = run.learners + run.refreshed.learners
        """One for each stream and horizon."""
        self.predictions: Any = self._frame(keys | predicted(history, [run]))
        """A row for each round that has advice or was refreshed, with the columns of `hedgerow backtest --output`."""

    @cached_property
    def scores(self) -> Any:
        """The summed losses of the rule, the baselines and the experts, and the rule's over the same rounds."""
        scores = totals(self._scores.values())
        return self._frame({name: [getattr(score, name) for score in scores] for name in Score.__struct_fields__})

    @cached_property
    def summary(self) -> list[str]:
        """The sentences that `hedgerow backtest` prints above its table."""
        return list(summarise(self._history, self._run))

    @cached_property
    def weights(self) -> Any:
        """Each round's outcome, bias and weights, as `hedgerow backtest --weights` has them."""
        run = run_backtest(self._history, self._run.plans, weights=True)
        columns = weighted(self._history, [run])
        if self._history.kind == "classes":
            columns["outcome"] = columns["outcome"].tolist()  # polars would not take an array of objects for text.
        return self._frame(self._keys | columns)

    @cached_property
    def worth(self) -> Any:
        """The summed loss without each expert, and with it. The history is run again for each."""
        rows = worth_rows(self._worth.values())
        return self._frame({name: [row[name] for row in rows] for name in WORTH_COLUMNS})

    def write_report(self, path: str | PathLike[str], *, worth: bool = False) -> None:
        """Write the page of `hedgerow backtest --report`. The history is run again, to note the weights on the way."""
        run = run_backtest(self._history, self._run.plans, report.checkpoints(self._history), weights=True)
        title = fsencode(Path(path).stem).decode(errors="replace")
        page = report.render(title, self._history, [run], self.summary, self._scores, self._worth if worth else {})
        Path(path).write_text(page, "utf-8")

    @cached_property
    def _scores(self) -> Scores:
        return compare(self._history, [self._run])

    @cached_property
    def _worth(self) -> Scores:
        return measure_worth(self._history, self._run)


def backtest(
    history: Any,
    rule: str = "auto",
    *,
    outcomes: Any = None,
    delay: Duration | None = None,
    step: Duration | None = None,
    lag: Duration | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    experts: Sequence[str] = (),
    ignore: Sequence[str] = (),
    missing: Sequence[str] = (),
    sheet: str | None = None,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    **settings: Any,
) -> Backtest:
    """Run the worker's engine over a frame or a file. The further keywords are the keys of a `[[policy]]` table.

    The named keywords are the command's options. `columns` gives the history's own names, such as
    `{"target": ["date", "time"], "outcome": "load"}`, and `outcomes` is a frame or a path.
    A history that cannot be read raises `HistoryError`. Events that the engine rejects cause a warning.
    """
    if decimal not in (None, ".", ","):
        raise ConfigError(f'`decimal` must be "." or ",", not {decimal!r}')
    read_options = ReadOptions(
        outcomes=outcomes,
        delay=delay,
        step=step,
        lag=lag,
        columns={role: _texts(names) for role, names in (columns or {}).items()},
        experts=_texts(experts),
        ignore=_texts(ignore),
        missing=_texts(missing),
        sheet=sheet,
        day_first=day_first,
        decimal=decimal,
    )
    read = read_history(history, read_options, timezones((), settings))
    run = run_backtest(read, Plans(fit(read, (), {"rule": rule, **settings})))
    if lines := run.warnings():
        warn("\n".join(lines), stacklevel=2)
    return Backtest(history, read, run)


def _texts(names: Any) -> list[str]:
    """One name or several. A frame's columns may be labelled by numbers, and are known by their text."""
    return list(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]


def _keys(source: Any, library: str | None, history: History, chosen: slice | Ints) -> dict[str, Any]:
    """What names these rounds. A frame's own values are handed back, so that the predictions join on to it."""
    rounds = history.rounds
    names = np.array([(stream, label(horizon)) for stream, horizon in history.learners], object)[rounds.learner[chosen]]
    keys = {
        "stream": names[:, 0].tolist(),
        "target": rounds.target[chosen].astype("datetime64[us]" if history.timed else np.int64),
    }
    if history.has_horizons:
        keys["horizon"] = names[:, 1].tolist()
    for role in keys.keys() & history.columns.keys() if library else ():
        if library == "pandas":
            keys[role] = with_index(source).iloc[rounds.row[chosen], history.columns[role]].reset_index(drop=True)
        else:
            keys[role] = source.to_series(history.columns[role]).gather(rounds.row[chosen])
    return keys


def _keys_with_refreshed(source: Any, library: str | None, history: History, run: Run) -> dict[str, Any]:
    """Every horizon is text, since a column has one type."""
    learners = history.rounds.learner
    keys = _keys(source, library, history, np.concatenate([np.arange(len(learners)), run.refreshed.rounds]))
    horizons = np.array([horizon for _, horizon in history.learners], object)[learners]
    return keys | {"horizon": [*horizons, *run.refreshed.horizons]}
