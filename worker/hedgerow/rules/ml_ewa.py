"""ML-EWA: exponential weights at a rate of each expert's own, as R's opera computes them.

It applies the multiple learning rates of Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess
losses", to exponential weights.
"""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.bounds import log_experts
from hedgerow.rules.losses import instant_regret
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine, softmax

REGRET: Final = at.LEDGER_COLUMNS
SQUARES: Final = REGRET + 1


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    experts, rate = learner.experts, math.sqrt(log_experts(learner))
    for i in range(len(round_.awake)):
        k = round_.awake[i]
        lead = experts[k, REGRET] / math.sqrt(experts[k, SQUARES]) if experts[k, SQUARES] > 0 else 0.0
        round_.weights[i] = math.log(experts[k, at.PRIOR]) + rate * lead
    softmax(round_.weights)
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    for i in range(len(round_.awake)):
        regret = instant_regret(tuning, round_.prediction, round_.forecasts[i], outcome)
        learner.experts[round_.awake[i], REGRET] += regret
        learner.experts[round_.awake[i], SQUARES] += regret**2
    return math.nan


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return Rule(predict, learn, columns=2, gradient=settings.shape != "vote")
