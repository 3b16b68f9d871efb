"""Online ridge regression of the outcome on the forecasts, shrunk towards the prior. Weights may have any sign and sum.

Azoury and Warmuth (2001), "Relative loss bounds for on-line density estimation with the exponential family of
distributions". The sums are kept over each forecast's offset from the published prediction. So a sleeper or a
newcomer, whose offsets are 0, counts as having agreed with the combination.
"""

import math
from typing import Final

import numpy as np

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Floats, Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import TIE, normalise

DEFAULT_PENALTY: Final = 1.0
LARGEST_PREDICTION: Final = 1e50  # As for any forecast.

# Sums of products, where the error is the outcome less the prediction. First the scalars, then the columns.
PREDICTION_PREDICTION: Final = 0
PREDICTION_ERROR: Final = 1
OFFSET_PREDICTION: Final = at.LEDGER_COLUMNS
OFFSET_ERROR: Final = OFFSET_PREDICTION + 1
OFFSET_OFFSET: Final = OFFSET_PREDICTION + 2  # One for each expert.


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    for i in range(len(round_.awake)):
        round_.weights[i] = learner.experts[round_.awake[i], at.PRIOR]
    normalise(round_.weights)
    gram, step, noise = _equations(learner, round_, DEFAULT_PENALTY if math.isnan(tuning.penalty) else tuning.penalty)
    _solve(gram, step, noise)
    total = 0.0
    for i in range(len(round_.awake)):
        round_.weights[i] += step[i]
        total += round_.weights[i] * round_.forecasts[i, 0]
    round_.prediction[0] = min(max(total, tuning.low, -LARGEST_PREDICTION), tuning.high, LARGEST_PREDICTION)
    return 0.0


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    prediction, error = round_.prediction[0], outcome - round_.prediction[0]
    learner.state[PREDICTION_PREDICTION] += prediction * prediction
    learner.state[PREDICTION_ERROR] += prediction * error
    for i in range(len(round_.awake)):
        k, offset = round_.awake[i], round_.forecasts[i, 0] - prediction
        learner.experts[k, OFFSET_PREDICTION] += offset * prediction
        learner.experts[k, OFFSET_ERROR] += offset * error
        for j in range(len(round_.awake)):
            learner.experts[k, OFFSET_OFFSET + round_.awake[j]] += offset * (round_.forecasts[j, 0] - prediction)
    return math.nan


@kernel
def _equations(learner: Learner, round_: Round, penalty: float) -> tuple[Floats, Floats, Floats]:
    """The normal equations of the step from the prior weights, and the size of each row's rounding errors."""
    count, experts, common = len(round_.awake), learner.experts, learner.state[PREDICTION_PREDICTION]
    gram, right, noise = np.empty((count, count)), np.empty(count), np.empty(count)
    for i in range(count):
        k = round_.awake[i]
        right[i] = learner.state[PREDICTION_ERROR] + experts[k, OFFSET_ERROR]
        noise[i] = TIE * (common + experts[k, OFFSET_OFFSET + k])
        for j in range(count):
            other = round_.awake[j]
            with_offset = experts[other, OFFSET_PREDICTION] + experts[k, OFFSET_OFFSET + other]
            gram[i, j] = common + experts[k, OFFSET_PREDICTION] + with_offset
            right[i] -= round_.weights[j] * with_offset
        gram[i, i] += max(penalty, noise[i])
    return gram, right, noise


@kernel
def _solve(gram: Floats, vector: Floats, noise: Floats) -> None:
    """Gaussian elimination, in place. An unknown whose pivot is lost in rounding stays 0."""
    count = len(vector)
    for i in range(count):
        if not gram[i, i] > noise[i] / 2:
            gram[i, i] = math.inf
        for j in range(i + 1, count):
            factor = gram[i, j] / gram[i, i]
            vector[j] -= factor * vector[i]
            for column in range(j, count):
                gram[j, column] -= factor * gram[i, column]
    for i in range(count - 1, -1, -1):
        for j in range(i + 1, count):
            vector[i] -= gram[i, j] * vector[j]
        vector[i] /= gram[i, i]


def build(settings: Settings) -> Rule:
    settings.require_loss("square", because="solves least squares")
    settings.allow_only("lambda", "prior")
    return Rule(predict, learn, scalars=2, columns=2, columns_per_expert=1)
