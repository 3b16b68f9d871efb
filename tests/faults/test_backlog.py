"""A sorted batch may be larger than a commit, so a worker can die with only some of its streams served."""

import json

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from tests.deployment import eventually
from tests.deployment.wire import limit_writes

METERS = [f"meter/{number}" for number in range(500)]


def is_within_a_batch(deployment):
    """Whether the last commit of any partition ended inside a batch."""
    [answer] = deployment.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(deployment.name)]).values()
    checkpoints = [json.loads(each.metadata) for each in answer.result().topic_partitions if each.metadata]
    return any(checkpoint.get("batch") for checkpoint in checkpoints)


@pytest.mark.long
def test_a_worker_that_is_killed_within_a_batch_loses_and_doubles_nothing(deployment):
    deployment.feed(80, METERS)
    # The quota slows the first worker down, so that the kill comes in time.
    limit_writes(deployment.kafka, deployment.name, 500_000)
    deployment.config.write_text(f'[kafka]\n"client.id" = "{deployment.name}"\n')
    worker = deployment.start_worker().wait_until_serving()
    eventually(lambda: is_within_a_batch(deployment))
    worker.kill()

    deployment.empty_redis()
    deployment.config.write_text("")
    deployment.start_worker()
    deployment.assert_learned()
