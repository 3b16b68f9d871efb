"""The bias: what the blend is about to miss by, regressed on four signals by a Kalman filter."""

import math
from typing import Final

from hedgerow.rules.auto import layout as at
from hedgerow.rules.base import Floats, Round, inline

Signals = tuple[float, float, float, float]

MEMORY: Final = 20  # In rounds, of the blend's squared error.
QUICK: Final = 2
SLOW: Final = 10
PRIOR_VARIANCE: Final = 0.08  # Of each slope.
DRIFT: Final = 1e-5  # The share of its certainty that the filter gives up each round.
STALE_DRIFT: Final = 0.01
LASTING: Final = 0.6
FADE: Final = 0.995
LARGEST: Final = 3.0  # In RMS errors of the blend.


@inline
def predict(state: Floats, round_: Round) -> float:
    """The bias to add to the blend, which is the prediction so far."""
    memo, blend, scale = round_.memo, round_.prediction[0], math.sqrt(state[at.BLEND_ERROR])
    if not state[at.BELIEVED]:
        return 0.0
    signals, foreseen = (state[at.QUICK_RESIDUAL], state[at.SLOW_RESIDUAL], state[at.LAST] - blend, scale), 0.0
    for i in range(at.SIGNALS):
        memo[at.SEEN_SIGNALS + i] = signals[i]
        foreseen += state[at.SLOPES + i] * signals[i]
    memo[at.FORESEEN] = foreseen = min(max(foreseen, -LARGEST * scale), LARGEST * scale)
    # The filter fits the past. Only as much of its answer is used as has paid in advance, starting from half.
    return foreseen * min(max(float((state[at.PAYOFF] + 2.5) / (state[at.STAKE] + 5)), 0.0), 1.0)


@inline
def observe(state: Floats, residual: float) -> float:
    """Take the outcome less the blend. Returns the blend's RMS error."""
    believed = state[at.BELIEVED]
    state[at.QUICK_RESIDUAL] += (residual - state[at.QUICK_RESIDUAL]) / min(believed, QUICK)
    state[at.SLOW_RESIDUAL] += (residual - state[at.SLOW_RESIDUAL]) / min(believed, SLOW)
    state[at.BLEND_ERROR] += (residual**2 - state[at.BLEND_ERROR]) / min(believed, MEMORY)
    return math.sqrt(state[at.BLEND_ERROR])


@inline
def learn(state: Floats, memo: Floats, residual: float, added: float, weight: float) -> None:
    """The bias should have been `residual`, and was `added`."""
    seen, size = at.SEEN_SIGNALS, 0.0
    for i in range(at.SIGNALS):
        size += memo[seen + i] ** 2
    # In this unit every number below is small, so no round has much leverage.
    unit = math.sqrt(weight) / math.sqrt(state[at.BLEND_ERROR] + size / 40)
    signals = (unit * memo[seen], unit * memo[seen + 1], unit * memo[seen + 2], unit * memo[seen + 3])
    foreseen = unit * memo[at.FORESEEN]
    state[at.PAYOFF] = FADE * state[at.PAYOFF] + foreseen * unit * residual
    state[at.STAKE] = FADE * state[at.STAKE] + foreseen**2
    # An error that is nearly all one lasting offset says that the slopes are out of date.
    stale = (state[at.SLOW_RESIDUAL] - added) ** 2 > LASTING * state[at.BLEND_ERROR]
    _filter(state, signals, unit * residual, STALE_DRIFT * weight**2 if stale else DRIFT)


@inline
def start_over(state: Floats) -> None:
    """Forget what the slopes were before the level jumped."""
    for i in range(at.PAYOFF, at.SCALARS):
        state[i] = 0


@inline
def _filter(state: Floats, signals: Signals, target: float, drift: float) -> None:
    gains = (_gain(state, signals, 0), _gain(state, signals, 1), _gain(state, signals, 2), _gain(state, signals, 3))
    variance, surprise = 1.0, target
    for i in range(at.SIGNALS):
        variance += gains[i] * signals[i]
        surprise -= state[at.SLOPES + i] * signals[i]
    for i in range(at.SIGNALS):
        gain = gains[i] / variance
        state[at.SLOPES + i] += gain * surprise
        for j in range(i + 1):
            state[_cell(i, j)] = (1 - drift) * (state[_cell(i, j)] + gain * gains[j])


@inline
def _gain(state: Floats, signals: Signals, i: int) -> float:
    """A row of the covariance, times the signals."""
    total = PRIOR_VARIANCE * signals[i]
    for j in range(at.SIGNALS):
        total -= state[_cell(max(i, j), min(i, j))] * signals[j]
    return total


@inline
def _cell(row: int, column: int) -> int:
    return at.CERTAINTY + row * (row + 1) // 2 + column
