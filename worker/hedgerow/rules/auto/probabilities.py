"""`auto` for probabilities. An expert's form is its Bayesian posterior, kept above a floor so that it can recover."""

import math
from typing import Final

from hedgerow.rules.auto import blend, guard
from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.ledger import ROUNDS
from hedgerow.rules.losses import loss

NOISE: Final = 1.0


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    most = -math.inf
    for i in range(len(round_.awake)):
        round_.weights[i], most = 1.0, max(most, learner.experts[round_.awake[i], at.FORM])
    if not guard.takes_over(learner, round_):
        for i in range(len(round_.awake)):
            round_.scratch[i] = math.exp(learner.experts[round_.awake[i], at.FORM] - most)
        blend.weigh(learner, round_, NOISE)
    return 0.0


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    experts, count, before, after = learner.experts, len(round_.awake), 0.0, 0.0
    for i in range(count):
        mass = math.exp(experts[round_.awake[i], at.FORM])
        round_.weights[i], round_.scratch[i] = 1.0, mass * math.exp(-loss(tuning, round_.forecasts[i], outcome))
        before, after = before + mass, after + round_.scratch[i]
    # The awake experts share out the mass that they had, so a sleeper's stays as it is.
    floor = 1 / (len(experts) * (learner.ledger[ROUNDS] + 100))
    for i in range(count):
        experts[round_.awake[i], at.FORM] = math.log(max(round_.scratch[i] * before / after, floor))
    blend.learn_vectors(tuning, learner, round_, outcome, 1.0, NOISE)
    return guard.learn(tuning, learner, round_, outcome)


RULE: Final = Rule(predict, learn, scalars=at.BELIEVED, columns=at.COLUMNS, memo=at.REACH, memo_per_component=1)
