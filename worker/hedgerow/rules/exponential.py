"""Exponential weights, prior * exp(regret / temperature), on which most rules are built.

The temperature is 1 / eta, so that following the leader is an ordinary case: temperature 0. The regret is against what
was published, so a sleeper keeps its standing and a newcomer starts level with the combination.

One argument gives every bound. The potential, temperature * ln(sum of prior * exp(regret / temperature)) with the
prior normalised, starts at 0, and no regret exceeds it by more than temperature * surprise. A round raises it by at
most its mixability gap. Warming never raises it, a newcomer pulls it towards 0, and cooling raises it by at most the
fall in temperature times the surprise.
"""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Indices, Learner, Round, Tuning, kernel
from hedgerow.rules.bounds import surprise
from hedgerow.rules.losses import instant_regret, widest_spread
from hedgerow.rules.weights import TIE, normalise

REGRET: Final = at.LEDGER_COLUMNS  # The rule's first column. Unlike the ledger's, it is linearised under `gradient`.

# The scalars of a rule that calls `regret_bound`. They follow `bounds.COVERED`.
CEILING: Final = 1  # On the potential.
TEMPERATURE: Final = 2  # At which the ceiling holds.
SCALARS: Final = 3


@kernel
def weigh(learner: Learner, round_: Round, temperature: float) -> None:
    best, tie = _best(learner, round_.awake), TIE * learner.ledger[at.LOSS]
    for i in range(len(round_.awake)):
        k = round_.awake[i]
        lag = best - learner.experts[k, REGRET]
        share = math.exp(-lag / temperature) if temperature > 0 else 1.0 * (lag <= tie)
        round_.weights[i] = learner.experts[k, at.PRIOR] * share
    normalise(round_.weights)


@kernel
def update(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    """Add the round's instant regrets. Returns the largest less the smallest."""
    least, most = math.inf, -math.inf
    for i in range(len(round_.awake)):
        regret = instant_regret(tuning, round_.prediction, round_.forecasts[i], outcome)
        learner.experts[round_.awake[i], REGRET] += regret
        least, most = min(least, regret), max(most, regret)
    return most - least


@kernel
def update_with_gap(tuning: Tuning, learner: Learner, round_: Round, outcome: float, temperature: float) -> float:
    """Update, and return the mixability gap: how far the published loss exceeded the mix loss, if it did."""
    before = potential(learner, round_.awake, temperature)
    update(tuning, learner, round_, outcome)
    return max(potential(learner, round_.awake, temperature) - before, 0.0)


@kernel
def hoeffding_gap(tuning: Tuning, spread: float, temperature: float) -> float:
    """The most that the gap of a prompt weighted mean can be under a convex loss, by Hoeffding's lemma."""
    widest = widest_spread(tuning)
    spread = widest if math.isfinite(widest) else spread
    return spread / temperature * spread / 8


@kernel
def potential(learner: Learner, rows: Indices, temperature: float) -> float:
    best = _best(learner, rows)
    if temperature == 0:
        return best
    total = priors = 0.0
    for k in rows:
        total += learner.experts[k, at.PRIOR] * math.exp((learner.experts[k, REGRET] - best) / temperature)
        priors += learner.experts[k, at.PRIOR]
    return best + temperature * math.log(total / priors)


@kernel
def regret_bound(learner: Learner, temperature: float, gap: float) -> float:
    """Account for a round that was learned at this temperature, and return the bound that follows."""
    state, price = learner.state, surprise(learner)
    state[CEILING] += gap + price * max(state[TEMPERATURE] - temperature, 0.0)
    state[TEMPERATURE] = temperature
    return float(state[CEILING] + price * temperature)


@kernel
def _best(learner: Learner, rows: Indices) -> float:
    best = -math.inf
    for k in rows:
        best = max(best, learner.experts[k, REGRET])
    return best
