"""Throughput and latency, of Hedgerow and its peers on the same events."""

import json
import statistics
import time
from dataclasses import dataclass

import msgspec

from benchmarks.track import Track
from benchmarks.workloads import Workload

PEER_PATIENCE_S = 60  # A slow peer is stopped after this long, and rated on what it did.
TIMER_PATIENCE_S = 30  # A worker may publish its last rounds on a timer.


@dataclass(frozen=True)
class Result:
    events_per_s: float
    peak_kb: int


class _Weights(msgspec.Struct, gc=False, rename={"best": "model-0", "worst": "model-9"}):
    best: float = 0
    worst: float = 0


class _Published(msgspec.Struct, gc=False):
    stream: str
    target: str
    weights: _Weights


def through_backlog(track: Track, contender: str, load: Workload) -> Result:
    """The steady rate through a preloaded backlog, and the peak memory."""
    rounds = load.ticks * load.rounds_per_tick
    stop_at = time.monotonic() + PEER_PATIENCE_S

    def peer_did_enough() -> bool:
        return time.monotonic() > stop_at and track.written(track.output(contender)) > 3.5 * load.rounds_per_tick

    if contender == "hedgerow":
        with track.running() as process:
            track.drain(process)
            deadline = time.monotonic() + TIMER_PATIENCE_S
            while len(last := _last_predictions(track, contender)) < rounds:
                if time.monotonic() > deadline:
                    raise SystemExit(f"{contender} predicted {len(last)} of {rounds} rounds")
            peak_kb = process.peak_kb()
            process.stop()
    else:
        with track.running(contender, commit_s=1.0 if contender == "quix" else 0.1) as process:
            track.drain(process, contender, peer_did_enough)
            peak_kb = process.peak_kb()
        last = _last_predictions(track, contender)
    ticks = len(last) // load.rounds_per_tick
    if ticks < 3:
        raise SystemExit(f"{contender} predicted {len(last)} of {rounds} rounds")
    if contender != "floor" and statistics.fmean(lead for _, lead in last.values()) < 0.02:
        raise SystemExit(f"{contender} did not learn to prefer the best model to the worst")
    stamps = sorted(stamp for stamp, _ in last.values())[: ticks * load.rounds_per_tick]
    return Result(rounds_per_s(stamps) * load.events_per_round, peak_kb)


def rounds_per_s(stamps: list[int]) -> float:
    """The steady rate, from the sorted timestamps of the rounds' predictions, in milliseconds.

    Predictions are written in bursts, each after the work on all of its rounds. A clock that started within a burst
    would count the rest of that burst as free. So it starts at the end of one: before the longest pause in the second
    quarter of the run. What comes earlier is the warm-up.
    """
    start = max(range(len(stamps) // 4, len(stamps) // 2), key=lambda i: stamps[i + 1] - stamps[i])
    took_s = max(stamps[-1] - stamps[start], 1) / 1000
    return (len(stamps) - 1 - start) / took_s


def p99_ms(track: Track, contender: str) -> float:
    """From sending a round's advice to reading its committed prediction, at 2,000 events a second."""
    load = Workload(streams=1000, ticks=30)
    consumer = track.reader(track.output(contender))
    sent = {}
    latencies = []
    events = [(tick, *event) for tick in range(load.ticks) for event in load.events([tick])]
    with track.running(contender):
        started = time.monotonic()
        for index, (tick, kind, key, value) in enumerate(events):
            while (ahead := started + index / 2000 - time.monotonic()) > 0:
                if (message := consumer.poll(max(ahead, 0.002))) is not None:
                    prediction = json.loads(message.value())
                    if (at := sent.pop((prediction["stream"], prediction["target"]), None)) is not None:
                        latencies.append(1000 * (time.monotonic() - at))
            if kind == "advice" and load.ticks // 2 <= tick < load.ticks - 2:
                sent[key, json.loads(value)["target"]] = time.monotonic()
            track.producer.produce(f"{track.name}.{kind}", value, key)
    consumer.close()
    track.producer.flush()
    if sent:
        raise SystemExit(f"{contender} left {len(sent)} rounds without a prediction for two seconds")
    return statistics.quantiles(latencies, n=100)[98]


def _last_predictions(track: Track, contender: str) -> dict[tuple[str, str], tuple[int, float]]:
    """When each round's last prediction was written, and the best model's lead in weight over the worst."""
    decode = msgspec.json.Decoder(_Published).decode
    last = {}
    for message in track.read(track.output(contender)):
        prediction = decode(message.value())
        lead = prediction.weights.best - prediction.weights.worst
        last[prediction.stream, prediction.target] = message.timestamp()[1], lead
    return last
