"""The plain average of the awake experts, or their plain majority: the baseline to beat."""

import math

from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    for i in range(len(round_.awake)):
        round_.weights[i] = 1 / len(round_.awake)
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    return math.nan


def build(settings: Settings) -> Rule:
    settings.allow_only()
    return Rule(predict, learn)
