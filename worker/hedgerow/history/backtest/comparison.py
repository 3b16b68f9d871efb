"""The combination beside each expert, the mean, the median, and the best fixed convex mix in hindsight."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median
from typing import Any, Literal

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from hedgerow.engine.plans import Plan
from hedgerow.engine.report import LearnerReport
from hedgerow.events import limits
from hedgerow.history.backtest import hindsight
from hedgerow.history.backtest.hindsight import Panel
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.cells import Ints
from hedgerow.history.read.model import History
from hedgerow.history.read.numbers import Floats

MEAN, MEDIAN, BEST_MIX = "mean", "median", "best fixed mix"


class Score(Struct):
    """One forecaster's summed loss, and the combination's over the same rounds."""

    name: str
    kind: Literal["rule", "baseline", "expert"]
    loss_name: str
    rounds: int
    loss: float
    combination_loss: float

    @property
    def means(self) -> list[float]:
        """Both losses for one round. Under square loss their roots, which have the outcome's unit."""
        means = [max(loss, 0) / max(self.rounds, 1) for loss in (self.loss, self.combination_loss)]
        return list(map(math.sqrt, means)) if self.loss_name == "square" else means


Scores = dict[tuple[str, str | None], list[Score]]


def compare(history: History, runs: Sequence[Run]) -> Scores:
    """By stream and horizon. The combination is the first run's."""
    others = [{(found.stream, found.horizon): found for found in run.learners} for run in runs]
    scores = {}
    for position, key in enumerate(history.learners):
        if (ours := others[0].get(key)) and ours.rounds:
            rivals = [(run, reports[key]) for run, reports in zip(runs[1:], others[1:], strict=True) if key in reports]
            scores[key] = [
                Score(ours.rule, "rule", ours.loss_name, ours.rounds, ours.loss, ours.loss),
                *(_rival(history, runs[0], run, position, found) for run, found in rivals),
                *_baselines(history, runs[0], position, ours),
                *(
                    Score(name, "expert", ours.loss_name, expert.rounds, expert.loss, expert.loss + expert.regret)
                    for name, expert in ours.experts.items()
                ),
            ]
    return scores


def totals(scores: Iterable[Sequence[Score]]) -> list[Score]:
    """Summed over the learners that share a loss: the rules, the baselines, and then the experts, best first."""
    groups = defaultdict(list)
    for score in (score for learner in scores for score in learner):
        groups[score.name, score.kind, score.loss_name].append((score.rounds, score.loss, score.combination_loss))
    summed = [Score(*key, *map(sum, zip(*group, strict=True))) for key, group in groups.items()]
    return sorted(summed, key=_rank)


def _rank(score: Score) -> tuple[str, int, float]:
    merit = score.loss / (score.combination_loss or 1) if score.kind == "expert" else 0
    return score.loss_name, ["rule", "baseline", "expert"].index(score.kind), merit


def _rival(history: History, first: Run, run: Run, learner: int, theirs: LearnerReport) -> Score:
    """Over the rounds that both runs scored, since a `range` or an `exclude` may be for one of them alone."""
    span = history.rounds_of(learner)
    rounds = span.start + np.flatnonzero(first.scored(span) & run.scored(span))
    losses = (_loss(history, one, one.plans.match(theirs.stream), rounds) for one in (run, first))
    return Score(theirs.rule, "rule", theirs.loss_name, len(rounds), *losses)


def _loss(history: History, run: Run, plan: Plan, rounds: Ints) -> float:
    predictions = _vectors(history, plan, run.values[rounds])
    return hindsight.total_loss(plan.method.tuning, predictions, run.outcomes[rounds])


def _baselines(history: History, run: Run, learner: int, ours: LearnerReport) -> Iterator[Score]:
    plan = run.plans.match(ours.stream)
    tuning, (rounds, experts, panel) = plan.method.tuning, _panel(history, run, learner, plan)
    combination = _loss(history, run, plan, rounds)
    losses = {
        MEAN: hindsight.mix_loss(tuning, panel, np.ones(len(experts)), np.zeros(len(experts))),
        MEDIAN: hindsight.total_loss(tuning, hindsight.medians(tuning, panel), panel.outcome),
    }
    # Votes give a search no slope to follow. Its time and memory grow with the square of the experts.
    if plan.policy.shape != "vote" and len(experts) <= limits.EXPERTS:
        losses[BEST_MIX] = min(losses[MEAN], hindsight.best_mix_loss(tuning, panel, _guess(experts, ours)))
    for name, loss in losses.items():
        yield Score(name, "baseline", ours.loss_name, len(rounds), loss, combination)


def _guess(experts: list[str], ours: LearnerReport) -> Floats:
    """Weights that fall with an expert's loss, so that a wild one does not set the scale of the search."""
    reports = [ours.experts.get(name) for name in experts]
    losses = np.array([max(found.loss, 0) / found.rounds if found else ours.loss / ours.rounds for found in reports])
    return np.asarray(1 / (1 + losses / (median(losses.tolist()) or 1)))


def _panel(history: History, run: Run, learner: int, plan: Plan) -> tuple[Ints, list[str], Panel]:
    """A learner's scored rounds, its experts, and the last forecast that the engine took from each in each."""
    advice, span = history.advice, history.rounds_of(learner)
    first, last = np.searchsorted(advice.round, [span.start, span.stop])
    entries = slice(advice.start[first], advice.start[last])
    round_ = np.repeat(advice.round[first:last], np.diff(advice.start[first : last + 1]))
    expert, forecast = advice.expert[entries], advice.forecast[entries]
    kept = run.taken[entries] & ~np.isnan(run.outcomes[span])[round_ - span.start]
    if plan.excluded:
        kept &= ~np.isin(expert, history.positions_of(plan.excluded))
    if not kept.all():
        round_, expert, forecast = round_[kept], expert[kept], forecast[kept]
    if last - first > span.stop - span.start:  # Some advice was revised.
        latest = len(expert) - 1 - np.unique((round_ * len(history.experts) + expert)[::-1], return_index=True)[1]
        round_, expert, forecast = round_[latest], expert[latest], forecast[latest]
    start = np.flatnonzero(np.append(True, round_[1:] != round_[:-1]))
    present, column = _renumber(expert)
    panel = Panel(
        np.append(start, len(expert)),
        column,
        _vectors(history, plan, forecast),
        run.outcomes[round_[start]],
    )
    return round_[start], [history.experts[i] for i in present], panel


def _renumber(expert: NDArray[np.int32]) -> tuple[NDArray[Any], Ints]:
    """The distinct experts, and each forecast's among them."""
    if expert.max() > len(expert):  # Where each stream has experts of its own, counting them all would cost too much.
        return np.unique(expert, return_inverse=True)
    present = np.bincount(expert) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[expert]


def _vectors(history: History, plan: Plan, forecasts: Floats) -> Floats:
    """Forecasts as the engine gives them to a rule."""
    shape, tuning = plan.policy.shape, plan.method.tuning
    if shape == "quantiles":
        forecasts = np.sort(forecasts[:, [float(level) in plan.policy.quantiles for level in history.components]])
    elif shape == "vote":
        forecasts = np.where(forecasts > 0, 1.0, -1.0)
    elif history.kind == "classes":
        forecasts = np.nan_to_num(forecasts) / np.nansum(forecasts, axis=1, keepdims=True)
    elif shape == "classes":
        forecasts = np.hstack([1 - forecasts, forecasts])
    if math.isfinite(tuning.low):  # Both ends are, or neither. Most policies have no range, and need no copy.
        forecasts = forecasts.clip(tuning.low, tuning.high)
    return np.ascontiguousarray(forecasts)
