"""A deployment that release 0.1 wrote carries on under this one, on real Kafka and Redis."""

import json
import subprocess
import sys

import msgspec
import pytest
import redis
from confluent_kafka import Consumer, TopicCollection, TopicPartition

from hedgerow.engine.records import FORMAT
from hedgerow.storage.changelog import decode_checkpoint, decode_segment
from hedgerow.storage.redis_copy import decode_position
from tests.deployment import PATIENCE_S, Deployment, eventually
from tests.storage.sample import config_of, read_sample, replay
from tests.storage.sequels import assert_sequel

SAMPLE = read_sample(1)
INPUTS = ("advice", "outcomes", "inbox")

# A worker that rewrites a few streams in each commit, and dies after its second.
DOOMED_WORKER = """
import itertools, os, signal
from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.cli.main import main
from hedgerow.storage import changelog

def commit(broker, transaction, commit=KafkaBroker.commit, count=itertools.count(1)):
    ends = commit(broker, transaction)
    if next(count) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return ends

changelog.LEAST_MIGRATED, KafkaBroker.commit = 20, commit
main()
"""


class OldDeployment(Deployment):
    def plant(self):
        """Store the sample's bytes. Only what names its topics is changed."""
        self.create_topics(1, INPUTS).create_topics(1, ["changelog"], config={"cleanup.policy": "compact"})
        names = [f"{self.name}.{kind}" for kind in ("changelog", *INPUTS)]
        described = self.admin.describe_topics(TopicCollection(names))
        log, *inputs = (str(described[name].result().topic_id) for name in names)
        ours = {"log": log, "inputs": inputs, "offsets": [0, 0, 0], "deployment": self.name}
        for segment in map(msgspec.msgpack.decode, SAMPLE.changelog):
            checkpoint = segment[3] = segment[3] and segment[3] | ours
            self.producer.produce(names[0], msgspec.msgpack.encode(segment), str(segment[1]))
        self.flush()
        consumer = Consumer({**self.client, "group.id": self.name})
        offsets = [TopicPartition(name, 0, 0, json.dumps(checkpoint)) for name in names[1:]]
        consumer.commit(offsets=offsets, asynchronous=False)
        consumer.close()
        fields = dict(SAMPLE.redis)
        fields[b"position"] = json.dumps(
            json.loads(fields[b"position"]) | {"log": log, "offset": len(SAMPLE.changelog)}
        )
        self.redis, self.key = redis.Redis.from_url(self.redis_url), f"{self.name}:{{0}}:state"
        self.redis.hset(self.key, mapping=fields)
        self.redis.set(f"{self.name}:partitions", 1)
        return self

    def checkpoint(self):
        consumer = Consumer({**self.client, "group.id": self.name})
        [found] = consumer.committed([TopicPartition(f"{self.name}.advice", 0)], PATIENCE_S)
        consumer.close()
        return decode_checkpoint(found.metadata)

    def flip_a_bit(self):
        field = b'[1,"ridge",""]'
        value = bytearray(self.redis.hget(self.key, field))
        value[len(value) // 2] ^= 0x10
        self.redis.hset(self.key, field, bytes(value))

    def rewrite(self):
        worker = self.start_worker().wait_until_serving()
        eventually(lambda: self.checkpoint().base_format == FORMAT)
        assert worker.stop() == 0, worker.output()
        base = self.checkpoint().base
        segments = [decode_segment(message.value()) for message in self.read("changelog") if message.value()]
        assert {segment.format for segment in segments if segment.number >= base} == {FORMAT}
        assert decode_position(self.redis.hget(self.key, "position")).format == FORMAT

    def assert_continues(self):
        """The sample's own sequel gives what release 0.1 made of it."""
        self.start_worker()
        replay(self, SAMPLE.sequel)
        expected = SAMPLE.expected
        eventually(lambda: len(self.predictions()) >= len(expected["predictions"]))
        reports = [self.wait_for(report["stream"], report["rounds"]) for report in expected["reports"]]
        assert_sequel({"predictions": self.predictions(), "reports": reports}, SAMPLE, 1)


@pytest.fixture
def old(kafka, redis_url, name, tmp_path):
    with OldDeployment(kafka, redis_url, name, tmp_path, config_of(SAMPLE.policies)) as deployment:
        yield deployment.plant()


def test_it_is_read_before_any_worker_has_rewritten_it(old, tmp_path):
    assert old.inspect("ridge")["rounds"] == 40
    assert "25 streams" in old.run("export", tmp_path / "export").output


def test_it_is_rewritten_and_no_flipped_bit_in_redis_is_believed(old):
    old.flip_a_bit()
    old.rewrite()
    old.flip_a_bit()
    old.assert_continues()


def test_a_kill_halfway_through_loses_nothing(old):
    command = [sys.executable, "-c", DOOMED_WORKER, "run", *old.options, "--listen", "127.0.0.1:0"]
    assert subprocess.run(command, timeout=PATIENCE_S).returncode == -9
    assert (old.checkpoint().format, old.checkpoint().base_format) == (FORMAT, 1)
    old.redis.delete(old.key)
    old.rewrite()
    old.redis.delete(old.key)
    old.assert_continues()


def test_redis_alone_carries_it_over_where_the_changelog_is_gone(old):
    old.delete_topics("changelog")
    old.rewrite()
    old.assert_continues()
