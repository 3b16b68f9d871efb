"""Follow the leader: equal weights on the experts with the least loss so far. It has no guarantee.

Kalai and Vempala (2005), "Efficient algorithms for online decision problems", name it and show how it fails.
"""

import math

from hedgerow.rules import exponential
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    exponential.weigh(learner, round_, 0.0)
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    exponential.update(tuning, learner, round_, outcome)
    return math.nan


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient")
    return Rule(predict, learn, columns=1)
