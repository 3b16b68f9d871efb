"""Predictions that are built many at a time, to be encoded, are those that are built one by one."""

import random

import msgspec
import pytest

from hedgerow.engine import express
from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from hedgerow.engine.policy import Policy
from hedgerow.events.types import Advice, Outcome, PlainAdvice

STREAMS = [f"s/{number}" for number in range(40)]


def play(experts, policy, together):
    published, rng = [], random.Random(0)
    engine = Engine(Plans([policy]), published.extend if together else None)
    for target in range(30):
        forecasts = [{expert: rng.gauss(50, 1) for expert in experts} for _ in STREAMS]
        if target == 25:
            forecasts[7][experts[0]] = 1e9
        events = [PlainAdvice(*each, complete=True) for each in zip(STREAMS, [target] * 40, forecasts, strict=True)]
        for index in express.advise(engine, events, [0] * 40, 0) if together else range(40):
            engine.advise(Advice(*msgspec.structs.astuple(events[index])), 0, 0)
            published += engine.take_predictions()
        for stream in STREAMS:
            engine.settle(Outcome(stream, target, rng.gauss(50, 1)), 0, 0)
        engine.take_changes()
    return published


@pytest.mark.parametrize("policy", [Policy(), Policy(intervals=(0.8, 0.9))])
@pytest.mark.parametrize(
    ("experts", "as_struct"),
    [(["a", "b", "c", "d"], True), (["_1", "_0", "class", "é ü/√"], True), (['"a"', "b\\", "c\n", "d"], False)],
)
def test_the_bytes_are_the_same(experts, as_struct, policy):
    together, alone = play(experts, policy, together=True), play(experts, policy, together=False)
    assert list(map(msgspec.json.encode, together)) == list(map(msgspec.json.encode, alone))
    assert isinstance(together[-1].weights, msgspec.Struct) == as_struct
    assert together[25 * 40 + 7].set_aside == experts[:1]


@pytest.mark.parametrize("states", [[b"\0" * 800], (bytearray(800),), [None]])
def test_the_driver_is_given_only_what_it_can_read(states):
    with pytest.raises(TypeError, match="bytearrays"):
        Plans().all[0].method.run(b"", states, 0)
