"""Measures what a full stream of ten experts takes under the default policy: `python -m tests.engine.sizes REDIS_URL`.

Each size is the mean of eight samples over one cycle of snapshots. It is printed beside `doctor`'s projection.
"""

import gc
import random
import sys
import tracemalloc
import uuid
from statistics import mean

import msgspec
import redis

from hedgerow.adapters.scratch import ScratchFile
from hedgerow.engine import full_size
from hedgerow.operations.sizing import Projection
from hedgerow.storage.encoding import hash_entries
from tests.driver import Driver
from tests.engine.test_keep import at

# Minutes between targets, horizons, and how many targets it takes to be full.
SHAPES = [(60, 1, 3900), (15, 1, 4600), (60, 48, 400), (60, 168, 520)]


def growing(minutes, horizons, **policy):
    """Yields the driver after each step, in which every horizon is advised and one target is settled."""
    rng = random.Random(0)
    driver = Driver(rule="auto", **policy).set_clock(1_700_000_000_000)
    for step in range(10**6):
        for horizon in range(horizons):
            advice = {f"expert-{number}": rng.gauss(50, 1 + number) for number in range(10)}
            driver.advise(at(minutes * (step + horizon)), advice, complete=True, horizon=horizon)
        driver.settle(at(minutes * step), rng.gauss(50, 1)).published()
        driver.predictions.clear()
        yield driver


def stored_bytes(driver):
    return len(msgspec.msgpack.encode(driver.records()))


def projection(driver):
    return full_size(driver.engine.state.read, driver.head(), driver.plan_of("s").keep)


def worker_bytes(driver):
    records = driver.records()
    tracemalloc.start()
    twin = Driver(*driver.policies)
    before = tracemalloc.get_traced_memory()[0]
    twin.load(records).stored.clear()
    twin.engine.state.spill(twin.engine.state.pieces(), ScratchFile())
    gc.collect()
    size = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    return size


def redis_bytes(driver, client):
    key = f"sizes-{uuid.uuid4().hex}"
    entries = hash_entries(driver.engine.state.pieces())
    client.hset(key, items=entries)
    size = client.memory_usage(key, samples=0)
    client.delete(key)
    return size


def main(url):
    client = redis.Redis.from_url(url)
    for minutes, horizons, full in SHAPES:
        samples = []
        for step, driver in enumerate(growing(minutes, horizons)):
            if step == horizons + 20:
                projected = Projection(projection(driver), "s", 0)
            if step >= full and step % 32 == 8 * (step // 32 % 4):
                samples.append((stored_bytes(driver), worker_bytes(driver), redis_bytes(driver, client)))
            if len(samples) == 8:
                break
        stored, worker, in_redis = (mean(sizes) / 1000 for sizes in zip(*samples, strict=True))
        print(
            f"every {minutes} min, {horizons} horizons: {stored:,.0f} KB stored, {worker:,.0f} in a worker, "
            f"{in_redis:,.0f} in Redis. Projected when young: {projected.size.stored / 1000:,.0f} stored, "
            f"{projected.worker_bytes / 1000:,.0f} in a worker",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1])
