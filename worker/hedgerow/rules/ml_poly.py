"""ML-Poly: weights in proportion to positive regret, at a rate of each expert's own, as R's opera computes them.

Gaillard, Stoltz and van Erven (2014), "A second-order bound with excess losses".
"""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import instant_regret
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine, normalise

LARGEST_SQUARE: Final = 0  # Of any expert's instant regret.
REGRET: Final = at.LEDGER_COLUMNS
SQUARES: Final = REGRET + 1


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    experts, largest, total = learner.experts, learner.state[LARGEST_SQUARE], 0.0
    for i in range(len(round_.awake)):
        k = round_.awake[i]
        pull = max(experts[k, REGRET], 0.0) / (experts[k, SQUARES] + largest) if largest > 0 else 0.0
        round_.weights[i] = experts[k, at.PRIOR] * pull
        total += round_.weights[i]
    if total == 0:
        for i in range(len(round_.awake)):
            round_.weights[i] = experts[round_.awake[i], at.PRIOR]
    normalise(round_.weights)
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    for i in range(len(round_.awake)):
        regret = instant_regret(tuning, round_.prediction, round_.forecasts[i], outcome)
        learner.experts[round_.awake[i], REGRET] += regret
        learner.experts[round_.awake[i], SQUARES] += regret**2
        learner.state[LARGEST_SQUARE] = max(learner.state[LARGEST_SQUARE], regret**2)
    return math.nan


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return Rule(predict, learn, scalars=1, columns=2, gradient=settings.shape != "vote")
