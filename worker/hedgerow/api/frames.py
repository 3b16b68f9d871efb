"""A backtest of a pandas or polars frame, or of a file."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from os import PathLike, fsencode
from pathlib import Path
from typing import Any, Literal
from warnings import warn

from hedgerow.api.combiner import Combiner, trained
from hedgerow.api.policies import configured, derived_in, for_all_streams, with_rule
from hedgerow.api.reading import Reading, options_of, reading_of
from hedgerow.api.tables import Tables
from hedgerow.engine import LearnerReport
from hedgerow.engine.policy import Derivations, Plans, Policy
from hedgerow.history.backtest.derived import with_derived
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.output import predicted, weighted
from hedgerow.history.backtest.scores import Score, Scores, compare, overall
from hedgerow.history.backtest.summary import summarise
from hedgerow.history.backtest.worth import WORTH_COLUMNS, measure_worth, worth_rows
from hedgerow.history.policies import fitted_plans, for_reading
from hedgerow.history.read.model import History
from hedgerow.history.read.options import Duration
from hedgerow.history.read.reader import read_history
from hedgerow.history.report import page as report


class Backtest:
    """What a rule made of a history. Its tables are frames of the library that the history came in.

    For a file they are dictionaries of columns, which `pandas.DataFrame` and `polars.DataFrame` both take.
    """

    def __init__(
        self,
        source: Any,
        read: History,
        plans: Plans,
        reading: Reading,
        policies: Sequence[Policy],
        derivations: Derivations,
    ) -> None:
        self._read = read
        self._history = history = with_derived(read, plans)
        self._run = run = run_backtest(history, plans)
        if lines := run.warnings():
            warn("\n".join(lines), stacklevel=3)
        self._derivations = derivations
        self._reading = reading
        self._policies = policies
        tables = Tables(source, history)
        self._frame = tables.make
        self._keys = tables.keys  # Taken now, since the caller may go on to change the source.
        self._keys_of_predictions = tables.keys_of_predictions(run)
        self.learners: list[LearnerReport] = run.learners + run.refreshed.learners
        """One for each stream and horizon."""

    @cached_property
    def predictions(self) -> Any:
        """A row for each round that has advice or was refreshed, with the columns of `hedgerow backtest --output`."""
        return self._frame(self._keys_of_predictions | predicted(self._history, [self._run]))

    @cached_property
    def combiner(self) -> Combiner:
        """As the history leaves it, with its last rounds open. The history is run again, to keep what it must."""
        return trained(self._read, Plans(self._policies, self._derivations), self._reading)

    @cached_property
    def scores(self) -> Any:
        """The summed losses of the rule, the baselines and the experts, and the rule's over the same rounds.

        `score` is the RMSE, or under any other loss its mean. `change` leads from it to the rule's, as a share.
        """
        scores = overall(self._scores.values())
        columns = {name: [getattr(score, name) for score in scores] for name in Score.__struct_fields__}
        columns["score"] = [score.means[0] for score in scores]
        columns["change"] = [math.nan if score.change is None else score.change for score in scores]
        return self._frame(columns)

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
    rule: str | None = None,
    *,
    config: str | PathLike[str] | None = None,
    outcomes: Any = None,
    delay: Duration | None = None,
    step: Duration | None = None,
    lag: Duration | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    experts: Sequence[str] = (),
    ignore: Sequence[str] = (),
    missing: Sequence[str] = (),
    sheet: str | None = None,
    encoding: str | None = None,
    day_first: bool | None = None,
    decimal: Literal[".", ","] | None = None,
    **settings: Any,
) -> Backtest:
    """Run the worker's engine over a frame or a file. The further keywords are the keys of a `[[policy]]` table.

    They and the rule are laid over the policies of `config`, a configuration file, if one is named.
    The other named keywords are the command's options too. `columns` gives the history's own names, such as
    `{"target": ["date", "time"], "outcome": "load"}`, and `outcomes` is a frame or a path.
    A history that cannot be read raises `HistoryError`. Events that the engine rejects cause a warning.
    """
    reading = reading_of(
        delay=delay,
        step=step,
        lag=lag,
        columns=columns,
        experts=experts,
        ignore=ignore,
        missing=missing,
        sheet=sheet,
        encoding=encoding,
        day_first=day_first,
        decimal=decimal,
    )
    policies = configured(config)
    settings = with_rule(rule, settings)
    read = read_history(history, options_of(reading, outcomes=outcomes), for_reading(policies, settings))
    derivations = derived_in(config)
    plans = fitted_plans(read, policies, derivations, settings)
    return Backtest(history, read, plans, reading, for_all_streams(plans, policies, settings), derivations)
