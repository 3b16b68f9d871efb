"""Three brokers, among which the partitions' leaders move."""

from concurrent.futures import Future
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_INVALID, IsolationLevel
from confluent_kafka.admin import ConfigResource, ConfigSource, OffsetSpec

from hedgerow.adapters.kafka.admin import Admin
from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.kafka.offsets import list_offsets
from hedgerow.adapters.kafka.topics import DEFAULT_PARTITIONS
from hedgerow.config import load_config
from hedgerow.operations.doctor import examine
from hedgerow.ports import AbortedError, Topic, UnavailableError
from tests.adapters.test_broker import Member, batch
from tests.chaos.restarts import ask_during_restarts
from tests.cluster import Cluster
from tests.deployment import Deployment, becomes, eventually

SOURCES = [(Topic.ADVICE, partition) for partition in range(DEFAULT_PARTITIONS)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


def once_available(call):
    def attempt():
        with suppress(UnavailableError, AbortedError):
            return call()

    return eventually(attempt)


def test_no_question_kills_the_process_while_the_group_gets_a_coordinator_or_a_broker_restarts(cluster):
    assert ask_during_restarts(cluster, 1)


def test_new_topics_are_replicated_and_doctor_names_those_that_are_not(cluster, redis_url, name, tmp_path):
    with Deployment(cluster.address, redis_url, name, tmp_path) as deployment:
        deployment.create_topics(2, ["advice"], replication_factor=2)
        deployment.create_topics(2, ["outcomes"], config={"min.insync.replicas": "1"})
        config = load_config(kafka=cluster.address, redis=redis_url, name=name)
        once_available(Admin(config).layout)
        becomes(
            lambda: [finding.text for part, finding in examine(config) if part == "topics"],
            [
                f"one broker's failure may stop {name}.advice or lose its records: give it 3 replicas",
                f"{name}.outcomes confirms a write that only one broker has, and may lose it: run `kafka-configs.sh "
                f"--bootstrap-server HOST:PORT --alter --topic {name}.outcomes --add-config min.insync.replicas=2`",
            ],
        )
        [answer] = deployment.admin.describe_configs([ConfigResource("topic", f"{name}.changelog")]).values()
        entry = answer.result()["min.insync.replicas"]
        assert (entry.value, ConfigSource(entry.source)) == ("2", ConfigSource.DYNAMIC_TOPIC_CONFIG)


def test_the_clients_follow_the_leaders_and_outlive_the_one_broker_that_they_were_given(cluster):
    given = cluster.brokers[0]
    with closing(KafkaBroker(load_config(kafka=given.address))) as broker:
        once_available(broker.layout)
        becomes(lambda: broker.ends(SOURCES), dict.fromkeys(SOURCES, 0))

        given.stop()
        becomes(lambda: broker.ends(SOURCES), dict.fromkeys(SOURCES, 0))
        once_available(lambda: Member(broker)).joined()  # The producer and both readers below are made only now.
        once_available(lambda: broker.commit(batch(b"kept")))
        assert once_available(broker.any_metadata) == "kept"
        with closing(broker.read_changelog(0, 0)) as fetches:
            assert eventually(lambda: next(fetches).messages)[0].value() == b"kept"

        given.start()
        cluster.heal()
        becomes(lambda: broker.ends(SOURCES), dict.fromkeys(SOURCES, 0))


def test_the_offset_of_a_leader_that_was_lost_during_the_request_is_no_answer():
    """A real broker cannot be made to die at that instant, so the client's answer is given as it was then."""

    def answer(asked, **_):
        answers = {key: Future() for key in asked}
        for key, each in answers.items():
            each.set_result(SimpleNamespace(offset=OFFSET_INVALID if key.partition else 0))
        return answers

    client = SimpleNamespace(list_offsets=answer, list_topics=lambda **_: None)
    offsets, failure = list_offsets(client, [("t", 0), ("t", 1)], OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)
    assert offsets == {("t", 0): 0}
    assert isinstance(failure, UnavailableError)
    assert "t partition 1" in str(failure)
