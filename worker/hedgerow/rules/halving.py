"""Halving: the majority of the experts that have made no mistake. With none of them awake, that of the leaders.

Littlestone (1988), "Learning quickly when irrelevant attributes abound", after Barzdin and Freivalds (1972).
"""

import math
from typing import Final

from hedgerow.rules import bounds, exponential
from hedgerow.rules import ledger as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import loss
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import normalise, vote

MISTAKES: Final = exponential.REGRET + 1


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    flawless = 0.0
    for i in range(len(round_.awake)):
        k = round_.awake[i]
        round_.weights[i] = 0.0 if learner.experts[k, MISTAKES] else learner.experts[k, at.PRIOR]
        flawless += round_.weights[i]
    if flawless:
        normalise(round_.weights)
    else:
        exponential.weigh(learner, round_, 0.0)
    return vote(round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    exponential.update(tuning, learner, round_, outcome)
    likeliest = 0.0  # The largest prior of a flawless expert.
    for i in range(len(round_.awake)):
        k = round_.awake[i]
        learner.experts[k, MISTAKES] += loss(tuning, round_.forecasts[i], outcome)
        if not learner.experts[k, MISTAKES]:
            likeliest = max(likeliest, learner.experts[k, at.PRIOR])
    if likeliest and learner.ledger[at.TEXTBOOK]:
        return math.log2(bounds.total_prior(learner) / likeliest)
    return math.nan


def build(settings: Settings) -> Rule:
    settings.require_loss("zero_one", because="counts votes")
    settings.allow_only("prior")
    return Rule(predict, learn, columns=2)
