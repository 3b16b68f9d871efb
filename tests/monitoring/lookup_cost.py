"""What look-ups cost on real Kafka and Redis: `python -m tests.monitoring.lookup_cost`. It prints the docs' tables."""

import json
import statistics
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from benchmarks.track import Track
from benchmarks.workloads import Workload
from tests.deployment import WorkerProcess, eventually
from tests.monitoring.fleet import get
from tests.services import kafka_address, redis_address

CONFIG = '[[policy]]\nstreams = "large"\nkeep = 100000\n'
STREAMS = {"small": (200, 48, 1), "horizons": (200, 48, 48), "large": (100_000, 100_000, 1)}  # Kept, open, horizons.
CURVE = "/forecasts/small"
LARGEST = "/forecasts/large?from=95000&to=104999"
QUESTIONS = {
    "The 48 open rounds of a stream that keeps 200": CURVE,
    "One kept round of it": "/rounds/small?target=100",
    "The same 48 targets, at 48 horizons each": "/forecasts/horizons",
    "One kept round of that, with no horizon named": "/rounds/horizons?target=100",
    "48 open rounds in the middle of 100,000": "/forecasts/large?from=150000&to=150047",
    "48 kept rounds in the middle of 100,000": "/forecasts/large?from=50000&to=50047",
    "The oldest of those kept rounds": "/rounds/large?target=0",
    "10,000 predictions, half of them kept": LARGEST,
    "All 100,000 open rounds, which is refused": "/forecasts/large",
}
BACKLOG = Workload(streams=2000, ticks=150)
CLIENTS = {"None": (0, CURVE), "1, for 48": (1, CURVE), "16, for 48": (16, CURVE), "16, for 10,000": (16, LARGEST)}


class Running(WorkerProcess):
    def check(self):
        assert self.process.poll() is None, self.output()


@contextmanager
def running(track, folder):
    (folder / "hedgerow.toml").write_text(CONFIG)
    worker = Running(["hedgerow", "run", *track.options, "--config", folder / "hedgerow.toml"], folder / "log")
    try:
        yield worker.wait_until_serving()
    finally:
        worker.stop()


def fill(track):
    """Each round has ten experts."""
    for stream, (kept, ahead, horizons) in STREAMS.items():
        for start in range(0, kept + ahead, 1000):
            targets = list(range(start, min(start + 1000, kept + ahead)))
            forecasts = {f"model-{k}": [100.0 + target * (k + 1) % 17 for target in targets] for k in range(10)}
            for horizon in range(horizons):
                send(track, "advice", stream, targets=targets, forecasts=forecasts, horizon=horizon, complete=True)
            if settled := [target for target in targets if target < kept]:
                send(track, "outcomes", stream, targets=settled, values=[100.0 + each % 13 for each in settled])


def send(track, topic, stream, **fields):
    track.producer.produce(f"{track.name}.{topic}", json.dumps({"stream": stream, **fields}), stream)
    track.producer.flush()
    time.sleep(0.002)


def timed(action, *arguments, **options):
    started = time.perf_counter()
    return action(*arguments, **options), 1000 * (time.perf_counter() - started)


def measure_idle(track, worker):
    print("| Look-up | Median |\n|---|---|")
    for title, url in QUESTIONS.items():
        answers, times_ms = zip(*(timed(get, worker.address, url) for _ in range(9)), strict=True)
        assert {status for status, _ in answers} == {400 if "refused" in title else 200}, answers[0]
        print(f"| {title} | {statistics.median(times_ms):.1f} ms |", flush=True)
    for arguments in ("forecast small", "forecast large --from 95000 --to 104999", "explain large 0", "inspect large"):
        command = ["hedgerow", *arguments.split(), *track.options]
        times_ms = [timed(subprocess.run, command, capture_output=True, check=True)[1] for _ in range(3)]
        print(f"| `hedgerow {arguments}` | {statistics.median(times_ms):.0f} ms |", flush=True)


def measure_busy(track, folder):
    print("\n| Clients | Events a second | Median look-up | Answered | 503 |\n|---|---|---|---|---|")
    for number in range(-1, len(CLIENTS)):  # The first backlog takes the streams past `keep`.
        title, (clients, url) = list(CLIENTS.items())[max(number, 0)]
        before = track.written(*track.inputs)
        track.preload(BACKLOG, range((number + 1) * BACKLOG.ticks, (number + 2) * BACKLOG.ticks))
        with running(track, folder) as worker:
            took_ms, answers = drain_while_asked(track, worker, clients, url)
        rate = 1000 * (track.written(*track.inputs) - before) / took_ms
        times_ms = [ms for status, ms in answers if status == 200]
        median = f"{statistics.median(times_ms):,.0f} ms" if times_ms else ""
        if number >= 0:
            print(
                f"| {title} | {rate:,.0f} | {median} | {len(times_ms)} | {len(answers) - len(times_ms)} |", flush=True
            )


def drain_while_asked(track, worker, clients, url):
    drained = threading.Event()
    answers = []

    def ask():
        while not drained.is_set():
            (status, _), took_ms = timed(get, worker.address, url)
            answers.append((status, took_ms))

    with ThreadPoolExecutor(clients or 1) as pool:
        for _ in range(clients):
            pool.submit(ask)
        try:
            return timed(track.drain, worker)[1], answers.copy()
        finally:
            drained.set()


def measure(folder):
    with (
        kafka_address(folder / "kafka") as kafka,
        redis_address(folder / "redis") as redis,
        Track(kafka, redis) as track,
    ):
        fill(track)
        with running(track, folder) as worker:
            track.drain(worker)
            eventually(lambda: get(worker.address, "/rounds/large?target=199999")[0] == 200)
            measure_idle(track, worker)
        measure_busy(track, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        measure(Path(scratch))
