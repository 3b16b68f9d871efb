"""What the report shows of a set of learners: all streams, one stream, or one of its horizons."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.history.backtest.output import percent
from hedgerow.history.backtest.panel import combination_losses
from hedgerow.history.backtest.run import Run, coverage_of
from hedgerow.history.backtest.scores import MEAN, Score, Scores, best_expert, totals
from hedgerow.history.events import label
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History, spans
from hedgerow.history.report.charts import short
from hedgerow.history.report.errors import ErrorsByForecaster

View = dict[str, Any]


class Views:
    """Learners are given by their positions in the history. Those of one view share a loss."""

    def __init__(self, history: History, run: Run, scores: Scores, worth: Scores) -> None:
        self._history = history
        self._run = run
        self._scores = scores
        self._worth = worth
        self._starts = np.searchsorted(history.rounds.learner, np.arange(len(history.learners) + 1))
        self._bands = _bands(history, run)
        self._losses = np.full(len(history.rounds.target), np.nan)
        for rounds, losses in combination_losses(history, run).values():
            self._losses[rounds] = losses

    def heading(self, learners: Sequence[int]) -> View:
        """Its row in the list of streams."""
        scores = self._totals(self._scores, learners)
        to_mean, to_best = short([rival.change for rival in _rivals(scores)])
        return {"rounds": scores[0].rounds, "toMean": to_mean, "toBest": to_best}

    def tables(self, learners: Sequence[int], errors: ErrorsByForecaster) -> View:
        scores = self._totals(self._scores, learners)
        worth = self._totals(self._worth, learners)
        return {
            "measure": scores[0].measure,
            "scores": [_score_row(score, errors) for score in scores],
            "worth": [[score.name, score.rounds, *short([*score.means, score.cost])] for score in worth],
        }

    def details(self, learners: Sequence[int], errors: ErrorsByForecaster, worst: int) -> View:
        """`worst` is the number of rounds to explain."""
        scores = self._totals(self._scores, learners)
        shown = [scores[0], *_rivals(scores)]
        rounds, _ = spans(self._starts, np.array(learners))
        rounds = rounds[~np.isnan(self._losses[rounds])]
        ranked = rounds[np.argsort(-self._losses[rounds], kind="stable")]
        total = float(self._losses[rounds].sum()) or 1
        return {
            "byHour": _by_hour(shown, errors),
            "byHorizon": self._by_horizon(learners, shown),
            "coverage": self._coverage(rounds),
            "worst": [self._explain(round_, total) for round_ in ranked[:worst].tolist()],
        }

    def _totals(self, scores: Scores, learners: Sequence[int]) -> list[Score]:
        return totals(scores.get(self._history.learners[learner], []) for learner in learners)

    def _by_horizon(self, learners: Sequence[int], shown: list[Score]) -> View | None:
        groups = defaultdict(list)
        for learner in learners:
            groups[self._history.learners[learner][1]].append(learner)
        if len(groups) < 2:
            return None
        horizons = sorted(groups, key=horizon_order)
        means = [
            {(score.kind, score.name): score.means[0] for score in self._totals(self._scores, groups[horizon])}
            for horizon in horizons
        ]
        lines = [[_title(score), short([one.get((score.kind, score.name)) for one in means])] for score in shown]
        return {"at": [horizon or "none" for horizon in horizons], "lines": lines}

    def _coverage(self, rounds: Ints) -> list[list[Any]]:
        outcomes = self._run.outcomes[rounds]
        found = {name: coverage_of(bounds[rounds], outcomes) for name, bounds in self._bands.items()}
        return [[name, one.rounds, *short([one.share, one.width])] for name, one in found.items() if one]

    def _explain(self, round_: int, total_loss: float) -> View:
        history = self._history
        run = self._run
        stream, horizon = history.learners[history.rounds.learner[round_]]
        component, quantity = self._component(round_)
        entries, _ = history.forecasts_of(slice(round_, round_ + 1))
        taken = entries.start + np.flatnonzero(run.taken[entries])
        forecasts = dict(zip(history.advice.expert[taken], history.advice.forecast[taken, component], strict=True))
        weights = dict(zip(run.weighted[entries], run.weights[entries], strict=True))
        absurd = run.set_aside.get(round_, [])
        experts = [
            [history.experts[expert], *short([forecast, weights.get(expert)]), history.experts[expert] in absurd]
            for expert, forecast in forecasts.items()
        ]
        outcome = run.outcomes[round_]
        share = self._losses[round_] / total_loss
        return {
            "stream": stream,
            "horizon": horizon,
            "target": history.spell_target(round_),
            "quantity": quantity,
            "outcome": list(history.components)[component] if history.kind == "classes" else short([outcome])[0],
            "figures": short([run.values[round_, component], run.bias[round_], share]),
            "experts": experts,
        }

    def _component(self, round_: int) -> tuple[int, str]:
        """The one number that stands for a forecast, and its name."""
        names = list(self._history.components)
        if self._history.kind == "classes":
            happened = int(self._run.outcomes[round_])
            return happened, f"P({names[happened]})"
        if self._history.kind == "quantiles":
            predicted = np.flatnonzero(~np.isnan(self._run.values[round_])).tolist()
            middle = min(predicted, key=lambda i: abs(float(names[i]) - 0.5))
            return middle, f"Quantile {names[middle]}"
        return 0, "Forecast"


def horizon_order(horizon: str | None) -> tuple[int, int | str]:
    """None, then numbers, then labels."""
    value = label(horizon)
    return (0, 0) if value is None else (1 if isinstance(value, int) else 2, value)


def _rivals(scores: list[Score]) -> list[Score]:
    mean = next(score for score in scores if (score.kind, score.name) == ("baseline", MEAN))
    return [mean, best_expert(scores)]


def _title(score: Score) -> str:
    return {"rule": "combination", "expert": f"best expert: {score.name}"}.get(score.kind, score.name)


def _score_row(score: Score, errors: ErrorsByForecaster) -> list[Any]:
    found = errors.get((score.kind, score.name))
    accuracy = found.accuracy() if found else [None] * 4
    return [score.name, score.kind, score.rounds, *short([score.means[0], score.change, *accuracy])]


def _by_hour(shown: list[Score], errors: ErrorsByForecaster) -> View | None:
    hours = np.flatnonzero(errors[shown[0].kind, shown[0].name].by_hour[0])
    if len(hours) < 2:
        return None
    lines = []
    for score in shown:
        rounds, losses = errors[score.kind, score.name].by_hour[:, hours]
        means = losses / np.where(rounds, rounds, np.nan)
        lines.append([_title(score), short(np.sqrt(means) if score.loss_name == "square" else means)])
    return {"at": hours.tolist(), "lines": lines}


def _bands(history: History, run: Run) -> dict[str, Floats]:
    """The intervals, or the pairs of quantiles that are centred on the median."""
    bands = {f"{percent(coverage)}%": bounds for coverage, bounds in run.bounds.items()}
    levels = {round(float(name), 9): i for i, name in enumerate(history.components) if history.kind == "quantiles"}
    for level in sorted(levels, reverse=True):
        if level < 0.5 and (opposite := round(1 - level, 9)) in levels:
            bands[f"{percent(opposite - level)}%"] = run.values[:, [levels[level], levels[opposite]]]
    return bands
