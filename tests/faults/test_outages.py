"""A broker of the tests' own, which they stop, and whose cleaner is quick."""

import time

import pytest
from confluent_kafka import ConsumerGroupState

from deploy.stack import Kafka
from deploy.stack.kafka import QUICK_GROUPS
from hedgerow.adapters.kafka.broker import KafkaBroker
from tests.deployment import crash, eventually
from tests.faults.site import Site

GRACE_S = 30  # What Kubernetes allows between SIGTERM and SIGKILL.


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Kafka(
        tmp_path_factory.mktemp("broker"), properties=QUICK_GROUPS | {"log.cleaner.backoff.ms": "200"}
    ) as broker:
        yield broker


@pytest.fixture
def site(broker, redis_url, name, tmp_path, logs):
    if broker.pid is None:
        broker.start()
    with Site(broker.address, redis_url, name, tmp_path) as site:
        yield site.create_topics(2)


def stops_in_time(worker):
    worker.process.terminate()
    assert worker.process.wait(GRACE_S) == 0, worker.output()


def test_state_restores_from_a_changelog_that_kafka_has_compacted(site, monkeypatch):
    monkeypatch.setattr("hedgerow.storage.changelog.ROTATE_AFTER_BYTES", 5000)
    eager = {"segment.ms": "200", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    site.create_topics(2, ["changelog"], config={"cleanup.policy": "compact", **eager})
    worker = site.start().wait_until_serving()

    def has_first_segment():
        return b"1" in [message.key() for message in site.read("changelog")]

    site.until(has_first_segment)
    site.until(lambda: site.feed(2) and not has_first_segment())
    site.assert_learned()
    worker.stop()
    site.empty_redis()
    site.delete_group()
    site.feed(2).run_until_learned()


def test_sigterm_ends_a_restore_that_is_waiting(site):
    site.feed(1).run_until_learned()
    former_owner = site.transactional_producer()
    former_owner.begin_transaction()
    former_owner.produce(f"{site.name}.changelog", b"never committed", b"1", 0)
    former_owner.flush()
    site.delete_group()
    checking = site.start_worker()  # Its check of the policies waits for the transaction too.
    worker = site.start_worker("--accept-policy-change")
    eventually(lambda: site.admin.list_consumer_groups(states={ConsumerGroupState.STABLE}).result().valid)
    time.sleep(2)
    stops_in_time(worker)
    eventually(lambda: "listening" in checking.output())
    stops_in_time(checking)
    assert '"serving"' not in worker.output()
    former_owner.abort_transaction()
    site.feed(1).run_until_learned()


def test_a_broker_that_dies_only_delays_a_restore_and_an_idle_worker(site, broker, monkeypatch, tmp_path):
    idle = site.enter_context(Site(site.kafka, site.redis_url, f"{site.name}-idle", tmp_path))
    idle.create_topics(2).feed(1).start()
    idle.assert_learned()
    client = KafkaBroker(idle.load_config())
    site.callback(client.close)
    assert client.any_metadata()

    site.feed(3).run_until_learned()
    site.empty_redis()
    read_changelog, reads = KafkaBroker.read_changelog, []

    def read_as_the_broker_dies(*arguments):
        if not reads:
            broker.kill()
        reads.append(arguments)
        return read_changelog(*arguments)

    monkeypatch.setattr(KafkaBroker, "read_changelog", read_as_the_broker_dies)
    worker = site.start()
    site.until(lambda: reads)
    time.sleep(3)
    assert worker.partitions is None
    broker.start()
    site.feed(2).assert_learned()
    idle.feed(2).assert_learned()
    assert site.until(client.any_metadata)


def test_sigterm_ends_workers_while_kafka_is_down_and_nothing_is_lost(site, broker):
    """One is in the middle of a backlog, and one has never reached the broker."""
    site.feed(1500)
    busy = site.start_worker().wait_until_serving()
    crash(broker, [busy])
    new = site.start_worker()
    eventually(lambda: "waiting for a service" in new.output())
    stops_in_time(busy)
    stops_in_time(new)
    broker.start()
    site.run_until_learned()
