"""Randomized weighted majority: follows one expert, drawn by the weights of weighted majority.

Littlestone and Warmuth (1994), "The weighted majority algorithm". Its guarantee is on the expected mistakes, which
is no bound on one run, so it reports none.
"""

import math

from hedgerow.rules import exponential, weighted_majority
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.settings import Settings


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    weighted_majority.weigh(tuning, learner, round_)
    # Laying the yes votes first makes the draw's meaning independent of the experts' order.
    yes = no = spelling = 0.0
    for i in range(len(round_.awake)):
        if round_.forecasts[i, 0] > 0:
            yes += round_.weights[i]
        else:
            no += round_.weights[i]
            spelling = min(spelling, round_.forecasts[i, 0])
    round_.prediction[0] = 1.0 if round_.draw < yes / (yes + no) else spelling
    return 0.0


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    exponential.update(tuning, learner, round_, outcome)
    return math.nan


def build(settings: Settings) -> Rule:
    weighted_majority.check(settings)
    settings.allow_only("eta", "prior", "seed")
    return Rule(predict, learn, columns=1, eta=weighted_majority.LARGEST_ETA, random=True)
