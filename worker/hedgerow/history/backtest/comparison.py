"""The combination beside each expert, the mean, the median, and the best fixed convex mix in hindsight."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal

import numpy as np
from msgspec import Struct

from hedgerow.engine.report import LearnerReport
from hedgerow.history.backtest import hindsight
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.panel import Panel, panel_of, vectors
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
    reports = [{(found.stream, found.horizon): found for found in run.learners} for run in runs]
    scored = {i: ours for i, key in enumerate(history.learners) if (ours := reports[0].get(key)) and ours.rounds}
    panels = {i: panel_of(history, runs[0], i) for i in scored}
    guesses = {i: _guess(panel.experts, scored[i]) for i, panel in panels.items() if hindsight.can_search(panel)}
    best_mixes = hindsight.best_mix_losses({i: panels[i] for i in guesses}, guesses)
    scores = {}
    for i, ours in scored.items():
        key = history.learners[i]
        rivals = [(run, theirs[key]) for run, theirs in zip(runs[1:], reports[1:], strict=True) if key in theirs]
        scores[key] = [
            Score(ours.rule, "rule", ours.loss_name, ours.rounds, ours.loss, ours.loss),
            *(_rival(history, runs[0], run, i, theirs) for run, theirs in rivals),
            *_baselines(panels[i], _loss(history, runs[0], ours.stream, panels[i].rounds), best_mixes.get(i)),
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
    losses = (_loss(history, one, theirs.stream, rounds) for one in (run, first))
    return Score(theirs.rule, "rule", theirs.loss_name, len(rounds), *losses)


def _loss(history: History, run: Run, stream: str, rounds: Ints) -> float:
    policy = run.plans.match(stream).policy
    return float(round_losses(policy, vectors(history, policy, run.values[rounds]), run.outcomes[rounds]).sum())


def _baselines(panel: Panel, combination: float, best_mix: float | None) -> list[Score]:
    losses = {MEAN: panel.loss(panel.means()), MEDIAN: panel.loss(panel.medians())}
    if best_mix is not None:
        losses[BEST_MIX] = min(losses[MEAN], best_mix)
    rounds = len(panel.rounds)
    return [Score(name, "baseline", panel.policy.loss, rounds, loss, combination) for name, loss in losses.items()]


def _guess(experts: list[str], ours: LearnerReport) -> Floats:
    """Weights that fall with an expert's loss, so that a wild one does not set the scale of the search."""
    reports = [ours.experts.get(name) for name in experts]
    losses = np.array([max(found.loss, 0) / found.rounds if found else ours.loss / ours.rounds for found in reports])
    return np.asarray(1 / (1 + losses / (median(losses.tolist()) or 1)))
