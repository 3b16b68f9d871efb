"""What the parts of `auto` note when they predict."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.memo import IntervalMemo, Memo

# Distances, in yardsticks. A yardstick is how far the median forecast usually is from the outcome.
UNUSUAL: Final = 3.0
SUSPECT: Final = 6.0
ABSURD: Final = 20.0

SIGNALS: Final = 8  # How many the bias is regressed on.

# The guard's modes.
FREE: Final = 0
GUARDED: Final = 1
UNSCREENED: Final = 2  # Guarded, and nobody is set aside.


@mypyc_attr(acyclic=True)
class AutoMemo(Memo):
    def __init__(self, width: i64) -> None:
        super().__init__(width)
        self.mode: i64 = FREE
        self.known_experts = 0.0  # As the bound had it.
        self.median = 0.0  # The median of the advice.
        self.yardstick = 0.0  # How far the outcome might well be from that median.
        self.doubts_zeros = False  # Whether a forecast of exactly 0 may be a feed that has failed.
        self.centre = 0.0  # The median, or the forecast of a dissenter with whom the screen sided.

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.mode = fields.count(self.mode)
        self.known_experts = fields.amount(self.known_experts)
        self.median = fields.number(self.median)
        self.yardstick = fields.amount(self.yardstick)
        self.doubts_zeros = fields.flag(self.doubts_zeros)
        self.centre = fields.number(self.centre)

    def reach(self) -> float:
        """How far from the centre a number is absurd. From a dissenter, that is half way to the median."""
        return ABSURD * self.yardstick if self.centre == self.median else abs(self.centre - self.median) / 2


@mypyc_attr(acyclic=True)
class VectorMemo(AutoMemo):
    """For quantiles and probabilities."""

    def __init__(self, width: i64) -> None:
        super().__init__(width)
        self.contrasts = zeros(width)  # For each component: the mean by record, less the mean by form.

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.contrasts = fields.numbers(self.contrasts)


@final
@mypyc_attr(acyclic=True)
class QuantileMemo(VectorMemo):
    def __init__(self, width: i64) -> None:
        super().__init__(width)
        self.blend = zeros(width)  # The quantiles before any widening.
        self.unit = 0.0  # What the widening's shifts are multiples of.

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.blend = fields.numbers(self.blend)
        self.unit = fields.amount(self.unit)


@final
@mypyc_attr(acyclic=True)
class MarginMemo:
    def __init__(self, intervals: IntervalMemo) -> None:
        self.advice = 0.0  # The weighted mean of the forecasts.
        self.mean = 0.0  # The prediction of the outcome's mean.
        self.intervals = intervals

    def visit(self, fields: Fields) -> None:
        self.advice = fields.number(self.advice)
        self.mean = fields.number(self.mean)
        self.intervals.visit(fields)


@final
@mypyc_attr(acyclic=True)
class NumberMemo(AutoMemo):
    def __init__(self, width: i64, margin: MarginMemo | None) -> None:
        super().__init__(width)
        self.blend = 0.0  # The weighted mean of the corrected forecasts.
        self.contrast = 0.0  # The mean by record, less the mean by form.
        self.signals = zeros(SIGNALS)
        self.proposed_bias = 0.0  # What the filter made of those signals.
        self.bias = 0.0  # The part of that which was trusted.
        self.margin = margin

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.blend = fields.number(self.blend)
        self.contrast = fields.number(self.contrast)
        self.signals = fields.numbers(self.signals)
        self.proposed_bias = fields.number(self.proposed_bias)
        self.bias = fields.number(self.bias)
        if self.margin is not None:
            self.margin.visit(fields)
