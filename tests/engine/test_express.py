"""The express way must do exactly what the engine's own way does."""

import random
from contextlib import suppress
from copy import deepcopy
from types import SimpleNamespace

import msgspec
import pytest

from hedgerow.engine import express
from hedgerow.engine.batch import Batch
from hedgerow.engine.records import Record, Round
from hedgerow.events import limits
from hedgerow.events.codec import Codec
from hedgerow.events.types import Advice, Outcome, RejectedError
from tests.engine.bench import Bench

HOUR_MS = 3_600_000
POLICIES = [
    {"streams": "named", "rule": "adahedge", "experts": ["a", "d"], "deadline": "-30m"},
    {"streams": "ranged", "rule": "adahedge", "range": [0, 9], "timezone": "Asia/Tokyo"},
    {"streams": "choosy", "rule": "adahedge", "exclude": ["c"]},
    {"rule": "adahedge"},
]


def runs(rng):
    """Mostly orderly rounds, with every kind of oddity now and then: (origin, events, stamps)."""
    timed, horizons, lead = rng.random() < 0.7, rng.choice([[None], [None], [1], [None, "far"]]), rng.choice([0, 2])
    parts, oddity = rng.choice([["abc"], ["a", "b", "c"], ["ca", "b"], ["abcd"]]), rng.choice([0.0, 0.01, 0.05])

    def odd(usual, *others):
        return rng.choice(others) if rng.random() < oddity else usual

    def target(hour):
        hour = odd(hour, hour - 1, hour + 1, hour + 9)
        day = f"1970-01-{hour // 24 + 2:02}"
        return odd(f"{day}T{hour % 24:02}:00" if timed else hour, day, hour, "soon")

    def advice(stream, hour, horizon, experts):
        forecasts = {expert: odd(rng.randrange(9) / 1, None, {"x": 1.0}) for expert in odd(experts, "", "a", "abcde")}
        return Advice(stream, target(hour), forecasts, odd(horizon, "other"), odd(False, True))

    streams = ["plain", "second", "third", "named", "ranged", "choosy", "last"]
    for hour in range(1, 40):
        stamp = (hour + 23) * HOUR_MS - 9 * HOUR_MS * rng.choice([0, 1, 1])
        for experts in parts:
            events = [advice(stream, hour + lead, horizon, experts) for stream in streams for horizon in horizons]
            events += odd([], events[:2])
            yield odd(0, 1), events, [odd(stamp, 0, stamp + 30 * HOUR_MS) for _ in events]
        events = [Outcome(stream, target(hour), odd(rng.randrange(9) / 1, None, "x", 99.0)) for stream in streams]
        yield odd(0, 1), odd(events, [], events * 2), [stamp + 1] * 14


def stored(bench):
    """With sets in one order, and each round's forecasts in one form."""
    records = [msgspec.msgpack.decode(value, type=Record) for _, value in sorted(bench.stored.items())]
    for record in records:
        if isinstance(record, Round):
            record.unpack()
    return [msgspec.structs.astuple(record) for record in records]


def left_by_express(engine, events, stamps, origin):
    messages = [SimpleNamespace(value=lambda event=event: msgspec.json.encode(event)) for event in events]
    if events and isinstance(events[0], Advice):
        return express.advise(engine, Codec().plain_advice(messages), stamps, origin)
    return express.settle(engine, Codec().plain_outcomes(messages), stamps, origin)


def play(seed, quickly):
    """Returns all that can be seen, and how many events went the engine's own way."""
    bench, rng, seen, declined = Bench(*POLICIES), random.Random(seed), [], 0
    for origin, events, stamps in runs(random.Random(seed)):
        for index in left_by_express(bench.engine, events, stamps, origin) if quickly else range(len(events)):
            event, declined = deepcopy(events[index]), declined + 1
            take = bench.engine.advise if isinstance(event, Advice) else bench.engine.settle
            with suppress(RejectedError):
                take(event, stamps[index], origin)
                continue
            seen.append(("rejected", index))
        if disturb := rng.choice([None] * 12 + [Bench.wait, Bench.commit, Bench.commit, Bench.restart]):
            bench.engine.rounds.compute()
            seen.append(bench.engine.tally.take())
            disturb(bench)
            seen.append(stored(bench))
    bench.commit()
    by_stream = sorted(bench.predictions, key=lambda prediction: prediction.stream)
    return (seen, stored(bench), by_stream, bench.engine.tally), declined


@pytest.mark.parametrize("tight", [False, True])
def test_both_ways_give_the_same_records_predictions_and_rejections(monkeypatch, tight):
    if tight:
        for limit, value in (("OPEN_ROUNDS", 4), ("EXPERTS", 4), ("SETTLED_TARGETS", 16), ("HORIZONS", 2)):
            monkeypatch.setattr(limits, limit, value)
    events, declined, sheets, predict_new = 0, 0, [], Batch.predict_new
    monkeypatch.setattr(Batch, "predict_new", lambda *given: sheets.append(len(given[3])) or predict_new(*given))
    for seed in range(150):
        (expected, total), (found, left) = play(seed, quickly=False), play(seed, quickly=True)
        assert found == expected, f"seed {seed}"
        events, declined = events + total, declined + left
    assert 0.2 < declined / events < 0.8
    assert sum(size > 2 for size in sheets) > 100
