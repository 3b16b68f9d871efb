"""A broker whose defaults are not Kafka's, and whose files a test may change."""

import shutil

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import OffsetSpec

from deploy.stack import Kafka
from deploy.stack.kafka import QUICK_GROUPS
from hedgerow.client import Client
from hedgerow.operations.snapshot import Snapshots
from hedgerow.operations.status import status_of
from tests.deployment import becomes, eventually
from tests.faults.site import STREAMS, Site

DEFAULTS = {"log.message.timestamp.type": "LogAppendTime", "log.cleanup.policy": "compact"}


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Kafka(tmp_path_factory.mktemp("kafka"), properties=QUICK_GROUPS | DEFAULTS) as broker:
        yield broker


def test_topics_that_a_worker_creates_keep_the_order_of_a_batch(broker, redis_url, name, tmp_path):
    with Site(broker.address, redis_url, name, tmp_path) as site:
        site.create_topics(1, ["predictions"], config={"cleanup.policy": "delete"})
        site.start().wait_until_serving().stop()
        client = Client(broker.address, name=name, settings={"linger.ms": 100})
        with client.batch():
            for target in range(200):
                client.advise("s", target, {"a": 1.0}, complete=True)
                client.observe("s", target, 1.0)
        site.start()
        becomes(lambda: [each["target"] for each in site.predictions()], list(range(200)))
        assert site.dead_letters() == []


def test_logs_that_end_past_their_last_batch_hold_nothing_up(broker, redis_url, name, tmp_path):
    kinds = ["advice", "outcomes", "inbox", "changelog", "predictions", "dead-letters"]
    with Site(broker.address, redis_url, name, tmp_path) as site:
        site.create_topics(1, ["predictions"], config={"cleanup.policy": "delete"})
        site.start().wait_until_serving().stop()
        site.feed(2).run_until_learned()
        site.feed(1)
        site.delete_group()  # So that the restore must read the changelog to its end.
        asked = {TopicPartition(f"{name}.{kind}", 0): OffsetSpec.latest() for kind in kinds}
        ends = {key.topic: answer.result().offset for key, answer in site.admin.list_offsets(asked).items()}

        broker.stop()
        for topic, end in ends.items():
            gap = 3 if topic.endswith("outcomes") else 1
            for suffix in ("log", "index", "timeindex"):
                (broker.folder / "data" / f"{topic}-0" / f"{end + gap:020}.{suffix}").touch()
        broker.start()
        eventually(lambda: all(map(site.is_served, ends)))
        assert all(answer.result().offset > ends[key.topic] for key, answer in site.admin.list_offsets(asked).items())

        config = site.load_config()
        assert len(list(Client(config=config).predictions(idle=0))) == 2 * len(STREAMS)
        assert status_of(config).dead_letters == {}
        site.empty_redis()
        assert Snapshots(config).take(0).doubt is None
        site.start()
        site.assert_learned(predictions=False)
        site.feed(1).assert_learned(predictions=False)
        assert len(site.predictions()) == 4 * len(STREAMS)


def test_a_kafka_restored_from_a_backup_is_reported_and_wins_over_redis(broker, redis_url, name, tmp_path, logs):
    data = broker.folder / "data"
    with Site(broker.address, redis_url, name, tmp_path) as site:
        site.create_topics(1, ["predictions"], config={"cleanup.policy": "delete"})
        site.start().wait_until_serving().stop()
        site.feed(2).run_until_learned()
        backed_up = list(site.sent)
        broker.stop()
        shutil.copytree(data, tmp_path / "backup")
        broker.start()
        assert site.feed(2).run_until_learned().rewinds == 0

        broker.stop()
        shutil.rmtree(data)
        shutil.move(tmp_path / "backup", data)
        broker.start()
        site.sent = backed_up
        assert site.run_until_learned().rewinds == 1
        [entry] = [entry for entry in logs if entry["event"].startswith("Kafka is older than Redis")]
        assert "backup" in entry["cause"]
