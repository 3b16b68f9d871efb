"""The plain average of the awake experts: the baseline to beat."""

import math

from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import average


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    round_.weights[:] = 1 / len(round_.awake)
    return average(round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    return math.nan


def build(settings: Settings) -> Rule:
    return Rule(predict, learn)
