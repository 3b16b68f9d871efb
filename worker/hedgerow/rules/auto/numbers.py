"""Numbers: five candidate combinations, and AdaHedge over them."""

import math
from typing import Final

import numpy as np

from hedgerow.rules import ledger as at
from hedgerow.rules.auto import guard
from hedgerow.rules.base import Learner, Round, Tuning, kernel
from hedgerow.rules.losses import slope

CANDIDATES: Final = 5
SCALE, SEEN, PEAK, FADING_PEAK, BIAS, GAP, LOW, HIGH, SIGNED, LEAD = range(guard.SCALARS, guard.SCALARS + 10)
SCALARS: Final = LEAD + CANDIDATES
REGRET, SQUARES, FADING_REGRET, FADING_SQUARES, ERROR = range(guard.COLUMNS, guard.COLUMNS + 5)
COLUMNS: Final = ERROR + 1
GUARDED, CENTRE, REACH, VALUES = range(4)
MEMO: Final = VALUES + CANDIDATES
FADE: Final = 0.99


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    state, experts, memo, x, n = learner.state, learner.experts, round_.memo, round_.forecasts, len(round_.awake)
    centre = np.median(x[:, 0])
    spread = np.empty(n)
    for i in range(n):
        spread[i] = abs(x[i, 0] - centre)
    reach = 20 * max(math.sqrt(state[SCALE]), np.median(spread))
    memo[CENTRE], memo[REACH] = centre, reach if n > 2 and state[SCALE] > 0 else math.inf
    memo[GUARDED] = guard.is_due(learner, round_)
    if memo[GUARDED]:
        return guard.predict(learner, round_)
    shares, totals = np.zeros((CANDIDATES, n)), np.zeros(CANDIDATES)
    low, high = (state[LOW], state[HIGH]) if state[SEEN] else (centre, centre)
    for i in range(n):
        if spread[i] <= memo[REACH]:
            row = experts[round_.awake[i]]
            low, high = min(low, x[i, 0]), max(high, x[i, 0])
            shares[0, i] = shares[4, i] = max(row[REGRET], 0) / (row[SQUARES] + state[PEAK] + 1e-300)
            shares[1, i] = max(row[FADING_REGRET], 0) / (row[FADING_SQUARES] + state[FADING_PEAK] + 1e-300)
            shares[2, i] = 1
            shares[3, i] = 1 / (max(row[ERROR] / state[SCALE], 1e-9) if row[ERROR] and state[SCALE] else 1) ** 2
            for c in range(CANDIDATES):
                shares[c, i] *= row[at.PRIOR]
                totals[c] += shares[c, i]
    most, total, trust = -math.inf, 0.0, np.empty(CANDIDATES)
    for c in range(CANDIDATES):
        most = max(most, state[LEAD + c])
    for c in range(CANDIDATES):
        trust[c] = math.exp((state[LEAD + c] - most) / max(state[GAP] / math.log(CANDIDATES), 1e-300))
        total += trust[c]
        memo[VALUES + c] = 0
    bias = state[BIAS] / (state[SEEN] + 5)
    value = trust[4] / total * bias
    for i in range(n):
        round_.weights[i] = 0 if spread[i] <= memo[REACH] else math.nan
        for c in range(CANDIDATES):
            share = shares[c, i] / totals[c] if totals[c] > 0 else shares[2, i] / totals[2]
            memo[VALUES + c] += share * x[i, 0]
            round_.weights[i] += trust[c] / total * share
            value += trust[c] / total * share * x[i, 0]
    memo[VALUES + 4] += bias
    if centre >= 0 and not state[SIGNED]:
        low = max(low, 0)
    round_.prediction[0] = min(max(value, low, tuning.low), high, tuning.high)
    return float(trust[4] / total * bias)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    state, experts, memo, x, n = learner.state, learner.experts, round_.memo, round_.forecasts, len(round_.awake)
    bound = guard.learn(tuning, learner, round_, outcome, memo[GUARDED] != 0)
    value, scale, nearest = round_.prediction[0], math.sqrt(state[SCALE]), math.inf
    for i in range(n):
        nearest = min(nearest, abs(x[i, 0] - outcome))
        state[SIGNED] = max(state[SIGNED], x[i, 0] < 0)
    if nearest > 20 * scale > 0:
        state[SCALE] *= 2
        return bound
    state[LOW] = min(state[LOW], outcome) if state[SEEN] else outcome
    state[HIGH] = max(state[HIGH], outcome) if state[SEEN] else outcome
    state[SEEN] = FADE * state[SEEN] + 1
    state[SCALE] += ((memo[CENTRE] - outcome) ** 2 - state[SCALE]) / state[SEEN]
    cap = 3 * math.sqrt(state[SCALE])
    believed = min(max(outcome, value - cap), value + cap)
    gradient = slope(tuning, value, 0, believed)
    state[FADING_PEAK] *= FADE
    for i in range(n):
        if abs(x[i, 0] - memo[CENTRE]) <= memo[REACH]:
            row, regret = experts[round_.awake[i]], gradient * (value - x[i, 0])
            row[REGRET] += regret
            row[SQUARES] += regret**2
            row[FADING_REGRET] = FADE * row[FADING_REGRET] + regret
            row[FADING_SQUARES] = FADE * row[FADING_SQUARES] + regret**2
            state[PEAK], state[FADING_PEAK] = max(state[PEAK], regret**2), max(state[FADING_PEAK], regret**2)
            row[ERROR] = row[ERROR] or state[SCALE]
            row[ERROR] += ((x[i, 0] - outcome) ** 2 - row[ERROR]) / min(row[at.AWAKE_ROUNDS] + 1, 100)
    if memo[GUARDED]:
        return bound
    state[BIAS] = FADE * state[BIAS] + min(max(outcome - memo[VALUES], -cap), cap)
    most, total, temperature = -math.inf, 0.0, max(state[GAP] / math.log(CANDIDATES), 1e-300)
    for c in range(CANDIDATES):
        state[LEAD + c] += gradient * (value - memo[VALUES + c])
        most = max(most, state[LEAD + c])
    for c in range(CANDIDATES):
        total += math.exp((state[LEAD + c] - most) / temperature)
    state[GAP] = max(state[GAP], most + temperature * math.log(total / CANDIDATES))
    return bound
