"""The losses of fixed ways to combine one learner's forecasts: their median, a given mix, and the best mix."""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.rules.base import Floats, Indices, Tuning, kernel
from hedgerow.rules.losses import BRIER, LOG, slope, term

STEPS = 500
TOLERANCE = 1e-7  # The search ends once a few steps in a row gain less than this share of the loss.


class Panel(NamedTuple):
    """Scored rounds. The forecasts of round `t` are those from `start[t]` up to `start[t + 1]`."""

    start: Indices
    expert: Indices
    forecast: Floats
    outcome: Floats


@kernel
def total_loss(tuning: Tuning, predictions: Floats, outcome: Floats) -> float:
    total = 0.0
    for t in range(len(outcome)):
        for component in range(predictions.shape[1]):
            total += term(tuning, predictions[t, component], component, outcome[t])
    return total


@kernel
def medians(tuning: Tuning, panel: Panel) -> Floats:
    start, _, forecast, outcome = panel
    found, ordered = np.empty((len(outcome), forecast.shape[1])), np.empty(len(forecast))
    for t in range(len(outcome)):
        count, total = start[t + 1] - start[t], 0.0
        for component in range(forecast.shape[1]):
            for i in range(count):  # An insertion sort, since most rounds have few experts.
                value, at = forecast[start[t] + i, component], i
                while at and ordered[at - 1] > value:
                    ordered[at], at = ordered[at - 1], at - 1
                ordered[at] = value
            found[t, component] = (ordered[(count - 1) // 2] + ordered[count // 2]) / 2
            total += found[t, component]
        if tuning.loss in (LOG, BRIER):
            for component in range(forecast.shape[1]):
                found[t, component] = found[t, component] / total if total else 1 / forecast.shape[1]
    return found


@kernel
def mix_loss(tuning: Tuning, panel: Panel, weights: Floats, gradient: Floats) -> float:
    """The weights are normalised over each round's awake experts. Adds the loss's derivatives to `gradient`."""
    start, expert, forecast, outcome = panel
    total = 0.0
    for t in range(len(outcome)):
        for component in range(forecast.shape[1]):
            mixed = mass = 0.0
            for i in range(start[t], start[t + 1]):
                mixed += weights[expert[i]] * forecast[i, component]
                mass += weights[expert[i]]
            mixed /= mass
            total += term(tuning, mixed, component, outcome[t])
            pull = slope(tuning, mixed, component, outcome[t]) / mass
            for i in range(start[t], start[t + 1]):
                gradient[expert[i]] += pull * (forecast[i, component] - mixed)
    return total


def best_mix(tuning: Tuning, panel: Panel, guess: Floats) -> tuple[float, Floats]:
    """The least loss of a fixed convex mix, and its weights, by BFGS from a guess with no zero in it.

    The weights are `guess * x**2`, which needs no constraint, and in which each expert has its own scale.
    """

    def evaluate(x: Floats) -> tuple[float, Floats]:
        gradient = np.zeros(len(x))
        return mix_loss(tuning, panel, guess * x * x, gradient), 2 * guess * x * gradient

    x = np.ones(len(guess))
    loss, gradient = evaluate(x)
    inverse, idle = np.eye(len(x)) * 0.5 / (np.abs(gradient).max() or math.inf), 0
    for _ in range(STEPS):
        step = -inverse @ gradient
        descent, length, short, long = gradient @ step, 1.0, 0.0, math.inf
        if idle == 3 or not descent < 0:
            break
        for _ in range(30):  # Bisect to the weak Wolfe conditions, which also serve losses with a kink.
            new_loss, new_gradient = evaluate(x + length * step)
            if not new_loss <= loss + 1e-4 * length * descent:
                long = length
            elif new_gradient @ step < 0.9 * descent:
                short = length
            else:
                break
            length = min(4 * length, (short + long) / 2)
        else:
            break
        inverse = _update(inverse, length * step, new_gradient - gradient)
        idle = idle + 1 if loss - new_loss < TOLERANCE * loss else 0
        x, loss, gradient = x + length * step, new_loss, new_gradient
    return loss, guess * x * x / (guess @ (x * x))


def _update(inverse: Floats, step: Floats, change: Floats) -> Floats:
    curvature, image = step @ change, inverse @ change
    half = np.outer(step, (1 + change @ image / curvature) * step / 2 - image) / curvature
    return inverse + half + half.T
