"""The guarantee. An expert whose regret outgrows an allowance puts AdaHedge in charge of the rounds it is awake in."""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Learner, Round, Tuning, kernel
from hedgerow.rules.losses import loss
from hedgerow.rules.weights import average, softmax

# Scalars.
SQUARES: Final = 0  # The sum of each round's largest regret, squared.
OVERSHOOT: Final = 1  # The most by which the regret of the unguarded rounds ever passed the allowance.
GAP: Final = 2  # AdaHedge's summed mixability gap.
SCALARS: Final = 3

HEDGED: Final = at.LEDGER_COLUMNS  # The part of an expert's regret that came from guarded rounds.
COLUMNS: Final = HEDGED + 1


@kernel
def is_due(learner: Learner, round_: Round) -> bool:
    allowance = _allowance(learner)
    due = False
    for k in round_.awake:
        due |= learner.experts[k, at.REGRET] - learner.experts[k, HEDGED] > allowance
    return due


@kernel
def predict(learner: Learner, round_: Round) -> float:
    temperature, most = _temperature(learner), -math.inf
    for k in round_.awake:
        most = max(most, learner.experts[k, HEDGED])
    for i in range(len(round_.awake)):
        round_.weights[i] = (learner.experts[round_.awake[i], HEDGED] - most) / temperature
    softmax(round_.weights)
    return average(round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float, guarded: bool) -> float:
    state, experts = learner.state, learner.experts
    ours, largest, unguarded = loss(tuning, round_.prediction, outcome), 0.0, 0.0
    for i in range(len(round_.awake)):
        k, regret = round_.awake[i], ours - loss(tuning, round_.forecasts[i], outcome)
        largest = max(largest, regret)
        if guarded:
            experts[k, HEDGED] += regret
        unguarded = max(unguarded, experts[k, at.REGRET] - experts[k, HEDGED])
    state[SQUARES] += largest**2
    state[OVERSHOOT] = max(state[OVERSHOOT], unguarded - _allowance(learner))
    if guarded:
        state[GAP] = max(state[GAP], _potential(learner))
    return float(_allowance(learner) + state[OVERSHOOT] + 2 * state[GAP])


@kernel
def _potential(learner: Learner) -> float:
    count, temperature, most, total = len(learner.experts), _temperature(learner), -math.inf, 0.0
    for k in range(count):
        most = max(most, learner.experts[k, HEDGED])
    for k in range(count):
        total += math.exp((learner.experts[k, HEDGED] - most) / temperature)
    return most + temperature * math.log(total / count)


@kernel
def _allowance(learner: Learner) -> float:
    return 2 * math.sqrt(math.log(max(len(learner.experts), 2)) * learner.state[SQUARES])


@kernel
def _temperature(learner: Learner) -> float:
    return max(float(learner.state[GAP]) / math.log(max(len(learner.experts), 2)), 1e-300)
