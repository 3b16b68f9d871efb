"""The bias is what the blend is about to miss by.

A Kalman filter regresses the blend's errors on four signals: a quick and a slow average of its recent errors, the last
outcome less the blend, and the RMS error. The filter fits the past, so its answer is used only as far as its earlier
answers have paid off.
"""

import math
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.memos import NumberMemo
from hedgerow.rules.base.arithmetic import clip, square, zeros
from hedgerow.rules.base.fields import Fields

SIGNALS: Final = 4
MEMORY: Final = 20.0  # In rounds, of the blend's squared error.
QUICK: Final = 2.0
SLOW: Final = 10.0
PRIOR_VARIANCE: Final = 0.08  # Of each slope.
DRIFT: Final = 1e-5  # The share of its certainty that the filter gives up each round.
STALE_DRIFT: Final = 0.01
LASTING: Final = 0.6
FADE: Final = 0.995
LARGEST: Final = 3.0  # In RMS errors of the blend.

Signals = tuple[float, float, float, float]


@final
@mypyc_attr(acyclic=True)
class Bias:
    def __init__(self) -> None:
        self.mse_of_blend = 0.0  # The blend's mean squared error, over about 20 rounds.
        self.quick_residual = 0.0
        self.slow_residual = 0.0
        # The sums that regress the residual on the bias that was foreseen.
        self.payoff = 0.0
        self.stake = 0.0
        self.slopes = zeros(SIGNALS)
        # The slopes' prior covariance, less their covariance now. It is symmetric, so the lower triangle is kept.
        self.certainty = zeros(SIGNALS * (SIGNALS + 1) // 2)

    def visit(self, fields: Fields) -> None:
        self.mse_of_blend = fields.amount(self.mse_of_blend)
        self.quick_residual = fields.number(self.quick_residual)
        self.slow_residual = fields.number(self.slow_residual)
        self.visit_filter(fields)

    def visit_filter(self, fields: Fields) -> None:
        """Visit the fields that have no unit."""
        self.payoff = fields.number(self.payoff)
        self.stake = fields.amount(self.stake)
        self.slopes = fields.numbers(self.slopes)
        self.certainty = fields.numbers(self.certainty)

    def predict(self, memo: NumberMemo, last_outcome: float) -> float:
        """The bias to add to the memo's blend."""
        memo.quick_residual = self.quick_residual
        memo.slow_residual = self.slow_residual
        gap = last_outcome - memo.blend
        memo.gap_to_last = gap if abs(gap) < memo.absurd_distance else 0.0  # A rare event has begun or ended since.
        memo.rms_error = math.sqrt(self.mse_of_blend)
        foreseen = _dot(self._slopes(), _signals(memo, 1.0))
        memo.foreseen_bias = clip(foreseen, -LARGEST * memo.rms_error, LARGEST * memo.rms_error)
        # The filter fits the past. Only as much of its answer is used as has paid in advance, starting from half.
        return memo.foreseen_bias * clip((self.payoff + 2.5) / (self.stake + 5), 0.0, 1.0)

    def observe(self, residual: float, believed: float) -> float:
        """Take the outcome less the blend, and the count of believed outcomes. Returns the blend's RMS error."""
        self.quick_residual += (residual - self.quick_residual) / min(believed, QUICK)
        self.slow_residual += (residual - self.slow_residual) / min(believed, SLOW)
        self.mse_of_blend += (square(residual) - self.mse_of_blend) / min(believed, MEMORY)
        return math.sqrt(self.mse_of_blend)

    def learn(self, memo: NumberMemo, residual: float, added: float, weight: float) -> None:
        """Take a round in which the bias should have been `residual`, and was `added`. It counts as `weight` rounds."""
        signals = _signals(memo, 1.0)
        # In this unit every number below is small, so no round has much leverage.
        unit = math.sqrt(weight) / math.sqrt(self.mse_of_blend + _dot(signals, signals) / 40)
        foreseen = unit * memo.foreseen_bias
        self.payoff = FADE * self.payoff + foreseen * unit * residual
        self.stake = FADE * self.stake + square(foreseen)
        # An error that is nearly all one lasting offset says that the slopes are out of date.
        is_stale = square(self.slow_residual - added) > LASTING * self.mse_of_blend
        drift = STALE_DRIFT * square(weight) if is_stale else DRIFT
        self._filter(_signals(memo, unit), unit * residual, drift)

    def start_over(self) -> None:
        """Forget what the slopes were before the level jumped."""
        self.payoff = 0.0
        self.stake = 0.0
        self.slopes = zeros(len(self.slopes))
        self.certainty = zeros(len(self.certainty))

    def forget_errors(self, most: float) -> None:
        """The last errors say nothing of the next, whose mean square is at most this."""
        self.quick_residual = 0.0
        self.slow_residual = 0.0
        self.mse_of_blend = min(self.mse_of_blend, most)

    def _filter(self, signals: Signals, target: float, drift: float) -> None:
        gains = self._covariance_times(signals)
        variance = 1.0
        surprise = target
        slopes = self.slopes
        for i in range(i64(SIGNALS)):
            variance += _at(gains, i) * _at(signals, i)
            surprise -= slopes[i] * _at(signals, i)
        certainty = self.certainty
        cell: i64 = 0
        for i in range(i64(SIGNALS)):
            gain = _at(gains, i) / variance
            slopes[i] += gain * surprise
            for j in range(i + 1):
                certainty[cell] = (1 - drift) * (certainty[cell] + gain * _at(gains, j))
                cell += 1

    def _covariance_times(self, signals: Signals) -> Signals:
        cells = self.certainty
        return (
            _less_dot(PRIOR_VARIANCE * signals[0], (cells[0], cells[1], cells[3], cells[6]), signals),
            _less_dot(PRIOR_VARIANCE * signals[1], (cells[1], cells[2], cells[4], cells[7]), signals),
            _less_dot(PRIOR_VARIANCE * signals[2], (cells[3], cells[4], cells[5], cells[8]), signals),
            _less_dot(PRIOR_VARIANCE * signals[3], (cells[6], cells[7], cells[8], cells[9]), signals),
        )

    def _slopes(self) -> Signals:
        return self.slopes[0], self.slopes[1], self.slopes[2], self.slopes[3]


def _signals(memo: NumberMemo, unit: float) -> Signals:
    return unit * memo.quick_residual, unit * memo.slow_residual, unit * memo.gap_to_last, unit * memo.rms_error


def _dot(left: Signals, right: Signals) -> float:
    return left[0] * right[0] + left[1] * right[1] + left[2] * right[2] + left[3] * right[3]


def _less_dot(start: float, left: Signals, right: Signals) -> float:
    return start - left[0] * right[0] - left[1] * right[1] - left[2] * right[2] - left[3] * right[3]


def _at(signals: Signals, i: i64) -> float:
    """As `signals[i]`, for which compiled code would build a Python tuple."""
    if i < 2:
        return signals[1] if i else signals[0]
    return signals[2] if i == 2 else signals[3]
