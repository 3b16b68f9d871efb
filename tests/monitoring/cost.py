"""What monitoring costs a large worker: `python -m tests.monitoring.cost`. It prints the table in the docs."""

import gc
import threading
import time

from hedgerow.config import MetricsConfig
from hedgerow.monitoring.survey import Survey
from tests.monitoring.fleet import Fleet, long_name

SHAPES = {  # Streams, experts, horizons, and how they are named.
    "100,000 streams, 10 experts": (100_000, 10, 1, "name-{}".format),
    "The same, all names 256 four-byte characters": (100_000, 10, 1, long_name),
    "5,000 streams, 10 experts, 24 horizons": (5_000, 10, 24, "name-{}".format),
    "2,000 streams, 1,024 experts": (2_000, 1024, 1, "name-{}".format),
    "The same, with the long names": (2_000, 1024, 1, long_name),
    "60 streams, 1,024 experts": (60, 1024, 1, "name-{}".format),
    "1,000 streams, 10 experts": (1_000, 10, 1, "name-{}".format),
}
WATCH_S = 1200


def build(streams, experts, horizons, name):
    fleet, labels = Fleet(), [name(h) for h in range(horizons)]
    fleet.play("model", {name(k): float(k) for k in range(experts)}, 3.3, rounds=35, horizons=labels)
    fleet.play("model", {name(k): float(k) for k in range(experts)}, None, horizons=labels)
    fleet.multiply("model", map(name, range(streams)))
    gc.collect()
    return fleet


def cpu_s(action):
    started = time.thread_time()
    action()
    return time.thread_time() - started


def measure_scrapes():
    print("| Worker | Scrape | Its CPU, median and worst of 20 | A survey's CPU |\n|---|---|---|---|")
    for title, shape in SHAPES.items():
        with build(*shape) as fleet:
            survey_s = cpu_s(lambda: all(not _ for _ in Survey({0: fleet.engine}, MetricsConfig()).steps()))
            size, costs = len(fleet.text()), sorted(cpu_s(fleet.monitor.scrape) for _ in range(20))
        scrape = f"{1000 * costs[10]:.0f} ms, {1000 * costs[-1]:.0f} ms"
        print(f"| {title} | {size / 1000:.0f} kB | {scrape} | {survey_s:.2f} s |", flush=True)


def measure_background(busy):
    """What the surveying thread uses, from the start of one survey to the start of the next."""
    with build(*SHAPES["100,000 streams, 10 experts"]) as fleet:
        earlier = set(threading.enumerate())
        fleet.monitor.serving({0: fleet.engine})
        [thread] = set(threading.enumerate()) - earlier
        clock, until = time.pthread_getcpuclockid(thread.ident), time.monotonic() + WATCH_S
        starts, resting = [], True
        while len(starts) < 2:
            before = time.monotonic(), time.thread_time(), time.clock_gettime(clock)
            assert before[0] < until, "no second survey began"
            while time.monotonic() < before[0] + 1:
                fleet.play("busy", {"a": 1.0, "b": 2.0}, rounds=100) if busy else time.sleep(1)
            was_resting, resting = resting, time.clock_gettime(clock) - before[2] < 0.001
            if was_resting and not resting:
                starts.append(before)
    period_s, work_s, cost_s = (last - first for first, last in zip(*starts, strict=True))
    share = f"{100 * cost_s / work_s:.1f}% of the worker's CPU" if busy else f"{100 * cost_s / period_s:.2f}% of a core"
    print(f"{'Busy' if busy else 'Idle'}: {share}, and a survey every {period_s:.0f} s", flush=True)


if __name__ == "__main__":
    gc.set_threshold(200_000, 20, 100)  # As `hedgerow run` does.
    measure_scrapes()
    measure_background(busy=True)
    measure_background(busy=False)
