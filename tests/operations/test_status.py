"""`hedgerow status` and `hedgerow doctor`."""

import json

import pytest
import redis
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from deploy.stack import free_port
from tests.deployment import becomes
from tests.events import rounds


def status_of(deployment):
    return json.loads(deployment.run("status", "--json").stdout)


def findings(deployment, status):
    """The lines that are not `ok`."""
    return [line for line in deployment.run("doctor", status=status).stdout.splitlines() if not line.startswith("ok")]


def test_looking_creates_nothing(deployment, name):
    assert "no topics" in deployment.run("status", status=1).stderr
    assert "no topic" in deployment.run("dead-letters", status=1).stderr
    assert "no state" in deployment.run("export", deployment.folder / "state", status=1).stderr
    assert "unknown stream" in deployment.run("reset", "s", status=1).stderr
    topics, workers = findings(deployment, 0)

    assert f"{name}.changelog" in topics
    assert "hedgerow run" in workers
    assert not [topic for topic in deployment.admin.list_topics().topics if name in topic]
    assert name not in [group.group_id for group in deployment.admin.list_consumer_groups().result().valid]
    assert redis.Redis.from_url(deployment.redis_url).keys(f"{name}*") == []


def test_a_deployment_is_followed_from_health_to_lost_input(deployment, name):
    worker = deployment.create_topics(2).start_worker().wait_until_serving()
    deployment.play([*rounds(range(3), stream="[a]"), *rounds(range(3), stream="b"), {"stream": "b"}])
    becomes(lambda: status_of(deployment)["dead_letters"], {"malformed": 1})
    becomes(lambda: [sum(each["unread"].values()) for each in status_of(deployment)["partitions"]], [0, 0])
    becomes(lambda: [each["redis_behind"] for each in status_of(deployment)["partitions"]], [0, 0])
    status = status_of(deployment)

    assert [each["worker"] for each in status["partitions"]] == status["workers"] * 2
    assert deployment.run("status").stdout.splitlines()[:3] == [
        f"{name}: 1 worker, 2 streams",
        "Partitions: 2, all keeping up, 0 unread",
        "Missing feeds: none",
    ]
    assert "Worker" in deployment.run("status", "--partitions").stdout
    assert findings(deployment, 0) == []

    assert worker.stop() == 0
    deployment.play(rounds(range(3, 7), stream="b"))
    [behind] = [each for each in status_of(deployment)["partitions"] if each["unread"]["advice"]]
    assert (behind["worker"], behind["unread"]) == (None, {"advice": 4, "outcomes": 4, "inbox": 0})
    assert "Partitions: 2, 2 in trouble, 8 unread" in deployment.run("status").stdout

    for done in deployment.admin.delete_records([TopicPartition(f"{name}.advice", behind["partition"], -1)]).values():
        done.result()
    moved = ConsumerGroupTopicPartitions(name, [TopicPartition(f"{name}.outcomes", 0, 1)])
    deployment.admin.alter_consumer_group_offsets([moved])[name].result()
    lost, foreign, _ = findings(deployment, 1)
    assert "--accept-loss" in lost
    assert "was not committed by a worker" in foreign

    with deployment.variant(redis_url=f"redis://127.0.0.1:{free_port()}/0") as without_redis:
        assert "at least 0 streams" in without_redis.run("status").stdout
        assert status_of(without_redis)["redis_error"]
        assert findings(without_redis, 1)[0].startswith("fail  Redis")


def test_doctor_names_each_mistake_in_the_topics_and_the_policies(deployment, name):
    deployment.create_topics(2, ["advice"], config={"cleanup.policy": "compact"}).create_topics(3, ["changelog"])
    deployment.create_topics(2, ["dead-letters"], config={"cleanup.policy": "compact", "max.message.bytes": "5000"})
    deployment.config.write_text('[[policy]]\nstreams = "air/*"\n[[policy]]\nstreams = "air/pm25/*"\n')
    text = "\n".join(findings(deployment, 1))

    assert "the policy for 'air/pm25/*' never applies" in text
    assert f"{name}.advice has 2, {name}.changelog has 3" in text
    for kind, policy in (("advice", "delete"), ("changelog", "compact"), ("dead-letters", "delete")):
        assert f"--topic {name}.{kind} --add-config cleanup.policy={policy}`" in text
    assert f"{name}.dead-letters refuses records of 10000 bytes" in text
    deployment.config.write_text('[[policy]]\nrule = "aggregating"\n')
    assert "needs a `range`" in findings(deployment, 1)[0]


@pytest.mark.parametrize("key", ["message.max.bytes", "max.poll.interval.ms", "message.timeout.ms"])
def test_doctor_names_a_setting_that_only_a_workers_clients_refuse(deployment, key):
    deployment.config.write_text(f'[kafka]\n"{key}" = 5000\n"transaction.timeout.ms" = 4000\n')
    finding = findings(deployment, 1)[0]
    assert finding.startswith("fail  configuration")
    assert key in finding
