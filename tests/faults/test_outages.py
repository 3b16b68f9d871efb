"""A broker of the tests' own, which they stop, and whose cleaner is quick."""

import pytest
from confluent_kafka import ConsumerGroupState

from deploy.stack import QuickKafka
from hedgerow.adapters.kafka.broker import KafkaBroker
from tests.deployment import Deployment, eventually, stays

GRACE_S = 30  # What Kubernetes allows between SIGTERM and SIGKILL.


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with QuickKafka(tmp_path_factory.mktemp("broker"), properties={"log.cleaner.backoff.ms": "200"}) as broker:
        yield broker


@pytest.fixture
def deployment(broker, redis_url, name, tmp_path, logs):
    if broker.pid is None:
        broker.start()
    with Deployment(broker.address, redis_url, name, tmp_path) as deployment:
        yield deployment.create_topics(2)


def stops_in_time(worker):
    worker.process.terminate()
    assert worker.process.wait(GRACE_S) == 0, worker.output()


def test_state_restores_from_a_changelog_that_kafka_has_compacted(deployment, monkeypatch):
    monkeypatch.setattr("hedgerow.storage.changelog.ROTATE_AFTER_BYTES", 5000)
    eager = {"segment.ms": "200", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"}
    deployment.create_topics(2, ["changelog"], config={"cleanup.policy": "compact", **eager})
    worker = deployment.start_thread().wait_until_serving()

    def has_first_segment():
        return b"1" in [message.key() for message in deployment.read("changelog")]

    deployment.until(has_first_segment)
    deployment.until(lambda: deployment.feed(2) and not has_first_segment())
    deployment.assert_learned()
    worker.stop()
    deployment.empty_redis()
    deployment.delete_group()
    deployment.feed(2).run_until_learned()


def test_sigterm_ends_a_restore_that_is_waiting(deployment):
    deployment.feed(1).run_until_learned()
    former_owner = deployment.transactional_producer()
    former_owner.begin_transaction()
    former_owner.produce(f"{deployment.name}.changelog", b"never committed", b"1", 0)
    former_owner.flush()
    deployment.delete_group()
    checking = deployment.start_worker()  # Its check of the policies waits for the transaction too.
    worker = deployment.start_worker("--accept-policy-change")
    eventually(lambda: deployment.admin.list_consumer_groups(states={ConsumerGroupState.STABLE}).result().valid)
    stays(lambda: worker.is_alive() and '"serving"' not in worker.output(), 2)
    stops_in_time(worker)
    eventually(lambda: "listening" in checking.output())
    stops_in_time(checking)
    assert '"serving"' not in worker.output()
    former_owner.abort_transaction()
    deployment.feed(1).run_until_learned()


def test_a_broker_that_dies_only_delays_a_restore_and_an_idle_worker(deployment, broker, monkeypatch):
    idle = deployment.enter_context(deployment.variant(name=f"{deployment.name}-idle"))
    idle.create_topics(2).feed(1).start_thread()
    idle.assert_learned()
    client = KafkaBroker(idle.load_config())
    deployment.callback(client.close)
    assert client.any_metadata()

    deployment.feed(3).run_until_learned()
    deployment.empty_redis()
    read_changelog, reads = KafkaBroker.read_changelog, []

    def read_as_the_broker_dies(*arguments):
        if not reads:
            broker.kill()
        reads.append(arguments)
        return read_changelog(*arguments)

    monkeypatch.setattr(KafkaBroker, "read_changelog", read_as_the_broker_dies)
    worker = deployment.start_thread()
    deployment.until(lambda: reads)
    stays(lambda: worker.partitions is None, 3)
    broker.start()
    deployment.feed(2).assert_learned()
    idle.feed(2).assert_learned()
    assert deployment.until(client.any_metadata)


def test_sigterm_ends_workers_while_kafka_is_down_and_nothing_is_lost(deployment, broker):
    """One is in the middle of a backlog, and one has never reached the broker."""
    deployment.feed(1500)
    busy = deployment.start_worker().wait_until_serving()
    deployment.crash(broker)
    new = deployment.start_worker()
    eventually(lambda: "waiting for a service" in new.output())
    stops_in_time(busy)
    stops_in_time(new)
    broker.start()
    deployment.run_until_learned()
