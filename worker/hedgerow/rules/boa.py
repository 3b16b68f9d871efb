"""Bernstein online aggregation, in the form that opera 1.2.2 gives it: each expert's rate is 1 / sqrt(2.2 V).

Wintenberger (2017), "Optimal learning with Bernstein online aggregation". V sums the squares of an expert's instant
regrets. An expert with none would have an infinite rate and take all the weight, so it starts from the others' mean V.
"""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import instant_regret
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine, softmax

PENALISED_REGRET: Final = at.LEDGER_COLUMNS
SQUARES: Final = PENALISED_REGRET + 1


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    experts, usual = learner.experts, _usual_squares(learner)
    for i in range(len(round_.awake)):
        k = round_.awake[i]
        rate = _rate(experts[k, SQUARES] or usual)
        round_.weights[i] = math.log(experts[k, at.PRIOR] * rate) + rate * experts[k, PENALISED_REGRET]
    softmax(round_.weights)
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    experts, usual = learner.experts, _usual_squares(learner)
    for i in range(len(round_.awake)):
        k, regret = round_.awake[i], instant_regret(tuning, round_.prediction, round_.forecasts[i], outcome)
        experts[k, SQUARES] = (experts[k, SQUARES] or usual) + regret**2
        experts[k, PENALISED_REGRET] += regret - _rate(experts[k, SQUARES]) * regret**2
    return math.nan


@kernel
def _rate(squares: float) -> float:
    return 1 / math.sqrt(2.2 * squares) if squares > 0 else 1.0


@kernel
def _usual_squares(learner: Learner) -> float:
    total, count = 0.0, 0
    for k in range(len(learner.experts)):
        total += learner.experts[k, SQUARES]
        count += learner.experts[k, SQUARES] > 0
    return total / max(count, 1)


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return Rule(predict, learn, columns=2, gradient=settings.shape != "vote")
