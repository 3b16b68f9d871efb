"""The losses. A forecast has components: one number, the quantiles, or the class probabilities."""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from hedgerow.rules.base.arithmetic import square
from hedgerow.rules.settings import Settings

LEAST_PROBABILITY: Final = 1e-15  # Probabilities are clipped this far from 0 and 1, so that logarithms stay finite.


class Loss:
    """A loss is a sum of one term for each component. An outcome is a number, or the index of a class."""

    def term(self, value: float, component: i64, outcome: float) -> float:
        """One component's share of the loss."""
        raise NotImplementedError

    def slope(self, value: float, component: i64, outcome: float) -> float:
        """The derivative of `term`."""
        raise NotImplementedError

    def widest_spread(self, low: float, high: float, gradient: bool) -> float:
        """The most by which two experts' instant regrets can differ in a round. Infinite where nothing limits it."""
        return math.inf

    def is_defined_at(self, value: float) -> bool:
        """Whether a component with this value has a finite loss on every outcome."""
        return True

    def total(self, numbers: vec[float], start: i64, width: i64, outcome: float) -> float:
        """The loss of the forecast that begins at `start`."""
        total = 0.0
        for component in range(width):
            total += self.term(numbers[start + component], component, outcome)
        return total


@final
class SquareLoss(Loss):
    def term(self, value: float, component: i64, outcome: float) -> float:
        return square(value - outcome)

    def slope(self, value: float, component: i64, outcome: float) -> float:
        return 2 * (value - outcome)

    def widest_spread(self, low: float, high: float, gradient: bool) -> float:
        return (2.0 if gradient else 1.0) * square(high - low)


@final
class AbsoluteLoss(Loss):
    def term(self, value: float, component: i64, outcome: float) -> float:
        return abs(value - outcome)

    def slope(self, value: float, component: i64, outcome: float) -> float:
        return _sign(value - outcome)

    def widest_spread(self, low: float, high: float, gradient: bool) -> float:
        return high - low


@final
class PercentageLoss(Loss):
    def term(self, value: float, component: i64, outcome: float) -> float:
        return abs(value - outcome) / abs(outcome)

    def slope(self, value: float, component: i64, outcome: float) -> float:
        return _sign(value - outcome) / abs(outcome)

    def widest_spread(self, low: float, high: float, gradient: bool) -> float:
        if low <= 0 <= high:
            return math.inf
        return (high - low) / min(abs(low), abs(high))


@final
class PinballLoss(Loss):
    """The loss whose best forecast is a quantile, averaged over the levels."""

    def __init__(self, levels: vec[float]) -> None:
        self.levels = levels

    def term(self, value: float, component: i64, outcome: float) -> float:
        return self.slope(value, component, outcome) * (value - outcome)

    def slope(self, value: float, component: i64, outcome: float) -> float:
        return (_indicator(outcome < value) - self.levels[component]) / float(len(self.levels))

    def widest_spread(self, low: float, high: float, gradient: bool) -> float:
        steepest = 0.0
        for level in self.levels:
            steepest += max(level, 1 - level) / float(len(self.levels))
        return steepest * (high - low)


@final
class ZeroOneLoss(Loss):
    """A wrong vote costs 1. This loss has no slope, so `Settings` refuses `gradient`."""

    def term(self, value: float, component: i64, outcome: float) -> float:
        return _indicator((value > 0) != (outcome > 0))

    def widest_spread(self, low: float, high: float, gradient: bool) -> float:
        return 1.0


@final
class LogLoss(Loss):
    def term(self, value: float, component: i64, outcome: float) -> float:
        return -math.log(value) if float(component) == outcome else 0.0

    def slope(self, value: float, component: i64, outcome: float) -> float:
        return -1 / value if float(component) == outcome else 0.0

    def is_defined_at(self, value: float) -> bool:
        return value > 0


@final
class RelativeEntropyLoss(Loss):
    def term(self, value: float, component: i64, outcome: float) -> float:
        return _divergence(outcome, value) + _divergence(1 - outcome, 1 - value)

    def slope(self, value: float, component: i64, outcome: float) -> float:
        return (1 - outcome) / (1 - value) - outcome / value

    def is_defined_at(self, value: float) -> bool:
        return 0 < value < 1


@final
class BrierLoss(Loss):
    def term(self, value: float, component: i64, outcome: float) -> float:
        return square(value - _indicator(float(component) == outcome))

    def slope(self, value: float, component: i64, outcome: float) -> float:
        return 2 * (value - _indicator(float(component) == outcome))

    def widest_spread(self, low: float, high: float, gradient: bool) -> float:
        return 4.0 if gradient else 2.0


_WITHOUT_PARAMETERS: Final[dict[str, Loss]] = {
    "square": SquareLoss(),
    "absolute": AbsoluteLoss(),
    "percentage": PercentageLoss(),
    "zero_one": ZeroOneLoss(),
    "log": LogLoss(),
    "relative_entropy": RelativeEntropyLoss(),
    "brier": BrierLoss(),
}


def loss_of(settings: Settings) -> Loss:
    """The loss that the settings name."""
    if settings.loss != "pinball":
        return _WITHOUT_PARAMETERS[settings.loss]
    levels = settings.quantiles if settings.tau is None else (settings.tau,)
    return PinballLoss(vec[float](levels))


def _indicator(condition: bool) -> float:
    return 1.0 if condition else 0.0


def _sign(value: float) -> float:
    return _indicator(value > 0) - _indicator(value < 0)


def _divergence(truth: float, belief: float) -> float:
    return truth * math.log(truth / belief) if truth > 0 else 0.0
