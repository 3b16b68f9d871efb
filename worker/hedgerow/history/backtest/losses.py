"""The formulas of the losses, for whole arrays of rounds at once.

The last axis of `predictions` holds a forecast's components: its classes, its quantiles, or its one number.
"""

import numpy as np

from hedgerow.history.read.arrays import Floats
from hedgerow.rules.settings import Settings


def round_losses(settings: Settings, predictions: Floats, outcomes: Floats) -> Floats:
    """The loss of each prediction against its outcome."""
    truth = perfect_predictions(settings, predictions, outcomes)
    match settings.loss:
        case "square" | "brier":
            terms = (predictions - truth) ** 2
        case "absolute" | "percentage" | "pinball":
            terms = slopes(settings, predictions, outcomes) * (predictions - truth)
        case "zero_one":
            terms = 1.0 * ((predictions > 0) != (truth > 0))
        case "log":
            terms = -np.log(np.where(truth, predictions, 1))
        case "relative_entropy":
            terms = _divergence(truth, predictions) + _divergence(1 - truth, 1 - predictions)
    return np.asarray(terms.sum(axis=-1))


def slopes(settings: Settings, predictions: Floats, outcomes: Floats) -> Floats:
    """The loss's derivative in each component. Zero-one loss has none."""
    truth = perfect_predictions(settings, predictions, outcomes)
    match settings.loss:
        case "absolute":
            return np.sign(predictions - truth)
        case "percentage":
            return np.asarray(np.sign(predictions - truth) / np.abs(truth))
        case "pinball":
            levels = np.array(settings.quantiles or [settings.tau], float)
            return np.asarray(((truth < predictions) - levels) / len(levels))
        case "log":
            return -truth / predictions
        case "relative_entropy":
            return (1 - truth) / (1 - predictions) - truth / predictions
    return 2 * (predictions - truth)


def perfect_predictions(settings: Settings, predictions: Floats, outcomes: Floats) -> Floats:
    """What a forecaster who knew each outcome would have said. Only the width of `predictions` is used."""
    if settings.shape == "classes":
        return np.asarray(outcomes[..., None] == np.arange(predictions.shape[-1]), float)
    return outcomes[..., None]


def _divergence(truth: Floats, belief: Floats) -> Floats:
    return truth * np.log(np.where(truth > 0, truth / belief, 1))
