"""The combination beside each expert, the mean, the median, and the best fixed convex mix in hindsight."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import median
from typing import Literal, get_args

import numpy as np
from msgspec import Struct

from hedgerow.engine.report import LearnerReport
from hedgerow.history.backtest import hindsight
from hedgerow.history.backtest.panel import ScoredPanel, losses_of, panel_of
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.arrays import Floats
from hedgerow.history.read.model import History

MEAN, MEDIAN, BEST_MIX = "mean", "median", "best fixed mix"

# "without" is the combination, run again without the expert of that name.
Role = Literal["rule", "baseline", "expert", "without"]


class Score(Struct):
    """One forecaster's summed loss, and the combination's over the same rounds."""

    name: str
    kind: Role
    loss_name: str
    rounds: int
    loss: float
    combination_loss: float

    @property
    def means(self) -> list[float]:
        """Both losses for one round. Under square loss their roots, which have the outcome's unit."""
        means = [max(loss, 0) / max(self.rounds, 1) for loss in (self.loss, self.combination_loss)]
        return list(map(math.sqrt, means)) if self.loss_name == "square" else means

    @property
    def measure(self) -> str:
        """What `means` are called."""
        return "RMSE" if self.loss_name == "square" else f"mean {self.loss_name} loss"

    @property
    def change(self) -> float | None:
        """From this forecaster to the combination. Below zero is a gain."""
        theirs, ours = self.means
        return ours / theirs - 1 if theirs else None

    @property
    def cost(self) -> float | None:
        """From the combination to this forecaster. Above zero is a loss."""
        theirs, ours = self.means
        return theirs / ours - 1 if ours else None


Scores = dict[tuple[str, str | None], list[Score]]


def compare(history: History, runs: Sequence[Run]) -> Scores:
    """By stream and horizon. The combination is the first run's."""
    reports = [{(found.stream, found.horizon): found for found in run.learners} for run in runs]
    scored = {i: ours for i, key in enumerate(history.learners) if (ours := reports[0].get(key)) and ours.rounds}
    panels = {i: panel_of(history, runs[0], history.rounds_of(i)) for i in scored}
    guesses = {i: _guess(panel.experts, scored[i]) for i, panel in panels.items() if hindsight.can_search(panel)}
    best_mixes = hindsight.best_mix_losses({i: panels[i] for i in guesses}, guesses)
    scores = {}
    for i, ours in scored.items():
        key = history.learners[i]
        rule, *experts = ledger_scores(ours)
        rivals = [(run, theirs[key]) for run, theirs in zip(runs[1:], reports[1:], strict=True) if key in theirs]
        combination = float(losses_of(history, runs[0], panels[i].policy, panels[i].rounds).sum())
        scores[key] = [
            rule,
            *(rival_score(history, runs[0], run, i, theirs.rule, "rule") for run, theirs in rivals),
            *_baselines(panels[i], combination, best_mixes.get(i)),
            *experts,
        ]
    return scores


def ledger_scores(learner: LearnerReport) -> list[Score]:
    """The combination's, then the experts'."""
    scores = [Score(learner.rule, "rule", learner.loss_name, learner.rounds, learner.loss, learner.loss)]
    for name, expert in learner.experts.items():
        scores.append(Score(name, "expert", learner.loss_name, expert.rounds, expert.loss, expert.loss + expert.regret))
    return scores


def rival_score(history: History, first: Run, rival: Run, learner: int, name: str, kind: Role) -> Score:
    """Over the rounds that both runs scored, since a `range` or an `exclude` may be for one of them alone."""
    stream, _ = history.learners[learner]
    span = history.rounds_of(learner)
    rounds = span.start + np.flatnonzero(first.scored(span) & rival.scored(span))
    losses = (losses_of(history, run, run.plans.match(stream).policy, rounds).sum() for run in (rival, first))
    return Score(name, kind, first.plans.match(stream).policy.loss, len(rounds), *map(float, losses))


def totals(scores: Iterable[Sequence[Score]]) -> list[Score]:
    """Summed over the learners that share a loss: the rules, the baselines, and then the experts, best first."""
    groups = defaultdict(list)
    for score in (score for learner in scores for score in learner):
        groups[score.name, score.kind, score.loss_name].append((score.rounds, score.loss, score.combination_loss))
    summed = [Score(*key, *map(sum, zip(*group, strict=True))) for key, group in groups.items()]
    return sorted(summed, key=_rank)


def best_expert(scores: Sequence[Score]) -> Score:
    """Among those awake at least half as often as the most regular one, since a few rounds prove little."""
    experts = [score for score in scores if score.kind == "expert"]
    most = max(score.rounds for score in experts)
    return min((score for score in experts if 2 * score.rounds >= most), key=_rank)


def _rank(score: Score) -> tuple[str, int, float]:
    ratio = score.loss / (score.combination_loss or 1)
    merit = {"expert": ratio, "without": -ratio}.get(score.kind, 0)
    return score.loss_name, get_args(Role).index(score.kind), merit


def _baselines(panel: ScoredPanel, combination: float, best_mix: float | None) -> list[Score]:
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
