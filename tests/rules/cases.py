"""Every rule with every loss that it accepts, and sequences to play them on."""

from typing import get_args

import numpy as np
import pytest

from hedgerow.rules.settings import RuleName

RULES = get_args(RuleName)

LOSSES = {
    "square": {},
    "absolute": {"loss": "absolute"},
    "percentage": {"loss": "percentage"},
    "pinball": {"loss": "pinball", "tau": 0.8},
    "quantiles": {"loss": "pinball", "quantiles": [0.1, 0.5, 0.9]},
    "relative_entropy": {"loss": "relative_entropy"},
    "log": {"loss": "log"},
    "brier": {"loss": "brier"},
    "zero_one": {"loss": "zero_one"},
}
WITH_UNITS = ("square", "absolute", "percentage", "pinball", "quantiles")
CONVEX = [loss for loss in LOSSES if loss != "zero_one"]

# A rule that is not named here takes every loss.
ACCEPTS = {
    "aggregating": ["square", "relative_entropy", "log", "brier"],
    "auto": CONVEX,
    "bayes": ["log"],
    "halving": ["zero_one"],
    "randomized_weighted_majority": ["zero_one"],
    "ridge": ["square"],
    "weighted_majority": ["zero_one"],
}
PAIRS = [(rule, loss) for rule in RULES for loss in ACCEPTS.get(rule, LOSSES)]

LOW, HIGH = 0.05, 1.0  # Generated numbers lie between these.


def pairs(rules=RULES, losses=LOSSES):
    return pytest.mark.parametrize(("rule", "loss"), [pair for pair in PAIRS if pair[0] in rules and pair[1] in losses])


def policy(rule, loss, low=LOW, high=HIGH):
    """The least that the rule must be told."""
    settings = {"rule": rule, **LOSSES[loss]}
    if rule in ("aggregating", "hedge") and loss in WITH_UNITS:
        return settings | {"range": [low, high]}
    if rule == "fixed_share" or (rule == "hedge" and loss in ("log", "relative_entropy")):
        return settings | {"eta": 0.5}
    return settings


def forecast(loss, numbers):
    """A forecast that the loss can score, made of three numbers in [LOW, HIGH]."""
    numbers = [float(number) for number in numbers]
    if loss == "quantiles":
        return dict(zip(("0.1", "0.5", "0.9"), sorted(numbers), strict=True))
    if loss in ("log", "brier"):
        masses = [(number - LOW) ** 2 for number in numbers]
        return {name: mass / sum(masses) if any(masses) else 1 / 3 for name, mass in zip("abc", masses, strict=True)}
    return float(numbers[0] > 0.5) if loss == "zero_one" else numbers[0]


def outcome(loss, numbers):
    return "abc"[np.argmax(numbers)] if loss in ("log", "brier") else forecast(loss.replace("quantiles", ""), numbers)


def extreme_outcomes(loss):
    return list("abc") if loss in ("log", "brier") else [0.0, 1.0] if loss == "zero_one" else [LOW, HIGH]


def sequence(loss, seed=0, rounds=60, experts=4, asleep=0.0, newcomers=False):
    """Advice and outcomes. Each expert sees the truth through noise of its own, and the first is the sharpest."""
    random = np.random.default_rng(seed)
    truth = random.uniform(LOW, HIGH, (rounds, 3))
    noise = random.normal(size=(rounds, experts, 3)) * np.linspace(0.05, 0.5, experts)[:, None]
    views = (truth[:, None] + noise).clip(LOW, HIGH)
    awake = random.random((rounds, experts)) >= asleep
    if newcomers:
        awake &= np.arange(rounds)[:, None] >= np.linspace(rounds / 2, 0, experts)
    awake[~awake.any(axis=1), -1] = True
    advice = [{f"e{k:02}": forecast(loss, views[t, k]) for k in np.flatnonzero(awake[t])} for t in range(rounds)]
    return advice, [outcome(loss, row) for row in truth]


def loss_of(loss, value, actual):
    """The losses, written again from their definitions."""
    match loss:
        case "square":
            return (value - actual) ** 2
        case "absolute":
            return abs(value - actual)
        case "percentage":
            return abs(value - actual) / abs(actual)
        case "pinball":
            return _pinball(0.8, value, actual)
        case "quantiles":
            return sum(_pinball(float(level), quantile, actual) for level, quantile in value.items()) / len(value)
        case "relative_entropy":
            value = min(max(value, 1e-15), 1 - 1e-15)
            return sum(y * np.log(y / f) for y, f in ((actual, value), (1 - actual, 1 - value)) if y > 0)
        case "log":
            return -np.log(max(value[actual], 1e-15))
        case "brier":
            return sum((probability - (name == actual)) ** 2 for name, probability in value.items())
        case "zero_one":
            return float((value > 0) != (actual > 0))


def _pinball(level, value, actual):
    return max(level * (actual - value), (1 - level) * (value - actual))
