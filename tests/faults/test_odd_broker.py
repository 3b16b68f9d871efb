"""A broker whose defaults are not Kafka's, and whose files a test may change."""

import shutil

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from deploy.stack import QuickKafka
from hedgerow.client import Client
from hedgerow.operations.snapshot import Snapshots
from hedgerow.operations.status import status_of
from tests.deployment import STREAMS, Deployment, becomes, eventually

DEFAULTS = {"log.message.timestamp.type": "LogAppendTime", "log.cleanup.policy": "compact"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with QuickKafka(tmp_path_factory.mktemp("kafka"), properties=DEFAULTS) as broker:
        yield broker


def test_topics_that_a_worker_creates_keep_the_order_of_a_batch(broker, redis_url, name, tmp_path):
    with Deployment(broker.address, redis_url, name, tmp_path) as deployment:
        deployment.create_topics(1, ["predictions"], config={"cleanup.policy": "delete"})
        deployment.start_thread().wait_until_serving().stop()
        client = Client(broker.address, name=name, settings={"linger.ms": 100})
        with client.batch():
            for target in range(200):
                client.advise("s", target, {"a": 1.0}, complete=True)
                client.observe("s", target, 1.0)
        deployment.start_thread()
        becomes(lambda: [each["target"] for each in deployment.predictions()], list(range(200)))
        assert deployment.dead_letters() == []


def test_logs_that_end_past_their_last_batch_hold_nothing_up(broker, redis_url, name, tmp_path):
    kinds = ["advice", "outcomes", "inbox", "changelog", "predictions", "dead-letters"]
    with Deployment(broker.address, redis_url, name, tmp_path) as deployment:
        deployment.create_topics(1, ["predictions"], config={"cleanup.policy": "delete"})
        deployment.start_thread().wait_until_serving().stop()
        deployment.feed(2).run_until_learned()
        deployment.feed(1)
        deployment.delete_group()  # So that the restore must read the changelog to its end.
        asked = {TopicPartition(f"{name}.{kind}", 0): OffsetSpec.latest() for kind in kinds}
        ends = {key.topic: answer.result().offset for key, answer in deployment.admin.list_offsets(asked).items()}

        broker.stop()
        for topic, end in ends.items():
            gap = 3 if topic.endswith("outcomes") else 1
            for suffix in ("log", "index", "timeindex"):
                (broker.folder / "data" / f"{topic}-0" / f"{end + gap:020}.{suffix}").touch()
        broker.start()
        eventually(lambda: all(map(deployment.is_served, ends)))
        assert all(
            answer.result().offset > ends[key.topic] for key, answer in deployment.admin.list_offsets(asked).items()
        )

        config = deployment.load_config()
        assert len(list(Client(config=config).predictions(idle=0))) == 2 * len(STREAMS)
        assert status_of(config).dead_letters == {}
        deployment.empty_redis()
        assert Snapshots(config).take(0).doubt is None
        deployment.start_thread()
        deployment.assert_learned(predictions=False)
        deployment.feed(1).assert_learned(predictions=False)
        assert len(deployment.predictions()) == 4 * len(STREAMS)


def test_a_kafka_restored_from_a_backup_is_reported_and_wins_over_redis(broker, redis_url, name, tmp_path, logs):
    data = broker.folder / "data"
    with Deployment(broker.address, redis_url, name, tmp_path) as deployment:
        deployment.create_topics(1, ["predictions"], config={"cleanup.policy": "delete"})
        deployment.start_thread().wait_until_serving().stop()
        deployment.feed(2).run_until_learned()
        backed_up = list(deployment.sent)
        broker.stop()
        shutil.copytree(data, tmp_path / "backup")
        broker.start()
        assert deployment.feed(2).run_until_learned().rewinds == 0

        broker.stop()
        shutil.rmtree(data)
        shutil.move(tmp_path / "backup", data)
        broker.start()
        deployment.sent = backed_up
        assert deployment.run_until_learned().rewinds == 1
        [entry] = [entry for entry in logs if entry["event"].startswith("Kafka is older than Redis")]
        assert "backup" in entry["cause"]
