"""The bias is what the blend is about to miss by.

A Kalman filter regresses the blend's errors on eight signals. Five come from the latest rounds, and three from earlier
rounds at the same hour. The filter's answer is used as far as it has earned trust.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.memos import SIGNALS, NumberMemo
from hedgerow.rules.auto.trust import Trust
from hedgerow.rules.base.arithmetic import clip, square, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.panel import Panel

QUICK_MEMORY: Final = 2.0
SLOW_MEMORY: Final = 10.0
PERSISTENCE: Final = 6.0  # The steps ahead over which the last error's say falls to 1/e.
PRIOR_VARIANCE: Final = 0.05  # Of each slope.
DRIFT: Final = 1e-5  # The share of its certainty that the filter gives up each round.
FIRST_SHARE: Final = 0.5
# In usual errors.
LARGEST_SIGNAL: Final = 6.0
LARGEST_BIAS: Final = 3.0
LEVERAGE: Final = 40.0  # Signals whose squares sum to this make a round count half.


@final
@mypyc_attr(acyclic=True)
class Bias:
    def __init__(self) -> None:
        # What the blend missed by: last time, and on average over about 2 and about 10 rounds.
        self.last_error = 0.0
        self.quick_error = 0.0
        self.slow_error = 0.0
        self.trust = Trust()
        self.slopes = zeros(SIGNALS)
        # The slopes' prior covariance, less their covariance now. It is symmetric, so the lower triangle is kept.
        self.certainty = zeros(SIGNALS * (SIGNALS + 1) // 2)

    def visit(self, fields: Fields) -> None:
        self.last_error = fields.number(self.last_error)
        self.quick_error = fields.number(self.quick_error)
        self.slow_error = fields.number(self.slow_error)
        self.visit_filter(fields)

    def visit_filter(self, fields: Fields) -> None:
        """Visit the fields that have no unit."""
        self.trust.visit(fields)
        self.slopes = fields.numbers(self.slopes)
        self.certainty = fields.numbers(self.certainty)

    def predict(self, panel: Panel, memo: NumberMemo, last_outcome: float, usual_error: float) -> None:
        """Write the memo's bias, and the signals that led to it. The memo has its blend."""
        slot = panel.slot
        gap = last_outcome - memo.blend
        signals = memo.signals
        signals[0] = self.last_error * math.exp((1 - panel.steps_ahead) / PERSISTENCE)
        signals[1] = self.quick_error
        signals[2] = self.slow_error
        signals[3] = gap if abs(gap) < memo.reach() else 0.0  # Otherwise a rare event has begun or ended since.
        signals[4] = usual_error  # This one stands for a constant.
        if panel.has_cycle:  # A single slot would only repeat the signals above.
            signals[5] = slot.last_error
            signals[6] = slot.quick_error
            signals[7] = slot.slow_error
        limit = LARGEST_SIGNAL * usual_error
        proposed = 0.0
        for i in range(i64(SIGNALS)):
            signals[i] = clip(signals[i], -limit, limit)
            proposed += self.slopes[i] * signals[i]
        memo.proposed_bias = clip(proposed, -LARGEST_BIAS * usual_error, LARGEST_BIAS * usual_error)
        memo.bias = memo.proposed_bias * self.trust.share(FIRST_SHARE)

    def remember(self, error: float, errors_so_far: float) -> None:
        """Take what the blend missed by."""
        self.last_error = error
        self.quick_error += (error - self.quick_error) / min(errors_so_far, QUICK_MEMORY)
        self.slow_error += (error - self.slow_error) / min(errors_so_far, SLOW_MEMORY)

    def forget_errors(self) -> None:
        self.last_error = 0.0
        self.quick_error = 0.0
        self.slow_error = 0.0

    def learn(self, memo: NumberMemo, needed: float, usual_error: float, weight: float) -> None:
        """Take a round whose bias should have been `needed`. It counts as `weight` rounds."""
        noise = square(usual_error)
        for signal in memo.signals:
            noise += square(signal) / LEVERAGE
        unit = math.sqrt(noise)
        self.trust.learn(memo.proposed_bias / unit, needed / unit, weight)
        self._filter(memo.signals, needed, noise / weight)

    def _filter(self, signals: vec[float], needed: float, noise: float) -> None:
        """One step of the Kalman filter, for an observation with this variance."""
        slopes = self.slopes
        certainty = self.certainty
        gains = self._covariance_times(signals)
        variance = noise
        surprise = needed
        for i in range(i64(SIGNALS)):
            variance += gains[i] * signals[i]
            surprise -= slopes[i] * signals[i]
        variance = max(variance, noise)
        cell: i64 = 0
        for i in range(i64(SIGNALS)):
            gain = gains[i] / variance
            slopes[i] += gain * surprise
            for j in range(i + 1):
                certainty[cell] = (1 - DRIFT) * (certainty[cell] + gain * gains[j])
                cell += 1

    def _covariance_times(self, signals: vec[float]) -> vec[float]:
        certainty = self.certainty
        product = zeros(SIGNALS)
        cell: i64 = 0
        for i in range(i64(SIGNALS)):
            signal = signals[i]
            total = PRIOR_VARIANCE * signal
            for j in range(i):
                total -= certainty[cell] * signals[j]
                product[j] -= certainty[cell] * signal
                cell += 1
            product[i] = total - certainty[cell] * signal
            cell += 1
        return product
