"""A Redis that is full or evicts: the worker's memory stays flat, it says what is wrong, and no look-up misleads."""

import gc
import json
import logging
import tracemalloc
from contextlib import contextmanager

import pytest
import redis
import structlog

from deploy.stack import Redis
from hedgerow.adapters.memory import Cluster, MemoryBroker
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import MetricsConfig, load_config
from hedgerow.engine.policy import Plans
from hedgerow.events.codec import Codec
from hedgerow.monitoring.monitor import Monitor
from hedgerow.monitoring.server import listening
from hedgerow.ports import Clock, Output, Topic, UnavailableError
from hedgerow.service.embedded import InlineExecutor
from hedgerow.service.partition import Equipment
from hedgerow.service.worker import Worker
from hedgerow.storage import freshness
from hedgerow.storage.redis_copy import read_heads
from tests.deployment import STREAMS, Deployment, eventually
from tests.faults.test_redis import redis_findings
from tests.monitoring.fleet import get

PARTITIONS = 4
STREAM_COUNT = 200
EXPERTS = {f"{number:0100}": float(number) for number in range(20)}  # Long names make a large state cheaply.


@pytest.fixture
def server(tmp_path):
    with Redis(tmp_path / "redis", arguments=["--save", ""]) as server:
        server.client = redis.Redis.from_url(server.url)
        yield server


def fill(server):
    server.client.config_set("maxmemory", 1)


def make_room(server):
    server.client.config_set("maxmemory", 0)


def refuse_writes(server):
    server.client.config_set("min-replicas-to-write", 1)


def stop(server):
    server.kill()


def leave_room_for_half(server):
    state_bytes = sum(server.client.memory_usage(key, samples=0) for key in server.client.scan_iter())
    server.client.config_set("maxmemory", server.client.info()["used_memory"] - state_bytes // 2)


def evict(server):
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    leave_room_for_half(server)


class FastClock(Clock):
    """Sleeping takes no time, so minutes of an outage pass in a moment."""

    def __init__(self):
        self._now_ms = 10**12

    def now_ms(self):
        return self._now_ms

    def sleep(self, seconds):
        self._now_ms += round(1000 * seconds)


class Rig:
    """The production worker on a real Redis, with Kafka in memory and a fast clock."""

    def __init__(self, server):
        self.clock, self.cluster, self.monitor = FastClock(), Cluster(PARTITIONS), Monitor(MetricsConfig())
        self.store = RedisStore(load_config(redis=server.url))
        equipment = Equipment(
            Plans(), Codec(), self.store, InlineExecutor(), InlineExecutor(), collect_garbage=gc.collect
        )
        self.worker = Worker(MemoryBroker(self.cluster, self.clock), equipment, self.clock, self.monitor)
        self.target = 0
        self.advise(range(STREAM_COUNT), EXPERTS)
        self.run(2)
        assert self.streams_in_redis() == STREAM_COUNT

    def advise(self, streams, forecasts):
        self.target += 1
        events = [{"stream": f"s/{each}", "target": self.target, "forecasts": forecasts} for each in streams]
        outputs = [Output(Topic.ADVICE, None, each["stream"].encode(), json.dumps(each).encode()) for each in events]
        self.cluster.produce(outputs, self.clock.now_ms())

    def run(self, seconds):
        until_ms = self.clock.now_ms() + 1000 * seconds
        while self.clock.now_ms() < until_ms:
            self.worker.turn()
            self.clock.sleep(0.4)

    def streams_in_redis(self):
        return sum(len(read_heads(self.store, partition)) for partition in range(PARTITIONS))

    def metric(self, name):
        lines = self.monitor.scrape().decode().splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"hedgerow_{name} "))


@contextmanager
def uncollected():
    """A worker collects cycles so seldom that it may as well never. Yields a function that gives the bytes in use."""
    logging_config = structlog.get_config()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    gc.collect()
    gc.freeze()  # So that a collection which the worker asks for need not walk the test run's own objects.
    gc.disable()
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
        gc.unfreeze()
        structlog.configure(**logging_config)


def stored_bytes(server):
    return sum(len(value) for key in server.client.keys("*:state") for value in server.client.hvals(key))


@pytest.mark.parametrize("outage", [fill, leave_room_for_half, evict, refuse_writes, stop])
def test_an_outage_of_redis_leaves_memory_flat(server, outage):
    rig = Rig(server)
    state_bytes = stored_bytes(server)
    outage(server)
    rig.advise(range(20), {"a": 1.0})
    with uncollected() as bytes_in_use:
        rig.run(5)
        before = bytes_in_use()
        rig.run(120)
        assert bytes_in_use() - before < state_bytes  # Python's free lists take a part of that.
    assert rig.metric("redis_behind_seconds") > 100 or rig.metric("redis_losses_total") > PARTITIONS


def test_commits_that_keep_failing_leave_memory_flat(server):
    """Each failure drops the partitions, and restores them."""

    def refuse(_):
        raise UnavailableError("Kafka does not answer")

    rig = Rig(server)
    rig.cluster.commit = refuse
    rig.advise(range(20), {"a": 1.0})
    with uncollected() as bytes_in_use:
        rig.run(3)
        before = bytes_in_use()
        rig.run(10)
        assert bytes_in_use() < 2 * before + stored_bytes(server)
    assert rig.metric("aborts_total") >= 8


@pytest.mark.parametrize("shortage", [leave_room_for_half, evict])
def test_a_redis_that_is_too_small_gets_one_refill_a_minute_and_all_once_it_has_room(server, shortage):
    rig = Rig(server)
    state_bytes = stored_bytes(server)
    shortage(server)
    rig.advise(range(20), {"a": 1.0})
    rig.run(70)

    server.client.config_resetstat()
    rig.run(120)
    assert 0 < server.client.info()["total_net_input_bytes"] < 4 * state_bytes
    assert server.client.keys("*:draft:*") == []

    make_room(server)
    rig.run(65)
    assert (rig.streams_in_redis(), rig.metric("redis_behind_seconds")) == (STREAM_COUNT, 0)


def test_a_redis_that_was_down_is_refilled_at_once_however_often(server):
    rig = Rig(server)
    for _ in range(7):
        server.kill()
        rig.run(2)
        server.start()
        rig.run(4)
        assert rig.streams_in_redis() == STREAM_COUNT


def test_eviction_is_logged_and_counted_and_a_flush_is_no_alarm(server, logs):
    def warned():
        return [entry for entry in logs if "noeviction" in entry.get("mend", "")]

    rig = Rig(server)
    for _ in range(3):
        rig.run(125)
        server.client.flushall()
        rig.run(2)
        assert rig.streams_in_redis() == STREAM_COUNT
    assert (rig.metric("redis_losses_total"), warned()) == (3 * PARTITIONS, [])

    evict(server)
    rig.run(120)
    assert 1 <= len(warned()) <= PARTITIONS
    assert rig.metric("redis_losses_total") > 4 * PARTITIONS


def test_doctor_warns_of_a_redis_that_may_evict_and_fails_one_that_has(kafka, server, name):
    config = load_config(kafka=kafka, redis=server.url, name=name)
    server.client.config_set("maxmemory-policy", "allkeys-lru")
    assert [each.level for each in redis_findings(config)] == ["ok"]  # With no limit, it never evicts.

    server.client.config_set("maxmemory", 10**9)
    [finding] = redis_findings(config)
    assert finding.level == "warn" and "noeviction" in finding.text

    server.client.set("ballast", b"x" * 2_000_000)
    leave_room_for_half(server)
    eventually(lambda: not server.client.dbsize())
    [finding] = redis_findings(config)
    assert finding.level == "fail" and "evicted 1 key" in finding.text


@pytest.fixture
def watched(kafka, server, name, tmp_path, logs, monkeypatch):
    """A deployment on real Kafka and that Redis, for which two seconds are far behind."""
    monkeypatch.setattr(freshness, "FAR_BEHIND_S", 2)
    with Deployment(kafka, server.url, name, tmp_path) as deployment:
        deployment.worker = deployment.create_topics(2).feed(1).start_thread()
        deployment.assert_learned()
        deployment.monitor = Monitor(MetricsConfig())
        with listening("127.0.0.1", 0, deployment.monitor, RedisStore(deployment.load_config())) as deployment.address:
            yield deployment


def look_ups(deployment):
    """The status or exit code of each kind of look-up, with its answer."""
    stream = STREAMS[0]
    urls = f"/forecasts/{stream}?from=0", f"/rounds/{stream}?target=0", f"/streams/{stream}"
    commands = ["forecast", stream], ["explain", stream, "0"], ["inspect", stream]
    results = [deployment.run(*command, "--json", status=None) for command in commands]
    return [get(deployment.address, url) for url in urls] + [(result.exit_code, result.output) for result in results]


def ages(deployment):
    answers = look_ups(deployment)
    if [status for status, _ in answers] != [200] * 3 + [0] * 3:
        return None
    return [json.loads(text)["age_seconds"] for _, text in answers]


def are_fresh(deployment):
    return (found := ages(deployment)) and None not in found and max(found) < freshness.FAR_BEHIND_S


def test_look_ups_are_refused_while_a_full_redis_is_far_behind_a_running_worker(watched, server, monkeypatch):
    eventually(lambda: are_fresh(watched))
    fill(server)
    watched.feed(1)
    eventually(lambda: [status for status, _ in look_ups(watched)] == [503] * 3 + [1] * 3)
    assert all("behind the workers" in text for _, text in look_ups(watched))
    assert get(watched.address, f"/rounds/{STREAMS[0]}?target=1")[0] == 503  # Redis lacks this round.
    assert any(each.level == "fail" and "far behind" in each.text for each in redis_findings(watched.load_config()))

    watched.worker.stop()
    with monkeypatch.context() as patch:
        patch.setattr(freshness, "RUNNING_WITHIN_S", 1)
        assert min(eventually(lambda: ages(watched))) > freshness.FAR_BEHIND_S

    make_room(server)
    watched.start_thread()
    watched.assert_learned()
    eventually(lambda: are_fresh(watched))


def test_a_full_redis_that_lacks_nothing_still_answers(watched, server):
    def complete_ms():
        return int(server.client.hget(f"{watched.name}:{{0}}:times", "complete") or 0)

    fill(server)
    filled_ms = eventually(complete_ms)
    eventually(lambda: complete_ms() > filled_ms + 1000 * freshness.FAR_BEHIND_S)
    eventually(lambda: are_fresh(watched))


def test_a_worker_that_cannot_write_at_all_refuses_look_ups_by_what_it_knows(watched, server):
    eventually(lambda: are_fresh(watched))
    refuse_writes(server)
    watched.worker.behind = watched.monitor.behind
    watched.feed(1)
    eventually(lambda: [status for status, _ in look_ups(watched)] == [503] * 3 + [0] * 3)
    assert json.loads(look_ups(watched)[-1][1])["age_seconds"] > freshness.FAR_BEHIND_S
