"""What the producers send."""

import json
import random
from typing import NamedTuple

import msgspec

from hedgerow.engine.policy import Policy
from hedgerow.events.envelope import home_of
from hedgerow.ports import Output, Topic, UnavailableError

PARTITIONS = 3
ROUNDS = 8
POLICIES = [Policy(wait="300ms", keep=4)]  # Some revisions come too late for it.

# The first are keyed as they should be. Both of `astray`'s producers use some other partitioner, so its events are
# forwarded in order. Only one of `split`'s does, so its predictions depend on timing, and only its counts are fixed.
STREAMS = ["load", "wind", "price", "air", "astray", "split"]
UNORDERED = {"split"}


FRAME = b"\0\0\0\0\1~"  # What follows a schema's id must not look like JSON, or no registry would be asked.


class RegistryFormat:
    """Stands where Avro does, so that reading any event, or writing a prediction, may find the registry down."""

    writes_predictions = True

    def __init__(self, registry_fails=bool):
        self._registry_fails = registry_fails

    def read(self, _schema_id, body):
        self._ask_registry()
        return json.loads(body[1:])

    def write(self, prediction):
        self._ask_registry()
        return msgspec.json.encode(prediction)

    def _ask_registry(self):
        if self._registry_fails():
            raise UnavailableError("the registry is away")


class Send(NamedTuple):
    after_ms: int  # Since the one before.
    output: Output
    commits: bool | None  # Whether its transaction does, if it is in one.


def workload(seed):
    rng, sends = random.Random(seed), []
    for target in range(ROUNDS + 1):
        for stream in rng.sample(STREAMS, len(STREAMS)):
            for topic, event in _events(rng, stream, target):
                away = stream == "astray" or (stream == "split" and topic is Topic.ADVICE)
                partition = (home_of(stream, PARTITIONS) + away) % PARTITIONS
                output = Output(
                    topic, partition, stream.encode(), FRAME + json.dumps({"stream": stream, **event}).encode()
                )
                pause_ms = 500 if rng.random() < 0.02 else rng.choice([1, 1, 5, 40])
                sends.append(Send(pause_ms, output, rng.choice([None, None, True])))
                if rng.random() < 0.05:
                    poison = json.dumps({"stream": stream, "target": target, "value": -1, "forecasts": {"x": -1}})
                    sends.append(Send(1, output._replace(value=poison.encode()), False))
    return sends


def _events(rng, stream, target):
    """Advice for the target, and the outcome of the one before. The last round stays open."""
    forecasts = {expert: round(rng.gauss(50, error), 2) for expert, error in (("a", 1), ("b", 4), ("c", 9))}
    outcome = {"target": target - 1, "value": round(rng.gauss(50, 1), 2)}
    if stream in UNORDERED:
        yield Topic.ADVICE, {"target": target, "forecasts": forecasts}
        yield from [(Topic.OUTCOMES, outcome)] if target else []
        return
    if rng.random() < 0.3:
        del forecasts["c"]  # The round waits for its timer, and its outcome is held.
    for expert in rng.sample(sorted(forecasts), len(forecasts)):
        yield Topic.ADVICE, {"target": target, "forecasts": {expert: forecasts[expert]}}
    if rng.random() < 0.15:  # It may be too large for one commit, and its first target is settled.
        targets = list(range(target - 2, target + 4))
        run = {expert: [round(rng.gauss(50, 5), 2) for _ in targets] for expert in "ab"}
        yield Topic.ADVICE, {"targets": targets, "forecasts": run, "horizon": "run"}
    if target:
        yield Topic.OUTCOMES, outcome
        for _ in range(rng.choice([0, 0, 0, 1, 3])):
            revision = rng.choice([{"value": round(rng.gauss(50, 9), 2)}, {"value": None, "withdraw": True}])
            yield Topic.OUTCOMES, {"target": rng.randrange(target), **revision}
        oddities = [
            (Topic.OUTCOMES, outcome),
            (Topic.OUTCOMES, {"targets": list(range(target)), "values": [49 + each / 4 for each in range(target)]}),
            (Topic.OUTCOMES, {"target": -target, "value": 1}),
            (Topic.ADVICE, {"target": target - 1, "forecasts": {"late": 1}}),
            (Topic.ADVICE, {"target": target, "forecasts": {"a": 48.0}}),
            (Topic.ADVICE, {"target": target, "forecasts": {"a": 48.0}, "horizon": "far"}),
            (Topic.ADVICE, {"target": target, "forecasts": "broken"}),
        ]
        yield from rng.sample(oddities, rng.randrange(2))
