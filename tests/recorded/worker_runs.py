"""The runs of a worker. Each is a function that fills a tape."""

import random
from functools import partial

from tests.recorded.rig import Rig, lowered
from tests.recorded.traffic import HIGH, LOW, Traffic

QUANTILES = {"loss": "pinball", "quantiles": [0.1, 0.5, 0.9]}
FULL = {"intervals": [0.5, 0.9], "thresholds": [0.3, 0.7]}

# Each loss, with the shape of traffic that it scores.
LOSSES = {
    "square": ("numbers", {}),
    "absolute": ("numbers", {"loss": "absolute"}),
    "percentage": ("numbers", {"loss": "percentage"}),
    "pinball": ("numbers", {"loss": "pinball", "tau": 0.8}),
    "quantiles": ("quantiles", QUANTILES),
    "entropy": ("shares", {"loss": "relative_entropy"}),
    "log": ("classes", {"loss": "log"}),
    "brier": ("classes", {"loss": "brier"}),
    "binary": ("binary", {"loss": "log"}),
    "zero_one": ("votes", {"loss": "zero_one"}),
}
EACH_SHAPE = ["square", "quantiles", "log"]
RULES = {
    "auto": ({}, [loss for loss in LOSSES if loss != "zero_one"]),
    "adahedge": ({}, [*EACH_SHAPE, "zero_one"]),
    "aggregating": ({}, ["entropy", "brier"]),
    "bayes": ({}, ["log", "binary"]),
    "boa": ({}, EACH_SHAPE),
    "fixed_share": ({"eta": 0.5}, EACH_SHAPE),
    "flipflop": ({}, EACH_SHAPE),
    "follow_the_leader": ({}, EACH_SHAPE),
    "halving": ({}, ["zero_one"]),
    "hedge": ({"eta": 0.5}, EACH_SHAPE),
    "mean": ({}, EACH_SHAPE),
    "median": ({}, EACH_SHAPE),
    "ml_ewa": ({}, EACH_SHAPE),
    "ml_poly": ({}, EACH_SHAPE),
    "randomized_weighted_majority": ({}, ["zero_one"]),
    "ridge": ({}, ["square"]),
    "weighted_majority": ({}, ["zero_one"]),
}


def play(tape, seed, policy, steps=60, shape="numbers", limits=None, partitions=1, streams=("s",), then=(), **options):
    """Play some steps. Then, for each policy and shape in `then`, restart under it and play as many again."""
    with lowered(**limits or {}):
        rig = Rig(tape, [policy], partitions)
        traffics = [Traffic(rig, f"{seed} {stream}", shape, stream, **options) for stream in streams]
        for change in [None, *then]:
            if change:
                _change_policy(rig, traffics, *change)
            for _ in range(steps):
                tape.step += 1
                for traffic in traffics:
                    traffic.step()
        rig.wait(10_000)
        rig.report()
        for traffic in traffics:
            rig.look_up("forecasts", traffic.stream, **{"from": traffic.target(0)})
        rig.restart(lose_store=True)


def _change_policy(rig, traffics, policy, shape):
    """The change finds an unpublished round, held and unmatched outcomes, and a correction that is not yet learned."""
    for traffic in traffics:
        traffic.leave_loose_ends()
        traffic.shape = shape
    rig.restart([policy])
    rig.report()


def _under_every_rule():
    for rule, (settings, losses) in RULES.items():
        for loss in losses:
            shape, scoring = LOSSES[loss]
            chance = random.Random(f"{rule} {loss}")
            policy = {"rule": rule, **settings, **scoring, "keep": chance.choice([200, 200, 20, 5])}
            options = {"timed": chance.random() < 0.4, "horizons": chance.choice([(None,), (None,), (None, 2)])}
            yield f"{rule}-{loss}", {"policy": policy, "shape": shape, "steps": 36, **options}


def _policy_changes():
    base = {"rule": "adahedge"}
    numbers = {
        "settings": [{"rule": "hedge", "eta": 0.5}, {"rule": "hedge", "eta": 2}, {"rule": "hedge", "eta": 2, **FULL}],
        "rules": [{"rule": "ml_poly"}, {"rule": "ml_poly", "gradient": True}, {}, {"loss": "absolute"}],
        "uncertainty": [FULL, FULL | {"thresholds": [0.5]}, FULL | {"intervals": [0.8]}, {"intervals": []}],
        "keep": [base | {"keep": keep} for keep in (40, 3, 0, 10, 200)],
        "experts": [base, base | {"exclude": ["a"]}, base | {"prior": {"b": 3}}, base | {"successors": {"e": "c"}}],
        "limits": [base, base | {"open_rounds": 1}, base | {"timezone": "Asia/Tokyo", "experts": ["a", "q"]}],
        "expire": [base | {"expire": length} for length in ("10h", "30h", "4h")] + [base],
        "refresh": [base, base | {"refresh": ["1h"]}, base | {"refresh": ["2h"], "exclude": ["b"]}, base],
    }
    for name, (first, *rest) in numbers.items():
        then = [(policy, "numbers") for policy in rest]
        yield f"change-{name}", {"policy": first, "then": then, "steps": 14, "horizons": (None, 3), "timed": True}
    order = ["entropy", "quantiles", "log", "brier", "binary", "zero_one", "percentage", "square"]
    then = [(base | LOSSES[loss][1], LOSSES[loss][0]) for loss in order]
    yield "change-shapes", {"policy": base, "then": then, "steps": 8, "streams": ("s", "t"), "command": 0.2}
    then = [({"loss": "log", "exclude": [name]}, "classes") for name in "zabz"]
    yield "change-classes", {"policy": {"loss": "log"}, "shape": "classes", "then": then, "steps": 8}


def _features():
    quick = {"rule": "ml_poly"}
    yield "bounded", {"policy": {"rule": "aggregating", "range": [LOW, HIGH]}}
    yield "uncertainty", {"policy": FULL, "steps": 120, "reach": 40}
    yield "long", {"policy": quick, "steps": 420, "reach": 190, "correct": 0.08, "restart": 0.01, "look": 0.03}
    yield (
        "long-uneven",
        {"policy": quick | {"keep": 40}, "steps": 330, "gaps": (1, 1, 2, 7), "reach": 150, "look": 0.03},
    )
    yield "keep-nothing", {"policy": quick | {"keep": 0}, "steps": 200, "late": 0.3, "outcome": 1}
    yield "keep-one", {"policy": quick | {"keep": 1}, "race": 0.4, "reach": 3}
    yield "slow-outcomes", {"policy": quick | {"keep": 30}, "steps": 170, "lag": 70, "horizons": (1, 2), "race": 0.03}
    yield "no-outcomes", {"policy": quick, "steps": 150, "outcome": 0.1, "horizons": (1, 2, 3), "race": 0}
    yield "few-forecasts", {"policy": quick, "steps": 220, "advice": 0.1, "lag": 0}
    yield "deadline", {"policy": quick | {"deadline": "-90m", "wait": "1h"}, "timed": True, "horizons": (None, 2)}
    yield "no-wait", {"policy": quick | {"wait": "0s", "experts": ["a", "b"], "exclude": ["d"]}, "race": 0.4}
    yield "long-wait", {"policy": quick | {"wait": "1m"}, "race": 0.5, "lag": 0, "steps": 100}
    yield "successors", {"policy": {"successors": {"e": "c"}, "prior": {"a": 2, "d": 0.5}}}
    for loss in EACH_SHAPE:
        shape, scoring = LOSSES[loss]
        policy, options = quick | scoring, {"shape": shape, "horizons": (2, 4)}
        yield f"refresh-{loss}", {"policy": policy | {"refresh": [1, 3], "keep": 20}, "lag": 0, **options}
        yield f"commands-{loss}", {"policy": scoring, "shape": shape, "command": 0.35, "partitions": 2}
        yield f"races-{loss}", {"policy": policy, "shape": shape, "race": 0.6, "stray": 0.3, "partitions": 2}
        yield f"invalid-{loss}", {"policy": policy | {"keep": 6}, "shape": shape, "invalid": 1, "late": 0.6}
    timed = {"timed": True, "horizons": (2, 4), "lag": 0}
    yield "refresh-times", {"policy": {"refresh": ["1h", "1d"], "timezone": "Europe/Paris"}, "command": 0.1, **timed}
    yield "refresh-crowded", {"policy": quick | {"refresh": ["2h"], "open_rounds": 7, "keep": 1}, "race": 0.4, **timed}
    yield "replayed", {"policy": quick | {"refresh": ["1h"]}, "replay": 1, "late": 0.3, **timed}
    yield "half-replayed", {"policy": quick | {"expire": "20h", "keep": 4}, "replay": 0.4, "race": 0.4, **timed}
    for name, expire, silence in [("experts", "6h", 0), ("streams", "12h", 0.08)]:
        policy = quick | {"expire": expire}
        odds = {"silence": silence, "guest": 0.2, "odd_horizon": 0.1, "outcome": 0.8, "command": 0.05}
        yield f"expire-{name}", {"policy": policy, "timed": True, "steps": 100, "streams": ("s", "t"), **odds}
    yield "limit-rounds", {"policy": quick | {"open_rounds": 5}, "outcome": 0.6, "lag": 3, "horizons": (None, 2)}
    yield "limit-rounds-timed", {"policy": quick | {"open_rounds": 40}, "outcome": 0.3, "steps": 110, **timed}
    yield "limit-experts", {"policy": {}, "limits": {"EXPERTS": 5}, "guest": 0.6, "amend": 0.5}
    yield "limit-horizons", {"policy": quick, "limits": {"HORIZONS": 3}, "odd_horizon": 0.6, "command": 0.2}
    yield "limit-classes", {"policy": {"loss": "log"}, "shape": "classes", "limits": {"CLASSES": 3}}
    yield "limit-streams", {"policy": quick, "limits": {"STREAMS": 2}, "streams": "stu", "steps": 25, "command": 0.3}
    waiting = {"UNSCORED_OUTCOMES": 3, "SETTLED_TARGETS": 2, "SPANS": 2}
    yield (
        "limit-outcomes",
        {"policy": quick | {"wait": "5s"}, "limits": waiting, "race": 0.7, "gaps": (1, 5), "steps": 120},
    )
    yield "limit-timed-experts", {"policy": {"expire": "9h"}, "limits": {"TIMED_EXPERTS": 4}, "guest": 0.5, **timed}
    for limit, most in {"LOOKUP_PREDICTIONS": 3, "LOOKUP_ROUNDS": 3, "LOOKUP_BYTES": 6000}.items():
        yield f"limit-{limit.lower()}", {"policy": quick, "limits": {limit: most}, "look": 0.5, "steps": 30}


RUNS = {
    name: partial(play, seed=name, **options)
    for name, options in [*_under_every_rule(), *_policy_changes(), *_features()]
}
