"""What the parts of `auto` note when they predict."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.memo import Memo

# Distances, in yardsticks. A yardstick is how far the median forecast usually is from the outcome.
UNUSUAL: Final = 3.0
SUSPECT: Final = 6.0
ABSURD: Final = 20.0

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
        self.median = 0.0  # Of the advice.
        self.absurd_distance = 0.0  # From the median. Any number beyond it is absurd.
        self.centre = 0.0  # The median, or the forecast of a dissenter with whom the screen sided.

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.mode = fields.count(self.mode)
        self.known_experts = fields.amount(self.known_experts)
        self.median = fields.number(self.median)
        self.absurd_distance = fields.amount(self.absurd_distance)
        self.centre = fields.number(self.centre)


@final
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
class NumberMemo(AutoMemo):
    def __init__(self, width: i64) -> None:
        super().__init__(width)
        self.blend = 0.0  # The prediction before the bias.
        self.contrast = 0.0  # The mean by record, less the mean by form.
        self.foreseen_bias = 0.0  # The bias that the filter foresaw from these four signals.
        self.quick_residual = 0.0
        self.slow_residual = 0.0
        self.gap_to_last = 0.0  # The last outcome, less the blend.
        self.rms_error = 0.0  # The blend's RMS error.

    def visit(self, fields: Fields) -> None:
        super().visit(fields)
        self.blend = fields.number(self.blend)
        self.contrast = fields.number(self.contrast)
        self.foreseen_bias = fields.number(self.foreseen_bias)
        self.quick_residual = fields.number(self.quick_residual)
        self.slow_residual = fields.number(self.slow_residual)
        self.gap_to_last = fields.number(self.gap_to_last)
        self.rms_error = fields.number(self.rms_error)
