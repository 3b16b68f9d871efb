"""The guarantee, proved in docs/accuracy.md. While the debt to an awake expert passes an allowance, AdaHedge predicts.

In `Round.weights`, NaN marks an expert that the screen set aside, both when predicting and when learning.
"""

import math
from typing import Final

from hedgerow.rules.auto import bound
from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Learner, Round, Tuning, inline, kernel
from hedgerow.rules.ledger import BOUND, REGRET, ROUNDS
from hedgerow.rules.losses import loss
from hedgerow.rules.weights import average

# A round's modes.
FREE: Final = 0
GUARDED: Final = 1
UNSCREENED: Final = 2  # Guarded, and nobody is set aside.

ROUNDING: Final = 1e-9
MARGIN: Final = 1 + 2 * ROUNDING


@inline
def takes_over(learner: Learner, round_: Round) -> bool:
    """Predict by AdaHedge if that is due."""
    allowance, mode = _allowance(learner), FREE
    for i in range(len(round_.awake)):
        debt = learner.experts[round_.awake[i], at.DEBT]
        if debt > allowance:
            if not math.isnan(round_.weights[i]):
                mode = max(mode, GUARDED)
            elif debt > 2 * allowance:
                mode = UNSCREENED
    round_.memo[at.MODE], round_.memo[at.ROUNDS_BEFORE] = mode, learner.ledger[ROUNDS]
    round_.memo[at.KNOWN_BEFORE] = learner.state[at.KNOWN]
    if mode != FREE:
        _hedge(learner, round_)
    return mode != FREE


@inline
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    """Returns the bound on the regret."""
    state, guarded, late = learner.state, round_.memo[at.MODE] != FREE, lag(learner, round_)
    ours, worst, hedged, screened = loss(tuning, round_.prediction, outcome), 0.0, 0.0, False
    for i in range(len(round_.awake)):
        k, regret = round_.awake[i], ours - loss(tuning, round_.forecasts[i], outcome)
        if not (guarded and _is_weighed(round_, i)):
            learner.experts[k, at.DEBT] += regret
            if math.isnan(round_.weights[i]):
                screened |= regret > 0
        worst, hedged = max(worst, regret), max(hedged, _hedged(learner, k))
    state[at.LARGEST] = max(state[at.LARGEST], worst)
    # Charging a guarded round in full lets the allowance soon outgrow a debt that a burst of outliers left.
    state[at.SQUARES] += late * (state[at.LARGEST] if guarded else worst) ** 2
    before = bound.on_hedge(state)
    if guarded:
        _learn_guarded(tuning, learner, round_, outcome)
    state[at.GAP] = max(state[at.GAP], hedged / 2)  # Only rounding can make this the larger.
    on_debt, on_hedge = bound.on_debt(state, _allowance(learner), late, screened), bound.on_hedge(state)
    # The last bound covers the debts that this round did not raise. It is NaN before the first round.
    old, new = learner.ledger[BOUND] + (on_hedge - before) * MARGIN, (on_debt + on_hedge) * MARGIN
    return float(old if old > new else new)


@inline
def lag(learner: Learner, round_: Round) -> float:
    """The outcomes since the round was predicted, its own included."""
    return float(learner.ledger[ROUNDS] - round_.memo[at.ROUNDS_BEFORE])


@kernel
def _learn_guarded(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> None:
    """Seldom needed, so it is kept out of the usual path's code."""
    state, ours, least, most = learner.state, loss(tuning, round_.prediction, outcome), 0.0, 0.0
    state[at.GAP] = max(state[at.GAP], _potential(learner))
    for i in range(len(round_.awake)):
        if _is_weighed(round_, i):
            regret = ours - loss(tuning, round_.forecasts[i], outcome)
            least, most = min(least, regret), max(most, regret)
    known, error = round_.memo[at.KNOWN_BEFORE], bound.rounding(tuning, round_.prediction, outcome, len(round_.awake))
    bound.charge(state, known, len(learner.experts), lag(learner, round_), most, most - least, error)


@inline
def _is_weighed(round_: Round, i: int) -> bool:
    mode = round_.memo[at.MODE]
    return bool(mode == UNSCREENED or (mode == GUARDED and not math.isnan(round_.weights[i])))


@kernel
def _hedge(learner: Learner, round_: Round) -> None:
    temperature, most, total = _temperature(learner), -math.inf, 0.0
    for i in range(len(round_.awake)):
        if _is_weighed(round_, i):
            most = max(most, _hedged(learner, round_.awake[i]))
    for i in range(len(round_.awake)):
        if _is_weighed(round_, i):
            round_.weights[i] = math.exp((_hedged(learner, round_.awake[i]) - most) / temperature)
            total += round_.weights[i]
    for i in range(len(round_.awake)):
        round_.weights[i] /= total
    average(round_)


@inline
def _hedged(learner: Learner, k: int) -> float:
    """The regret of the rounds in which AdaHedge weighed the expert, less what rounding may have added to it."""
    debt = learner.experts[k, at.DEBT]
    return float(learner.experts[k, REGRET] - debt - ROUNDING * abs(debt))


@inline
def _potential(learner: Learner) -> float:
    count, temperature, most, total = len(learner.experts), _temperature(learner), -math.inf, 0.0
    for k in range(count):
        most = max(most, _hedged(learner, k))
    for k in range(count):
        total += math.exp((_hedged(learner, k) - most) / temperature)
    return most + temperature * math.log(total / count)


@inline
def _allowance(learner: Learner) -> float:
    return 2 * math.sqrt(_log_experts(learner) * learner.state[at.SQUARES])


@inline
def _temperature(learner: Learner) -> float:
    return max(float(learner.state[at.GAP]) / _log_experts(learner), 1e-300)


@inline
def _log_experts(learner: Learner) -> float:
    return math.log(max(len(learner.experts), 2))
