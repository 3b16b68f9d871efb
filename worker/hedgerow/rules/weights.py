"""The steps that most rules share."""

import math
from typing import Final

from hedgerow.rules.base import Floats, Round, Tuning, inline, kernel
from hedgerow.rules.losses import ZERO_ONE

TIE: Final = 1e-12  # Sums that differ by less than this share of their size differ only by rounding.


@kernel
def normalise(weights: Floats) -> None:
    """Make the weights sum to 1. They become uniform where all are 0."""
    total = 0.0
    for weight in weights:
        total += weight
    for i in range(len(weights)):
        weights[i] = weights[i] / total if total > 0 else 1 / len(weights)


@kernel
def softmax(weights: Floats) -> None:
    """Turn logarithms of weights into weights that sum to 1."""
    largest = -math.inf
    for weight in weights:
        largest = max(largest, weight)
    for i in range(len(weights)):
        weights[i] = math.exp(weights[i] - largest)
    normalise(weights)


@inline
def average(round_: Round) -> float:
    """Predict the weighted mean of the forecasts that were not set aside. Returns its bias, 0."""
    for component in range(len(round_.prediction)):
        total, least, most = 0.0, math.inf, -math.inf
        for i in range(len(round_.awake)):
            if not math.isnan(round_.weights[i]):
                forecast = round_.forecasts[i, component]
                total += round_.weights[i] * forecast
                least, most = min(least, forecast), max(most, forecast)
        round_.prediction[component] = min(max(total, least), most)  # Rounding could take a probability to 1.
    return 0.0


@kernel
def vote(round_: Round) -> float:
    """Predict the weighted majority, yes on a tie, and spell no as the advice does. Returns its bias, 0."""
    margin, no = 0.0, 0.0
    for i in range(len(round_.awake)):
        margin += round_.weights[i] if round_.forecasts[i, 0] > 0 else -round_.weights[i]
        no = min(no, round_.forecasts[i, 0])
    round_.prediction[0] = 1.0 if margin > -TIE else no
    return 0.0


@kernel
def combine(tuning: Tuning, round_: Round) -> float:
    """Count votes, and average anything else."""
    return vote(round_) if tuning.loss == ZERO_ONE else average(round_)
