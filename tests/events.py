"""Seeded events of three experts, in the shape that a policy asks for."""

import random


def advice(target, policy=None, stream="s", **fields):
    """Of three experts, of whom `a` is the best, in the shape that the policy asks for."""
    policy, rng = policy or {}, random.Random(target)
    numbers = {"a": rng.uniform(0.55, 0.65), "b": rng.uniform(0.2, 0.9), "c": rng.uniform(0.1, 0.6)}
    if levels := policy.get("quantiles"):
        forecasts = {name: {str(level): x + level / 10 for level in levels} for name, x in numbers.items()}
    elif policy.get("loss") in ("log", "brier"):
        forecasts = {name: {"H": x, "A": 1 - x} for name, x in numbers.items()}
    elif policy.get("loss") == "zero_one":
        forecasts = {name: round(x) for name, x in numbers.items()}
    else:
        forecasts = numbers
    return {"stream": stream, "target": target, "forecasts": forecasts, "complete": True, **fields}


def outcome(target, policy=None, stream="s"):
    x, loss = random.Random(-target).uniform(0.45, 0.75), (policy or {}).get("loss")
    value = "AH"[round(x)] if loss in ("log", "brier") else round(x) if loss == "zero_one" else x
    return {"stream": stream, "target": target, "value": value}


def correction(target, policy=None, stream="s"):
    value = outcome(target, policy)["value"]
    other = {"A": "H", "H": "A"}[value] if isinstance(value, str) else 1 - value
    return {"stream": stream, "target": target, "value": other}


def withdrawal(target, stream="s"):
    return {"stream": stream, "target": target, "value": None, "withdraw": True}


def rounds(targets, policy=None, stream="s"):
    return [event for target in targets for event in (advice(target, policy, stream), outcome(target, policy, stream))]
