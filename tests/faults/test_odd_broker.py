"""A broker whose defaults are not Kafka's."""

import pytest

from deploy.stack import Kafka
from deploy.stack.kafka import QUICK_GROUPS
from hedgerow.client import Client
from tests.deployment import becomes
from tests.faults.site import Site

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
