"""Quantiles and class probabilities: weights that fall with an expert's recent regret."""

from hedgerow.rules import ledger as at
from hedgerow.rules.auto import guard
from hedgerow.rules.base import Learner, Round, Tuning, kernel
from hedgerow.rules.weights import average, normalise


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    round_.memo[0] = guard.is_due(learner, round_)
    if round_.memo[0]:
        return guard.predict(learner, round_)
    ours = learner.ledger[at.RECENT_LOSS] + 1e-300
    for i in range(len(round_.awake)):
        row = learner.experts[round_.awake[i]]
        round_.weights[i] = row[at.PRIOR] / min(max(1 - row[at.RECENT_REGRET] / ours, 0.01), 1e9) ** 4
    normalise(round_.weights)
    return average(round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    return guard.learn(tuning, learner, round_, outcome, round_.memo[0] != 0)
