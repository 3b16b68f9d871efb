"""Scoring a run: the combination against other rules, the mean, the median, the best fixed mix and each expert.

Two losses can be compared only if they cover the same rounds. An expert who skips the largest stream has a small loss
without being any good. So each `Score` carries the combination's loss over exactly the rounds that the rival forecast.
Losses are sums, so the scores of several learners add up with `totals`.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, get_args

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from hedgerow.history.backtest import hindsight, wording
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.panel import ScoredPanel, losses_of, panel_of, scored_learners, vectors
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History
from hedgerow.history.read.options import quote

MEAN, MEDIAN, BEST_MIX = "mean", "median", "best fixed mix"

# A "rule" is the combination under that rule. "without" is the combination, run again without the expert of that name.
Role = Literal["rule", "baseline", "expert", "without"]


class Score(Struct):
    """One forecaster's summed loss, and the combination's over the same rounds."""

    name: str
    kind: Role
    loss_name: str
    rounds: int
    loss: float
    combination_loss: float

    @classmethod
    def of(cls, name: str, kind: Role, loss_name: str, theirs: Floats, ours: Floats) -> "Score":
        """Sum the forecaster's and the combination's losses, which are given round by round."""
        return cls(name, kind, loss_name, len(ours), float(theirs.sum()), float(ours.sum()))

    @property
    def means(self) -> list[float]:
        """The forecaster's mean loss and the combination's. Under square loss they are RMSEs, in the outcome's unit."""
        means = [max(loss, 0) / max(self.rounds, 1) for loss in (self.loss, self.combination_loss)]
        return list(map(math.sqrt, means)) if self.loss_name == "square" else means

    @property
    def measure(self) -> str:
        """What the `means` are called."""
        return "RMSE" if self.loss_name == "square" else f"mean {self.loss_name} loss"

    @property
    def ratio(self) -> float:
        """The combination's mean over this forecaster's, for ranking. It is finite even against a perfect one."""
        theirs, ours = self.means
        return 1 if theirs == ours else ours / max(theirs, wording.TIE * ours)

    @property
    def change(self) -> float | None:
        """The relative change from this forecaster's mean to the combination's. Below zero, the combination wins."""
        theirs, ours = self.means
        return ours / theirs - 1 if theirs > wording.TIE * ours else None  # Less than that is a perfect forecaster's.

    @property
    def cost(self) -> float | None:
        """The relative change from the combination's mean to this forecaster's. Above zero, the combination wins."""
        theirs, ours = self.means
        return theirs / ours - 1 if ours > wording.TIE * theirs else None


Scores = dict[tuple[str, str | None], list[Score]]  # By stream and horizon.


def score_panel(panel: ScoredPanel) -> list[Score]:
    """One learner's scores: the combination's, the mean's, and then each expert's."""
    policy = panel.policy
    sums = zip(panel.experts, *(column.tolist() for column in panel.sums_by_expert()), strict=True)
    return [
        Score.of(policy.rule, "rule", policy.loss, panel.losses, panel.losses),
        _baseline(panel, MEAN, panel.means()),
        *(Score(name, "expert", policy.loss, rounds, theirs, ours) for name, rounds, theirs, ours in sums),
    ]


def score_excluded(panel: ScoredPanel) -> list[Score]:
    """The scores of the experts whom the policy excludes."""
    scores = []
    for name, (rounds, forecasts) in panel.excluded.items():
        theirs = round_losses(panel.policy, forecasts, panel.outcomes[rounds])
        scores.append(Score.of(name, "expert", panel.policy.loss, theirs, panel.losses[rounds]))
    return scores


def score_run(history: History, run: Run) -> list[Score]:
    """The scores of `score_panel` and `score_excluded`, summed over all learners."""
    spans = map(history.rounds_of, scored_learners(history, run))
    panels = (panel_of(history, run, span) for span in spans)
    return overall(score_panel(panel) + score_excluded(panel) for panel in panels)


def compare(history: History, runs: Sequence[Run]) -> Scores:
    """Each learner's scores against every rival. The first run is the combination, and the others are rival rules."""
    first, *others = runs
    panels = {i: panel_of(history, first, history.rounds_of(i)) for i in scored_learners(history, first)}
    plain = {i: score_panel(panel) for i, panel in panels.items()}
    guesses = {i: _guess_weights(plain[i]) for i, panel in panels.items() if hindsight.can_search(panel)}
    best_mixes = hindsight.best_mix_losses({i: panels[i] for i in guesses}, guesses)
    scores = {}
    for i, (ours, mean, *experts) in plain.items():
        stream, _ = key = history.learners[i]
        rules = [rival_score(history, first, run, i, run.plans.match(stream).policy.rule, "rule") for run in others]
        baselines = [*_given_baselines(history, panels[i]), mean, _baseline(panels[i], MEDIAN, panels[i].medians())]
        if i in best_mixes:
            # The search is approximate. The mean is a fixed mix too, and so is an expert who never slept.
            least = min(best_mixes[i], *(score.loss for score in (mean, *experts) if score.rounds == ours.rounds))
            baselines.append(Score(BEST_MIX, "baseline", ours.loss_name, ours.rounds, least, ours.loss))
        scores[key] = [ours, *rules, *baselines, *experts, *score_excluded(panels[i])]
    return scores


def rival_score(history: History, first: Run, rival: Run, learner: int, name: str, kind: Role) -> Score:
    """Score another run over the rounds that both scored. A `range` or an `exclude` may be for one of them alone."""
    stream, _ = history.learners[learner]
    span = history.rounds_of(learner)
    rounds = span.start + np.flatnonzero(first.scored(span) & rival.scored(span))
    theirs, ours = (
        losses_of(history, run.plans.match(stream).policy, run.values[rounds], run.outcomes[rounds])
        for run in (rival, first)
    )
    return Score.of(name, kind, first.plans.match(stream).policy.loss, theirs, ours)


def baselines_in(history: History, panel: ScoredPanel) -> dict[str, tuple[Ints, Floats]]:
    """The history's own baselines that predicted any of a panel's rounds: their places in it, and the predictions."""
    found = {}
    for name, values in history.baselines.items():
        places = np.flatnonzero(~np.isnan(values[panel.rounds]).all(axis=1))
        predictions = vectors(history, panel.policy, values[panel.rounds[places]])
        is_whole = ~np.isnan(predictions).any(axis=1)  # It may lack a level that this policy asks for.
        if is_whole.any():
            found[name] = places[is_whole], predictions[is_whole]
    return found


def score_baselines(history: History, run: Run) -> list[Score]:
    """The scores of the history's own baselines, summed over all learners."""
    spans = map(history.rounds_of, scored_learners(history, run) if history.baselines else ())
    return totals(list(_given_baselines(history, panel_of(history, run, span))) for span in spans)


def score_leads(history: History, run: Run) -> list[Score]:
    """Score each lead of `refresh` against the first predictions of the same rounds."""
    refreshed = run.refreshed
    is_scored = run.scored(slice(None))[refreshed.rounds]
    scores = []
    for plan, follows in run.followers(history, refreshed.rounds):
        policy = plan.policy
        for lead in plan.leads:
            chosen = is_scored & follows & (refreshed.horizons == lead.horizon)
            rounds = refreshed.rounds[chosen]
            if len(rounds):
                again = losses_of(history, policy, refreshed.values[chosen], run.outcomes[rounds])
                first = losses_of(history, policy, run.values[rounds], run.outcomes[rounds])
                scores.append(Score.of(lead.horizon, "rule", policy.loss, again, first))
    return totals([scores])


def score_unkept(history: History, run: Run) -> None:
    """Correct the run's reports of the streams in which a revision came after its round was no longer kept.

    The engine could not learn such a revision, so its own sums still rest on the older value.
    """
    revised = {history.streams[i] for i in np.unique(run.releases.stream[run.unkept.among]).tolist()}
    positions = {key: i for i, key in enumerate(history.learners)}
    for report in run.learners:
        if not report.rounds or report.stream not in revised:
            continue
        span = history.rounds_of(positions[report.stream, report.horizon])
        panel = panel_of(history, run, span)
        ours, mean, *experts = score_panel(panel)
        for score in experts + score_excluded(panel):
            if expert := report.experts.get(score.name):
                expert.loss = score.loss
                expert.regret = score.combination_loss - score.loss
        report.loss = ours.loss
        report.average_loss = mean.loss
        report.regret = max(score.combination_loss - score.loss for score in experts)
        report.regret_bound = None  # The bound holds only for the outcomes that were learned.


def totals(scores: Iterable[Sequence[Score]]) -> list[Score]:
    """Add up several learners' scores. Under each loss come the rules, the baselines, and the experts, best first."""
    groups = defaultdict(list)
    for score in (score for learner in scores for score in learner):
        groups[score.name, score.kind, score.loss_name].append((score.rounds, score.loss, score.combination_loss))
    summed = [Score(*key, *map(sum, zip(*group, strict=True))) for key, group in groups.items()]
    return sorted(summed, key=_rank)


def overall(scores: Iterable[Sequence[Score]]) -> list[Score]:
    """The `totals` of learners whose scores each start with the combination's own.

    The combination gets one row under each loss, even where its streams follow different rules.
    """
    learners = list(scores)
    rules: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for ours, *_ in learners:
        rules[ours.loss_name][ours.name] = None
    return totals([replace(ours, name=", ".join(rules[ours.loss_name])), *rivals] for ours, *rivals in learners)


def best_rule(scores: Sequence[Score]) -> Score | None:
    """The rule that did best against the first. None if there is only one, or the best two tie."""
    rules = sorted((score for score in scores if score.kind == "rule" and score.rounds), key=lambda score: -score.ratio)
    return rules[0] if len(rules) > 1 and not wording.ties(rules[0].ratio, rules[1].ratio) else None


def best_expert(scores: Sequence[Score]) -> Score:
    """The expert who did best against the combination, over the expert's own rounds.

    A few rounds prove little, so only those count who forecast at least half as often as the most regular one.
    """
    experts = [score for score in scores if score.kind == "expert"]
    most = max(score.rounds for score in experts)
    return min((score for score in experts if 2 * score.rounds >= most), key=_rank)


def against_best_expert(scores: Sequence[Score]) -> str:
    """A sentence that follows one about the combination's score, and sets it against the best expert's."""
    best = best_expert(scores)
    theirs, ours = wording.side_by_side(*best.means)
    if best.rounds == scores[0].rounds:
        return f"The best expert, {quote(best.name)}, has {theirs}."
    return (
        f"The best expert, {quote(best.name)}, forecast {best.rounds:,} of those {scores[0].rounds:,} rounds. "
        f"Over them it has {theirs}, and the combination {ours}."
    )


def table_rows(scores: Sequence[Score]) -> list[list[str]]:
    """The scores under one loss, as text: name, rounds, mean loss, the combination's over those rounds, and change."""
    rules = [score.means[0] for score in scores if score.kind == "rule"]
    digits = wording.digits_to_tell_apart([rules, *(score.means for score in scores)])
    rows = []
    for score in scores:
        name = f"combination ({score.name})" if score.kind == "rule" else score.name
        theirs, ours = (wording.number(mean, digits) for mean in score.means)
        comparison = ["", ""] if score is scores[0] else [ours, wording.change(*score.means)]
        rows.append([name, f"{score.rounds:,}", theirs, *comparison])
    return rows


def worth_table_rows(scores: Sequence[Score]) -> list[list[str]]:
    """The scores without each expert, as text: name, rounds, mean loss with the expert and without it, and change."""
    digits = wording.digits_to_tell_apart(score.means for score in scores)
    rows = []
    for score in scores:
        without, ours = score.means
        figures = wording.number(ours, digits), wording.number(without, digits)
        rows.append([score.name, f"{score.rounds:,}", *figures, wording.change(ours, without)])
    return rows


def _rank(score: Score) -> tuple[str, int, float]:
    ratio = score.loss / score.combination_loss if score.combination_loss else math.inf if score.loss else 1
    merit = {"expert": ratio, "without": -ratio}.get(score.kind, 0)
    return score.loss_name, get_args(Role).index(score.kind), merit


def _baseline(panel: ScoredPanel, name: str, predictions: Floats) -> Score:
    return Score.of(name, "baseline", panel.policy.loss, panel.losses_of(predictions), panel.losses)


def _given_baselines(history: History, panel: ScoredPanel) -> Iterator[Score]:
    for name, (places, predictions) in baselines_in(history, panel).items():
        theirs = round_losses(panel.policy, predictions, panel.outcomes[places])
        yield Score.of(name, "baseline", panel.policy.loss, theirs, panel.losses[places])


def _guess_weights(scores: list[Score]) -> Floats:
    """Weights that fall with an expert's loss, so that a wild expert does not set the scale of the search."""
    losses = np.array([max(score.loss, 0) / score.rounds for score in scores if score.kind == "expert"])
    return np.asarray(1 / (1 + losses / (np.median(losses) or 1)))
