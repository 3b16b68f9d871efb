"""What the report shows of a set of learners: all streams, one stream, or one of its horizons.

Whatever sets two forecasters side by side here covers the same rounds for both. Tables reach the page as finished text.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow.events.spreadsheets import percent
from hedgerow.history.backtest import wording
from hedgerow.history.backtest.panel import combination_losses
from hedgerow.history.backtest.run import Run, coverage_of
from hedgerow.history.backtest.scores import (
    MEAN,
    Score,
    Scores,
    best_expert,
    best_rule,
    overall,
    table_rows,
    totals,
    worth_table_rows,
)
from hedgerow.history.backtest.summary import spell_target
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History, spans
from hedgerow.history.report.charts import CHART_DIGITS, digits_to_show_errors, rounded
from hedgerow.history.report.errors import ErrorsByRival

View = dict[str, Any]
Breakdown = Mapping[Any, Score]  # One rival's score in each hour, or at each horizon.


class Views:
    """Learners are given by their positions in the history. The learners of one view share a loss."""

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

    def scores(self, learners: Sequence[int]) -> list[Score]:
        return overall(self._scores[self._history.learners[learner]] for learner in learners)

    def heading(self, learners: Sequence[int]) -> View:
        """The view's row in the list of streams. `toMean` and `toBest` serve to sort the list."""
        mean, best = _main_rivals(self.scores(learners))
        rivals = [[wording.change(*rival.means), *wording.side_by_side(*rival.means)] for rival in (mean, best)]
        to_mean, to_best = rounded([mean.ratio, best.ratio])
        return {"rounds": mean.rounds, "toMean": to_mean, "toBest": to_best, "rivals": rivals}

    def tables(self, learners: Sequence[int], errors: ErrorsByRival) -> View:
        """The scores, and what each expert is worth."""
        scores = self.scores(learners)
        ours = {name: pair[1] for name, pair in errors["baseline", MEAN].accuracy().items()}
        measures = [name for name in ours if name != scores[0].measure and not math.isnan(ours["RMSE"])]
        best = best_rule(scores), best_expert(scores)
        rows = []
        for score, cells in zip(scores, table_rows(scores), strict=True):
            if score is scores[0]:
                further = [[_measure(name, ours[name])] for name in measures]
            else:
                further = _further_measures(score, errors, measures, with_ours=score.rounds < scores[0].rounds)
            rows.append([score.kind, score in best, cells, further])
        worth = totals(self._worth.get(self._history.learners[learner], []) for learner in learners)
        return {"measure": scores[0].measure, "further": measures, "scores": rows, "worth": worth_table_rows(worth)}

    def details(self, learners: Sequence[int], errors: ErrorsByRival, worst: int) -> View:
        """The errors by hour and by horizon, the coverage, and this many of the worst rounds."""
        mean, best = _main_rivals(self.scores(learners))
        rounds, _ = spans(self._starts, np.array(learners))
        rounds = rounds[~np.isnan(self._losses[rounds])]
        ranked = rounds[np.argsort(-self._losses[rounds], kind="stable")]
        total = float(self._losses[rounds].sum()) or 1
        return {
            "byHour": _error_charts(_by_hour(mean, errors), _by_hour(best, errors)),
            "byHorizon": _error_charts(*self._by_horizon(learners, [mean, best])),
            "coverage": self._coverage(rounds),
            "worst": [self._explain(round_, total) for round_ in ranked[:worst].tolist()],
        }

    def _by_horizon(self, learners: Sequence[int], rivals: list[Score]) -> list[Breakdown]:
        groups = defaultdict(list)
        for learner in learners:
            groups[self._history.learners[learner][1]].append(learner)
        breakdowns: dict[tuple[str, str], dict[str, Score]] = {(rival.kind, rival.name): {} for rival in rivals}
        for horizon in sorted(groups, key=wording.horizon_order):
            for score in self.scores(groups[horizon]):
                if (score.kind, score.name) in breakdowns:
                    breakdowns[score.kind, score.name][horizon or "no horizon"] = score
        return list(breakdowns.values())

    def _coverage(self, rounds: Ints) -> list[list[str]]:
        outcomes = self._run.outcomes[rounds]
        found = {name: coverage_of(bounds[rounds], outcomes) for name, bounds in self._bands.items()}
        return [[name, f"{c.rounds:,}", f"{c.share:.1%}", wording.number(c.width)] for name, c in found.items() if c]

    def _explain(self, round_: int, total_loss: float) -> View:
        """One round, with each expert's forecast and weight. The heaviest expert comes first."""
        history = self._history
        run = self._run
        learner = history.rounds.learner[round_]
        stream, horizon = history.learners[learner]
        component, quantity = self._component(round_)
        prediction = run.values[round_, component]
        outcome = run.outcomes[round_]
        is_class = history.kind == "classes"
        digits = CHART_DIGITS if is_class else digits_to_show_errors(np.array([prediction]), np.array([outcome]))

        entries, _ = history.forecasts_of(slice(round_, round_ + 1))
        taken = entries.start + np.flatnonzero(run.taken[entries])
        forecasts = dict(zip(history.advice.expert[taken], history.advice.forecast[taken, component], strict=True))
        weights = dict(zip(run.weighted[entries], run.weights[entries], strict=True))
        rows = [["combination", _value(prediction, digits), ""]]
        if run.bias[round_]:
            rows.append(["its bias", wording.number(run.bias[round_]), ""])
        for expert in sorted(forecasts, key=lambda expert: -weights.get(expert, 0)):
            name = history.experts[expert]
            weight = f"{weights[expert]:z.1%}" if expert in weights else ""
            is_absurd = name in run.set_aside.get(round_, [])
            rows.append([name, _value(forecasts[expert], digits), "set aside" if is_absurd else weight])
        return {
            "stream": stream,
            "horizon": horizon,
            "target": spell_target(history, round_),
            "zone": history.timezones[history.stream_of[learner]],
            "outcome": list(history.components)[component] if is_class else _value(outcome, digits),
            "share": f"{100 * self._losses[round_] / total_loss:.3g}%",
            "quantity": quantity,
            "rows": rows,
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


def _main_rivals(scores: list[Score]) -> tuple[Score, Score]:
    """The mean and the best expert."""
    return next(score for score in scores if (score.kind, score.name) == ("baseline", MEAN)), best_expert(scores)


def _further_measures(score: Score, errors: ErrorsByRival, measures: list[str], with_ours: bool) -> list[list[str]]:
    """A cell for each measure: the rival's figure, and if asked, the combination's over the rival's rounds."""
    if (score.kind, score.name) not in errors:  # The best fixed mix has only a loss.
        return [[""] for _ in measures]
    accuracy = errors[score.kind, score.name].accuracy()
    return [[_measure(name, value) for value in accuracy[name][: 1 + with_ours]] for name in measures]


def _measure(name: str, value: float) -> str:
    if math.isnan(value):
        return ""
    if name == "MAPE":
        return f"{wording.number(value, 3)}%"
    return wording.number(value, 3 if name == "Bias" else wording.USUAL_DIGITS)


def _value(value: float, digits: int) -> str:
    """A forecast or an outcome, with no zeros added to its end."""
    return "" if math.isnan(value) else f"{rounded([value], digits)[0]:z,.{wording.MOST_DIGITS}g}"


def _by_hour(rival: Score, errors: ErrorsByRival) -> Breakdown:
    sums = enumerate(errors[rival.kind, rival.name].by_hour.tolist())
    return {hour: Score(rival.name, rival.kind, rival.loss_name, int(n), *losses) for hour, (n, *losses) in sums if n}


def _error_charts(mean: Breakdown, best: Breakdown) -> list[View]:
    """The combination against the mean and the best expert. All lines of a chart cover the same rounds.

    So if the best expert skipped some rounds, it gets a second chart, with the combination over its rounds alone.
    """
    if len(mean) < 2:
        return []
    skipped_none = sum(score.rounds for score in mean.values()) == sum(score.rounds for score in best.values())
    return [_error_chart(list(mean), rivals) for rivals in ([[mean, best]] if skipped_none else [[mean], [best]])]


def _error_chart(places: list[Any], rivals: list[Breakdown]) -> View:
    digits = max(CHART_DIGITS, wording.digits_to_tell_apart(s.means for rival in rivals for s in rival.values()))

    def line(rival: Breakdown, side: int) -> list[float]:
        return rounded([rival[place].means[side] if place in rival else math.nan for place in places], digits)

    firsts = [next(iter(rival.values())) for rival in rivals]
    return {
        "at": places,
        "rounds": sum(score.rounds for score in rivals[0].values()),
        "combination": line(rivals[0], 1),
        "rivals": [[first.kind, first.name, line(rival, 0)] for first, rival in zip(firsts, rivals, strict=True)],
    }


def _bands(history: History, run: Run) -> dict[str, Floats]:
    """The intervals, or the pairs of quantiles that are centred on the median."""
    bands = {f"{percent(coverage)}%": bounds for coverage, bounds in run.bounds.items()}
    levels = {round(float(name), 9): i for i, name in enumerate(history.components) if history.kind == "quantiles"}
    for level in sorted(levels, reverse=True):
        if level < 0.5 and (opposite := round(1 - level, 9)) in levels:
            bands[f"{percent(opposite - level)}%"] = run.values[:, [levels[level], levels[opposite]]]
    return bands
