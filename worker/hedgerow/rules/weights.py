"""The steps that most rules share."""

import math

from hedgerow.rules.base import Floats, Round, kernel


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


@kernel
def average(round_: Round) -> float:
    """Predict the weighted mean of the forecasts. Returns its bias, 0."""
    for component in range(len(round_.prediction)):
        total = 0.0
        for i in range(len(round_.awake)):
            total += round_.weights[i] * round_.forecasts[i, component]
        round_.prediction[component] = total
    return 0.0
