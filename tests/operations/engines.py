"""Engines with no services, and what a restart does to one."""

import random

import msgspec

from hedgerow.engine import curves
from hedgerow.engine.engine import Engine
from hedgerow.engine.loading import load
from hedgerow.engine.plans import Plans
from hedgerow.engine.policy import Policy
from hedgerow.engine.records import FORMAT
from hedgerow.events.types import Advice, AdviceCurve, Outcome, OutcomeCurve
from hedgerow.storage.encoding import pack
from hedgerow.storage.formats import decode_stream


def engine_for(*policies):
    return Engine(Plans([msgspec.convert(policy, Policy) for policy in policies]))


def records_of(engine):
    engine.take_changes()
    return [piece.record() for piece in engine.pieces()]


def restart(engine, *policies):
    """A new engine with the old one's records, and what it said about the change of policy."""
    restarted = engine_for(*policies)
    said = load(restarted, decode_stream(pack(records_of(engine)), FORMAT))
    return restarted, list(said)


def feed(engine, events):
    """Returns the predictions."""
    for event in events:
        take_whole(engine, decoded(event), 0)
    return engine.take_predictions()


def decoded(event):
    kinds = (AdviceCurve, OutcomeCurve) if "targets" in event else (Advice, Outcome)
    return msgspec.convert(event, kinds["forecasts" not in event])


def take_whole(engine, event, stamp):
    """Returns whether none of it was left out."""
    if isinstance(event, Advice | Outcome):
        (engine.advise if isinstance(event, Advice) else engine.settle)(event, stamp)
        return True
    return not (curves.advise if isinstance(event, AdviceCurve) else curves.settle)(engine, event, stamp).left_out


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


def report_of(engine):
    [report] = engine.reports()
    return report
