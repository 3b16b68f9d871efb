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


class _Point(NamedTuple):
    x: Floats
    loss: float
    gradient: Floats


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


@kernel
def best_mix_loss(tuning: Tuning, panel: Panel, guess: Floats) -> float:
    """The least loss of a fixed convex mix, by BFGS from a guess at its weights with no zero in it.

    The weights are `guess * x**2`, which needs no constraint, and in which each expert has its own scale.
    """
    x, step, inverse, idle = np.ones(len(guess)), np.zeros(len(guess)), np.zeros((len(guess), len(guess))), 0
    here = _try(tuning, panel, guess, x, step, 0.0)
    for k in range(len(x)):
        inverse[k, k] = 0.5 / math.sqrt(_dot(here.gradient, here.gradient))
    for _ in range(STEPS):
        for k in range(len(x)):
            step[k] = -_dot(inverse[k], here.gradient)
        if idle == 3 or not _dot(here.gradient, step) < 0:
            break
        there = _search(tuning, panel, guess, here, step)
        if not there.loss < here.loss:
            break
        _update(inverse, here, there)
        idle = idle + 1 if here.loss - there.loss < TOLERANCE * here.loss else 0
        here = there
    return here.loss


@kernel
def _try(tuning: Tuning, panel: Panel, guess: Floats, start: Floats, step: Floats, length: float) -> _Point:
    x, weights, gradient = np.zeros(len(start)), np.zeros(len(start)), np.zeros(len(start))
    for k in range(len(x)):
        x[k] = start[k] + length * step[k]
        weights[k] = guess[k] * x[k] * x[k]
    loss = mix_loss(tuning, panel, weights, gradient)
    for k in range(len(x)):
        gradient[k] *= 2 * guess[k] * x[k]
    return _Point(x, loss, gradient)


@kernel
def _search(tuning: Tuning, panel: Panel, guess: Floats, here: _Point, step: Floats) -> _Point:
    """Bisect to the weak Wolfe conditions, which also serve losses with a kink."""
    descent, length, short, long = _dot(here.gradient, step), 1.0, 0.0, math.inf
    for _ in range(30):
        there = _try(tuning, panel, guess, here.x, step, length)
        if not there.loss <= here.loss + 1e-4 * length * descent:
            long = length
        elif _dot(there.gradient, step) < 0.9 * descent:
            short = length
        else:
            return there
        length = min(4 * length, (short + long) / 2)
    return here


@kernel
def _update(inverse: Floats, here: _Point, there: _Point) -> None:
    step, change, image = np.zeros(len(inverse)), np.zeros(len(inverse)), np.zeros(len(inverse))
    for k in range(len(inverse)):
        step[k], change[k] = there.x[k] - here.x[k], there.gradient[k] - here.gradient[k]
    for k in range(len(inverse)):
        image[k] = _dot(inverse[k], change)
    curvature = _dot(step, change)
    stretch = 1 + _dot(change, image) / curvature
    for j in range(len(inverse)):
        for k in range(len(inverse)):
            inverse[j, k] += (stretch * step[j] * step[k] - step[j] * image[k] - image[j] * step[k]) / curvature


@kernel
def _dot(left: Floats, right: Floats) -> float:
    """numba's own needs SciPy."""
    total = 0.0
    for k in range(len(left)):
        total += left[k] * right[k]
    return total
