"""What the producers send."""

import json
import random
from typing import NamedTuple

import msgspec

from hedgerow.engine.policy import Derivations, Period, Policy, Total
from hedgerow.events.envelope import Envelope, home_of
from hedgerow.events.targets import spell_timestamp
from hedgerow.ports import Output, Topic, UnavailableError
from tests.simulation.scheduler import START_MS

PARTITIONS = 3
ROUNDS = 8
_USUAL = {"wait": "300ms", "keep": 4}  # Some revisions come too late for this `keep`.
DERIVATIONS = Derivations(
    (Total(stream="total", parts=("load", "by-hand", "astray")),),
    (Period(streams="meter", name="hour", over="1h", step="15m"),),
)
DERIVED = {"total", "meter/hour"}  # Their values and outcomes are fixed. The order of their rounds is not.
POLICIES = [
    *(Policy(streams=name, wait="300ms") for name in sorted(DERIVED)),
    Policy(streams="bid", gate="100ms", **_USUAL),
    Policy(streams="unkept", wait="300ms", keep=0),
    Policy(streams="brief", expire="800ms", **_USUAL),
    Policy(**_USUAL),
]

# What is special about each stream:
#
#   load      Nothing.
#   by-hand   An operator overrides its rounds, and excludes and includes its experts. Nothing is forwarded to its
#             partition, where a dead worker's open transaction would hold up those commands.
#   bid       Its targets are times, close enough that some advice misses the gate.
#   unkept    Each round goes to the history as soon as it is settled.
#   astray    Both its producers use some other partitioner, so its events are forwarded, in order.
#   split     Only one of its producers does, so its predictions depend on timing. Its counts are fixed.
#   skewed    Its corrections come from clocks that are 40 s fast or slow. The values that win are fixed.
#             A wrong clock can also move its neighbours in the merge, so no ordered stream shares its partition.
#   brief     It expires in some of its pauses, and at the end.
#   meter     Its targets are quarters of an hour, of which a period takes the mean.
STREAMS = ["load", "by-hand", "bid", "unkept", "astray", "split", "skewed", "brief", "meter"]
UNORDERED = {"split", "skewed"}
EXPIRING = {"brief"}

_ROUND_MS = 800  # About how long the producers take over one round.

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
    timestamp: int


def workload(seed):
    rng, sends, now_ms = random.Random(seed), [], START_MS
    for target in range(ROUNDS + 1):
        for stream in rng.sample(STREAMS, len(STREAMS)):
            for topic, event in _events(rng, stream, target):
                pause_ms = 500 if rng.random() < 0.02 else rng.choice([1, 1, 5, 40])
                now_ms += pause_ms
                timestamp = now_ms + event.pop("skew_ms", 0)
                output = _output(topic, stream, event, timestamp)
                sends.append(Send(pause_ms, output, rng.choice([None, None, True]), timestamp))
                if rng.random() < 0.05:
                    now_ms += 1
                    poison = json.dumps({"stream": stream, "target": target, "value": -1, "forecasts": {"x": -1}})
                    sends.append(Send(1, output._replace(value=poison.encode()), False, now_ms))
    return sends


def _output(topic, stream, event, timestamp):
    is_away = stream == "astray" or (stream == "split" and topic is Topic.ADVICE)
    partition = (home_of(stream, PARTITIONS) + is_away) % PARTITIONS
    if topic is Topic.INBOX:
        [(kind, command)] = event.items()
        return Output(topic, partition, None, json.dumps(command).encode(), Envelope(kind, timestamp).headers())
    if stream in ("bid", "meter") and "targets" in event:
        event = event | {"targets": [_time_of(stream, target) for target in event["targets"]]}
    elif stream in ("bid", "meter"):
        event = event | {"target": _time_of(stream, event["target"])}
    return Output(topic, partition, stream.encode(), FRAME + json.dumps({"stream": stream, **event}).encode())


def _time_of(stream, target):
    return spell_timestamp(START_MS + _ROUND_MS * (target + 1) if stream == "bid" else 900_000 * (100 + target))


def _command(rng, target):
    curve = {"stream": "by-hand", "targets": [target - rng.randrange(2)]}
    return rng.choice(
        [
            {"override": {"curve": curve | {"values": [round(rng.gauss(50, 9), 2)]}, "reason": "a strike"}},
            {"override": {"curve": curve | {"values": [None], "withdraw": True}}},
            {"exclusion": [rng.choice("bc"), "by-hand", True]},
            {"exclusion": [rng.choice("bc"), "by-hand", False]},
        ]
    )


def _events(rng, stream, target):
    """Advice for the target, and the outcome of the one before. The last round stays open."""
    forecasts = {expert: round(rng.gauss(50, error), 2) for expert, error in (("a", 1), ("b", 4), ("c", 9))}
    outcome = {"target": target - 1, "value": round(rng.gauss(50, 1), 2)}
    if stream in UNORDERED | EXPIRING:
        yield Topic.ADVICE, {"target": target, "forecasts": forecasts}
        yield from [(Topic.OUTCOMES, outcome)] if target else []
        skews_ms = rng.sample([-40_000, 0, 40_000], rng.randrange(3)) if target and stream == "skewed" else []
        for skew_ms in skews_ms:
            yield Topic.OUTCOMES, {"target": target - 1, "value": rng.choice([10, 20]), "skew_ms": skew_ms}
        return
    if rng.random() < 0.3:
        del forecasts["c"]  # The round waits for its timer, and its outcome is held.
    for expert in rng.sample(sorted(forecasts), len(forecasts)):
        yield Topic.ADVICE, {"target": target, "forecasts": {expert: forecasts[expert]}}
        if stream == "by-hand" and rng.random() < 0.4:
            yield Topic.INBOX, _command(rng, target)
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
