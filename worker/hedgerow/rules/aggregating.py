"""The aggregating algorithm: under a mixable loss, a prediction that loses no more than the mix loss on any outcome.

Vovk (1990), "Aggregating strategies"; for Brier loss, Vovk and Zhdanov (2009), "Prediction with expert advice for the
Brier game".
"""

import math
from typing import Final

from hedgerow.errors import ConfigError
from hedgerow.rules import bounds, exponential
from hedgerow.rules.base import Floats, Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import BRIER, RELATIVE_ENTROPY, SQUARE
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import average

_ULP: Final = math.ulp(1.0)


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    bounds.stamp(learner, round_)
    exponential.weigh(learner, round_, 1 / tuning.eta)
    average(round_)  # Under log and relative entropy loss, the weighted mean is all that is needed.
    if len(round_.awake) == 1:
        return 0.0  # Substitution would give the same forecast with rounding errors, and a bound of 0 allows none.
    if tuning.loss == SQUARE:
        return _substitute_square(tuning, round_)
    if tuning.loss == BRIER:
        _substitute_brier(tuning, round_)
    if tuning.loss == RELATIVE_ENTROPY:
        # Next to 1, a mean that was rounded up has lost much of 1 - p. One that errs downwards loses next to nothing.
        round_.prediction[0] = max(round_.prediction[0] * (1 - len(round_.awake) * _ULP), tuning.low)
    return 0.0


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    exponential.update(tuning, learner, round_, outcome)
    return bounds.certify(learner, bounds.is_prompt(learner, round_), bounds.surprise(learner) / tuning.eta)


@kernel
def _substitute_square(tuning: Tuning, round_: Round) -> float:
    """Move the mean to (A + B) / 2 + (g(A) - g(B)) / (2 (B - A)), where g is the mix loss. Returns the move.

    Each loss is taken relative to the mean's, so that a range far wider than the data costs no precision.
    """
    mean, eta = float(round_.prediction[0]), tuning.eta
    at_low = at_high = 0.0
    for i in range(len(round_.awake)):
        offset = round_.forecasts[i, 0] - mean
        at_low += round_.weights[i] * math.expm1(-eta * offset * (offset + 2 * (mean - tuning.low)))
        at_high += round_.weights[i] * math.expm1(-eta * offset * (offset + 2 * (mean - tuning.high)))
    move = (math.log1p(at_high) - math.log1p(at_low)) / eta / (2 * (tuning.high - tuning.low))
    round_.prediction[0] = min(max(mean + move, tuning.low), tuning.high)
    return move


@kernel
def _substitute_brier(tuning: Tuning, round_: Round) -> None:
    mix_losses = round_.prediction
    for c in range(len(mix_losses)):
        mix_losses[c] = 0
    for i in range(len(round_.awake)):
        squares = 0.0
        for c in range(len(mix_losses)):
            squares += round_.forecasts[i, c] ** 2
        for c in range(len(mix_losses)):
            mix_losses[c] += round_.weights[i] * math.expm1(-tuning.eta * (squares + 1 - 2 * round_.forecasts[i, c]))
    for c in range(len(mix_losses)):
        mix_losses[c] = -math.log1p(mix_losses[c]) / tuning.eta
    level = _water_level(mix_losses)
    for c in range(len(mix_losses)):
        round_.prediction[c] = min(max(level - mix_losses[c], 0.0) / 2, 1.0)


@kernel
def _water_level(floors: Floats) -> float:
    """The level at which the depths over these floors sum to 2. Each pass leaves out the floors found to be dry."""
    level = math.inf
    while True:
        total, wet = 2.0, 0
        for floor in floors:
            if floor < level:
                total, wet = total + floor, wet + 1
        if not total / wet < level:
            return level
        level = total / wet


def build(settings: Settings) -> Rule:
    settings.require_loss("square", "log", "relative_entropy", "brier", because="works only with a mixable loss")
    settings.allow_only("eta", "prior")
    mixable_up_to = _mixability(settings)
    if settings.eta is not None and settings.eta > mixable_up_to:
        raise ConfigError(f"aggregating needs `eta` at most {mixable_up_to!r}, above which this loss is not mixable")
    return Rule(predict, learn, scalars=1, columns=1, memo=1, eta=mixable_up_to)


def _mixability(settings: Settings) -> float:
    if settings.loss != "square":
        return 1.0
    if settings.range is None:
        raise ConfigError("aggregating needs a `range` under square loss, which is mixable only on a bounded range")
    return 2 / max(settings.range[1] - settings.range[0], 1e-50) ** 2
