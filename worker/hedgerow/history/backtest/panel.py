"""One learner's scored rounds, with the forecasts that the engine took in each."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.policy import Policy
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History
from hedgerow.rules.base.losses import LEAST_PROBABILITY

BLOCK_NUMBERS = 2**18  # A long panel is worked through in blocks of this size, so that no large copy is made.


@dataclass
class ScoredPanel:
    """The experts differ from round to round, so all forecasts lie in one long array, in the order of their rounds.

    Those of round `t` run from `start[t]` up to `start[t + 1]`.
    """

    policy: Policy
    rounds: Ints
    """The rounds' positions in the history."""
    outcomes: Floats
    losses: Floats
    """The combination's loss in each round."""
    experts: list[str]
    start: Ints
    expert: NDArray[Any]
    """Who made each forecast, as a position among `experts`."""
    forecasts: Floats
    excluded: dict[str, tuple[Ints, Floats]] = field(default_factory=dict)
    """Each excluded expert's positions among the rounds, and its forecasts. They are scored, and are in no baseline."""

    def losses_of(self, predictions: Floats) -> Floats:
        """The loss in each round of a forecaster who predicted them all."""
        return round_losses(self.policy, predictions, self.outcomes)

    def sums_by_expert(self) -> tuple[Ints, Floats, Floats]:
        """Each expert's number of rounds, its loss, and the combination's loss over those rounds."""
        sums = np.zeros((3, len(self.experts)))
        step = max(1, BLOCK_NUMBERS * len(self.rounds) // self.forecasts.size)
        for first in range(0, len(self.rounds), step):
            block = slice(first, first + step)
            start = self.start[first : block.stop + 1]
            entries = slice(start[0], start[-1])
            awake = np.diff(start)
            theirs = round_losses(self.policy, self.forecasts[entries], self.outcomes[block].repeat(awake))
            ours = self.losses[block].repeat(awake)
            sums += [np.bincount(self.expert[entries], terms, len(self.experts)) for terms in (None, theirs, ours)]
        return sums[0].astype(np.int64), sums[1], sums[2]

    def regrets_against(self, expert: str) -> Floats:
        """The combination's loss minus the expert's in each round, and 0 where the expert slept."""
        regrets = np.zeros(len(self.rounds))
        if expert in self.excluded:
            rounds, forecasts = self.excluded[expert]
            regrets[rounds] = self.losses[rounds] - round_losses(self.policy, forecasts, self.outcomes[rounds])
        elif expert in self.experts:
            entries = np.flatnonzero(self.expert == self.experts.index(expert))
            rounds = self.start.searchsorted(entries, side="right") - 1
            theirs = round_losses(self.policy, self.forecasts[entries], self.outcomes[rounds])
            regrets[rounds] = self.losses[rounds] - theirs
        return regrets

    def means(self) -> Floats:
        """The plain average of each round's forecasts."""
        return np.asarray(np.add.reduceat(self.forecasts, self.start[:-1]) / np.diff(self.start)[:, None])

    def medians(self) -> Floats:
        """The median of each round's forecasts. Class probabilities are then scaled to add up to 1."""
        awake = np.diff(self.start)
        width = self.forecasts.shape[1]
        medians = np.empty((len(awake), width))
        for count in np.unique(awake).tolist():
            alike = np.flatnonzero(awake == count)
            for chosen in np.array_split(alike, 1 + len(alike) * count * width // BLOCK_NUMBERS):
                ordered = self.forecasts[self.start[chosen, None] + np.arange(count)]
                ordered.sort(axis=1)
                medians[chosen] = (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
        if self.policy.shape == "classes":
            medians[~medians.any(axis=1)] = 1
            medians /= medians.sum(axis=1, keepdims=True)
        return medians

    def table(self, rounds: int) -> Floats:
        """The forecasts by expert, round and component, with NaN for sleepers. It has room for this many rounds."""
        every = np.arange(len(self.experts))
        if len(self.expert) == rounds * len(every) and (self.expert.reshape(rounds, -1) == every).all():
            return self.forecasts.reshape(rounds, len(every), -1).swapaxes(0, 1)  # Nobody sleeps, so nothing is copied.
        table = np.full((len(self.experts), rounds, self.forecasts.shape[1]), np.nan)
        table[self.expert, np.arange(len(self.rounds), dtype=np.int32).repeat(np.diff(self.start))] = self.forecasts
        return table


def scored_learners(history: History, run: Run) -> list[int]:
    """The positions of the learners that have a scored round."""
    return np.flatnonzero(np.bincount(history.rounds.learner[run.scored(slice(None))])).tolist()


def panel_of(history: History, run: Run, span: slice) -> ScoredPanel:
    """The panel of a span of one learner's rounds, at least one of which is scored.

    Where an expert revised its forecast, the last one stands.
    """
    stream, _ = history.learners[history.rounds.learner[span.start]]
    policy = run.plans.match(stream).policy
    first, end = history.advice.round.searchsorted([span.start, span.stop])
    rounds = history.advice.round[first:end]
    start = history.advice.start[first : end + 1]
    entries = slice(start[0], start[-1])
    start = start - start[0] if start[0] else start
    expert = history.advice.expert[entries]
    forecasts = history.advice.forecast[entries]

    kept = run.taken[entries] & run.scored(span)[rounds - span.start].repeat(np.diff(start))
    is_revised = len(rounds) > span.stop - span.start
    excluded = {}
    if is_revised or policy.exclude or not kept.all():  # Otherwise the history's own arrays serve, with no copy.
        round_ = rounds.repeat(np.diff(start))
        if is_revised:
            kept[kept] = _is_last(round_[kept] * len(history.experts) + expert[kept])
        for position in history.positions_of(policy.exclude):
            if (theirs := kept & (expert == position)).any():
                excluded[history.experts[position]] = round_[theirs], vectors(history, policy, forecasts[theirs])
                kept &= ~theirs
        rounds, start = np.unique(round_[kept], return_index=True)
        start = np.append(start, kept.sum())
        expert = expert[kept]
        forecasts = forecasts[kept]

    present = np.unique(expert)
    return ScoredPanel(
        policy,
        rounds=rounds,
        outcomes=run.outcomes[rounds],
        losses=losses_of(history, policy, run.values[rounds], run.outcomes[rounds]),
        experts=[history.experts[i] for i in present],
        start=start,
        expert=expert if present[-1] < len(present) else present.searchsorted(expert),
        forecasts=vectors(history, policy, forecasts),
        excluded={name: (rounds.searchsorted(theirs), values) for name, (theirs, values) in excluded.items()},
    )


def vectors(history: History, policy: Policy, forecasts: Floats) -> Floats:
    """Turn rows in the history's columns into the vectors that the engine gives to a rule, and that losses take."""
    if policy.shape == "quantiles":
        forecasts = np.sort(forecasts[:, [float(level) in policy.quantiles for level in history.components]])
    elif policy.shape == "vote":
        forecasts = np.where(forecasts > 0, 1.0, -1.0)
    elif history.kind == "classes":
        forecasts = np.nan_to_num(forecasts) / np.nansum(forecasts, axis=1, keepdims=True)
    elif policy.shape == "classes":
        forecasts = np.hstack([1 - forecasts, forecasts])
    if policy.range:
        forecasts = forecasts.clip(*policy.range)
    if policy.loss in ("log", "relative_entropy"):
        forecasts = forecasts.clip(LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    return forecasts


def losses_of(history: History, policy: Policy, predictions: Floats, outcomes: Floats) -> Floats:
    """The loss of each prediction, which is a row in the history's columns."""
    return round_losses(policy, vectors(history, policy, predictions), outcomes)


def combination_losses(history: History, run: Run) -> dict[str, tuple[Ints, Floats]]:
    """By the loss's name, the scored rounds and the combination's loss in each."""
    scored = np.flatnonzero(run.scored(slice(None)))
    parts = defaultdict(list)
    for plan, follows in run.followers(history, scored):
        rounds = scored[follows]
        losses = losses_of(history, plan.policy, run.values[rounds], run.outcomes[rounds])
        parts[plan.policy.loss].append((rounds, losses))
    return {
        name: (np.concatenate([rounds for rounds, _ in part]), np.concatenate([losses for _, losses in part]))
        for name, part in parts.items()
    }


def _is_last(keys: Ints) -> NDArray[np.bool_]:
    last = np.zeros(len(keys), bool)
    last[::-1][np.unique(keys[::-1], return_index=True)[1]] = True
    return last
