"""What a page of streams costs on a real Redis, which this starts: `python -m tests.monitoring.listing_cost`."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import redis
from msgspec.structs import replace
from xxhash import xxh3_64_digest

from deploy.stack import Redis
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import load_config
from hedgerow.engine.records import FORMAT
from hedgerow.events.envelope import home_of
from hedgerow.ports import Chunk
from hedgerow.storage.encoding import encode_field, pack
from hedgerow.storage.listing import list_streams
from hedgerow.storage.redis_copy import Position
from tests.driver import Driver


def fill(store, names, partitions):
    """Give the store a stream of each name, with a settled round and an open one. Returns the records of each."""
    model = Driver().play(1, {"a": 1.0, "b": 2.0}, 1.0).advise(2, {"a": 1.0}, complete=True).records()
    entries = [[] for _ in range(partitions)]
    for name in names:
        for record in (replace(each, stream=name) for each in model):
            body = pack(record)
            entries[home_of(name, partitions)] += encode_field(record.key), xxh3_64_digest(body) + body
    store.set_partitions(partitions)
    for partition, puts in enumerate(entries):
        for start in range(0, len(puts), 2000):
            position = Position(FORMAT, "log", 0, 0, str(start)).encode()
            assert store.write(partition, Chunk(store.position(partition), position, puts[start : start + 2000], []))
    return len(model)


def main():
    with TemporaryDirectory() as folder, Redis(Path(folder)) as server:
        client = redis.Redis.from_url(server.url)

        def cpu_ms():
            used = client.info("cpu")
            return 1000 * time.process_time(), 1000 * (used["used_cpu_sys"] + used["used_cpu_user"])

        for count in (2000, 100_000):
            store = RedisStore(load_config(None, redis=server.url, name=f"n{count}"))
            records = fill(store, [f"s/{number}" for number in range(count)], partitions=12)
            for pattern in ("*", "s/1234", "s/123*"):
                before = cpu_ms()
                page = [list_streams(store, pattern).answer for _ in range(5)][-1]
                ours, theirs = ((after - start) / 5 for start, after in zip(before, cpu_ms(), strict=True))
                what = f"{count:,} streams of {records} records, {pattern}: {len(page.streams):,} listed"
                print(f"{what}, {ours:.1f} ms of the reader's CPU and {theirs:.1f} ms of Redis's")


if __name__ == "__main__":
    main()
