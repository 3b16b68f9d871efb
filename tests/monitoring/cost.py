"""What monitoring costs a large worker: `python -m tests.monitoring.cost`. It prints the table in the docs."""

import gc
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


def build(streams, experts, horizons, name):
    fleet, labels = Fleet(), [name(h) for h in range(horizons)]
    fleet.play("model", {name(k): float(k) for k in range(experts)}, 3.3, rounds=35, horizons=labels)
    fleet.play("model", {name(k): float(k) for k in range(experts)}, None, horizons=labels)
    fleet.driver.multiply("model", map(name, range(streams)))
    gc.collect()
    return fleet


def cpu_s(action):
    started = time.thread_time()
    action()
    return time.thread_time() - started


def measure_scrapes():
    print("| Worker | Scrape | Its median CPU | A survey's CPU |\n|---|---|---|---|")
    for title, shape in SHAPES.items():
        with build(*shape) as fleet:
            survey_s = cpu_s(
                lambda: Survey(MetricsConfig(), ()).run({0: fleet.driver.engine}, fleet.monitor.engines_lock)
            )
            size, costs = len(fleet.text()), sorted(cpu_s(fleet.monitor.scrape) for _ in range(5))
        scrape = f"{1000 * costs[2]:.0f} ms"
        print(f"| {title} | {size / 1000:.0f} kB | {scrape} | {survey_s:.2f} s |", flush=True)


if __name__ == "__main__":
    measure_scrapes()
