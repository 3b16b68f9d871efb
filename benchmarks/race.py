"""Throughput and latency, of Hedgerow and its peers on the same events."""

import json
import statistics
import time

from benchmarks.track import Process, Track
from benchmarks.workloads import Workload

PATIENCE_S = 30  # A slow peer is stopped after this long, and rated on what it did.


def events_per_s(track: Track, contender: str, load: Workload) -> tuple[float, int]:
    """The steady rate over whole ticks of a preloaded backlog, leaving out the first third; and the peak memory."""
    with track.running(contender, commit_s=1.0 if contender == "quix" else 0.1) as process:
        _wait_for_output(track, contender, process, load)
        peak_kb = process.peak_kb()
        if contender == "hedgerow":
            process.stop()
    last = _last_predictions(track, contender)
    ticks = len(last) // load.rounds_per_tick
    if ticks < (load.ticks if contender == "hedgerow" else 3):
        raise SystemExit(f"{contender} predicted {len(last)} of {load.ticks * load.rounds_per_tick} rounds")
    if contender != "floor" and statistics.fmean(lead for _, lead in last.values()) < 0.02:
        raise SystemExit(f"{contender} did not learn to prefer the best model to the worst")
    stamps, skipped = sorted(stamp for stamp, _ in last.values()), ticks // 3
    took_s = (stamps[ticks * load.rounds_per_tick - 1] - stamps[skipped * load.rounds_per_tick - 1]) / 1000
    return (ticks - skipped) * load.rounds_per_tick * load.events_per_round / took_s, peak_kb


def p99_ms(track: Track, contender: str) -> float:
    """From sending a round's advice to reading its committed prediction, at 2,000 events a second."""
    load, consumer, sent, latencies = Workload(streams=1000, ticks=30), track.reader(contender), {}, []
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


def _wait_for_output(track: Track, contender: str, process: Process, load: Workload) -> None:
    started = changed = time.monotonic()
    written = 0
    while time.monotonic() - changed < (3 if written >= load.ticks * load.rounds_per_tick else 90):
        process.check()
        if contender != "hedgerow" and time.monotonic() - started > PATIENCE_S and written > 3.5 * load.rounds_per_tick:
            return
        time.sleep(0.25)
        if (now := track.written(track.output(contender))) != written:
            written, changed = now, time.monotonic()


def _last_predictions(track: Track, contender: str) -> dict[tuple[str, str], tuple[int, float]]:
    """When each round's last prediction was written, and the best model's lead in weight over the worst."""
    consumer, last = track.reader(contender), {}
    while messages := consumer.consume(10_000, 1):
        for message in messages:
            prediction = json.loads(message.value())
            lead = prediction["weights"].get("model-0", 0) - prediction["weights"].get("model-9", 0)
            last[prediction["stream"], prediction["target"]] = message.timestamp()[1], lead
    consumer.close()
    return last
