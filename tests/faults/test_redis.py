"""A Redis that evicts, fails over, refuses writes or is shared."""

from contextlib import ExitStack

import pytest
import redis

from deploy.stack import QuickKafka, Redis, Sentinel, free_port
from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.redis.store import SHARED, RedisStore
from hedgerow.config import load_config
from hedgerow.errors import HedgerowError
from hedgerow.operations.doctor import examine
from hedgerow.ports import Chunk, UnavailableError
from tests.deployment import STREAMS, Deployment, eventually

PASSWORD, SENTINEL_PASSWORD = "redis-S3CRET", "sentinel-S3CRET"


def redis_findings(config):
    return [finding for part, finding in examine(config) if part == "Redis"]


def test_an_evicted_partition_count_returns_though_traffic_never_pauses(deployment):
    deployment.feed(1).start_thread()
    deployment.assert_learned()

    def found_amid_traffic():
        for stamp, event in deployment.events(1):
            deployment.send(event, timestamp=stamp)
        deployment.flush()
        return deployment.learners().keys() == set(STREAMS)

    for _ in range(3):  # The first time, a worker that has just been idle may still mend it by chance.
        deployment.redis.delete(f"{deployment.name}:partitions")
        eventually(found_amid_traffic, patience_s=30)


def test_a_namesake_on_another_kafka_leaves_the_copy_alone_until_its_workers_have_gone(
    deployment, tmp_path, monkeypatch
):
    monkeypatch.setattr("hedgerow.adapters.redis.store.CLAIM_LIFE_S", 8)  # Longer than a busy worker's turn.
    first = deployment.feed(3).start_thread()
    deployment.assert_learned()
    with (
        QuickKafka(tmp_path / "other") as other,
        deployment.variant(kafka=other.address) as namesake,
    ):
        namesake.create_topics(2).feed(1)
        assert namesake.start_thread().last_words() == SHARED
        assert redis_findings(namesake.load_config())[-1] == ("fail", SHARED)
        assert [finding.level for finding in redis_findings(deployment.load_config())] == ["ok"]
        deployment.assert_learned()

        first.stop()
        namesake.run_until_learned()


def test_a_namesake_is_refused_though_its_kafka_was_not_ready_at_first(deployment, monkeypatch):
    failures, layout = [UnavailableError("Kafka is still creating the topics")] * 20, KafkaBroker.layout

    def late_layout(broker):
        if failures:
            raise failures.pop()
        return layout(broker)

    monkeypatch.setattr(KafkaBroker, "layout", late_layout)
    monkeypatch.setattr("hedgerow.adapters.redis.store.CLAIM_LIFE_S", 1)
    deployment.redis.set(f"{deployment.name}:{{0}}:kafka", "another")
    assert deployment.start_thread().last_words() == SHARED


def test_a_running_worker_cannot_write_over_another_kafkas_claim(redis_url, name):
    config = load_config(redis=redis_url, name=name)
    ours, theirs = RedisStore(config, lambda: "ours"), RedisStore(config, lambda: "theirs")
    assert theirs.write(1, Chunk(None, b"1", [b"field", b"value"], []))
    with pytest.raises(UnavailableError, match="another Kafka"):
        ours.write(1, Chunk(b"1", b"2", [], [b"field"]))
    assert theirs.get(1, [b"field"]) == [b"value"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--replicaof", "127.0.0.1", str(free_port())], "read-only replica"),
        (["--maxmemory", "1"], "maxmemory"),
        (["--min-replicas-to-write", "1"], "replicas"),
    ],
)
def test_doctor_fails_a_redis_that_takes_no_writes(kafka, name, tmp_path, arguments, named):
    with Redis(tmp_path, arguments=arguments) as server:
        [finding] = redis_findings(load_config(kafka=kafka, redis=server.url, name=name))
    assert finding.level == "fail" and named in finding.text


def test_doctor_writes_nothing(kafka, name, tmp_path):
    with Redis(tmp_path) as server:
        [finding] = redis_findings(load_config(kafka=kafka, redis=server.url, name=name))
        assert (finding.level, redis.Redis.from_url(server.url).dbsize()) == ("ok", 0)


class Watched(ExitStack):
    """A primary, its replica and three Sentinels, all with passwords."""

    def __init__(self, folder):
        super().__init__()
        login = ["--requirepass", PASSWORD, "--masterauth", PASSWORD, "--repl-diskless-sync-delay", "0"]
        self.primary = self.enter_context(Redis(folder / "primary", arguments=login))
        following = ["--replicaof", *self.primary.address.split(":")]
        self.replica = self.enter_context(Redis(folder / "replica", arguments=login + following))
        eventually(lambda: self.client(self.replica).info()["master_link_status"] == "up")
        lines = [
            f"requirepass {SENTINEL_PASSWORD}",
            f"sentinel monitor main 127.0.0.1 {self.primary.port} 2",
            f"sentinel auth-pass main {PASSWORD}",
            "sentinel down-after-milliseconds main 2000",
            "sentinel failover-timeout main 5000",
        ]
        self.sentinels = [self.enter_context(Sentinel(folder / f"sentinel-{n}", lines=lines)) for n in range(3)]
        self.url = f"redis+sentinel://:{PASSWORD}@{','.join(each.address for each in self.sentinels)}/main/3"

    def client(self, server):
        password = SENTINEL_PASSWORD if isinstance(server, Sentinel) else PASSWORD
        return redis.Redis("127.0.0.1", server.port, password=password)

    def can_fail_over(self):
        views = [self.client(each).sentinel_master("main") for each in self.sentinels]
        return all((view["num-other-sentinels"], view["num-slaves"]) == (2, 1) for view in views)


@pytest.fixture
def watched(tmp_path, monkeypatch):
    monkeypatch.setenv("HEDGEROW_REDIS_SENTINEL_PASSWORD", SENTINEL_PASSWORD)
    with Watched(tmp_path) as watched:
        yield watched


def test_a_worker_follows_sentinel_through_a_failover(kafka, watched, name, tmp_path, logs):
    with Deployment(kafka, watched.url, name, tmp_path) as deployment:
        deployment.create_topics(2).feed(3).start_thread()
        deployment.assert_learned()
        assert [finding.level for finding in redis_findings(deployment.load_config())] == ["ok"]
        eventually(watched.can_fail_over)

        watched.primary.kill()
        watched.sentinels[0].kill()  # The first in the URL, as when a whole machine is lost.
        deployment.feed(3).assert_learned()
        promoted = watched.client(watched.replica).info()
        assert promoted["role"] == "master" and "db3" in promoted
    assert "S3CRET" not in str(logs)


def test_each_mistake_with_sentinel_is_named(watched, monkeypatch):
    def check(url):
        with pytest.raises(HedgerowError) as failure:
            RedisStore(load_config(redis=url)).check()
        assert "S3CRET" not in str(failure.value)
        return failure.value

    assert "service's name" in str(error := check(watched.url.replace("/main", "/mian")))
    assert isinstance(error, UnavailableError)  # It looks like a failover that is under way.
    assert "Redis refuses the login" in str(check(watched.url.replace(PASSWORD, "wrong-S3CRET")))
    assert "this is a Sentinel" in str(check(f"redis://:{SENTINEL_PASSWORD}@{watched.sentinels[0].address}"))
    monkeypatch.setenv("HEDGEROW_REDIS_SENTINEL_PASSWORD", "wrong-S3CRET")
    assert "Sentinels refuse the login" in str(check(watched.url))
    monkeypatch.delenv("HEDGEROW_REDIS_SENTINEL_PASSWORD")
    assert "Sentinels refuse the login" in str(check(watched.url))
