"""A policy's settings in the form that the rules read."""

import math
from typing import final

from librt.vecs import vec

from hedgerow.rules.base.losses import LEAST_PROBABILITY, loss_of
from hedgerow.rules.settings import Settings


@final
class Tuning:
    """All learners of a policy share one. `gradient` and `eta` are the rule's defaults. A number not given is NaN."""

    def __init__(self, settings: Settings, gradient: bool = False, eta: float = math.nan) -> None:
        self.loss = loss_of(settings)
        self.has_votes = settings.shape == "vote"
        self.has_classes = settings.shape == "classes"
        self.has_quantiles = settings.shape == "quantiles"
        self.gradient = gradient if settings.gradient is None else settings.gradient
        self.eta = _given(settings.eta, eta)
        self.alpha = _given(settings.alpha, math.nan)
        self.penalty = _given(settings.lambda_, math.nan)
        self.rounds = _given(settings.rounds, math.nan)
        self.coverages = vec[float](settings.intervals)
        # Where each interval's ends start, which is right for errors with Laplace's distribution.
        self.interval_starts = vec[float]([math.asinh(-math.log1p(-level)) for level in settings.intervals])
        self.levels = vec[float](settings.quantiles if settings.tau is None else (settings.tau,))  # Of pinball loss.
        self.for_margin: Tuning | None = _for_margin(settings)
        self.thresholds = vec[float](sorted(settings.thresholds))
        # Forecasts are clipped to [low, high] before a rule sees them.
        self.low = float(settings.range[0]) if settings.range else -math.inf
        self.high = float(settings.range[1]) if settings.range else math.inf
        if settings.loss in ("log", "relative_entropy"):
            self.low = max(self.low, LEAST_PROBABILITY)
            self.high = min(self.high, 1 - LEAST_PROBABILITY)
        self.widest_spread = self.loss.widest_spread(self.low, self.high, self.gradient)

    def clip(self, value: float) -> float:
        """The nearest number within the policy's range."""
        return min(max(value, self.low), self.high)


def _for_margin(settings: Settings) -> "Tuning | None":
    """Under pinball loss at one level, the tuning of the interval that has an end at that level."""
    if settings.tau is None:
        return None
    return Tuning(Settings(range=settings.range, intervals=(min(abs(2 * settings.tau - 1), 1 - 1e-9),)))


def _given(setting: float | int | None, default: float) -> float:
    return default if setting is None else float(setting)
