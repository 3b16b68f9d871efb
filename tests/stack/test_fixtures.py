import shutil
import sys
from pathlib import Path

import redis
from confluent_kafka import Producer

from tests.deployment import eventually
from tests.deployment.wire import has_transactions


def test_the_shared_broker_serves_transactions(kafka, name):
    producer = Producer({"bootstrap.servers": kafka, "transactional.id": name})
    producer.init_transactions(60)
    assert "__transaction_state" in producer.list_topics(timeout=60).topics


def test_an_open_transaction_is_found_by_its_state(deployment):
    producer = deployment.create_topics(1).transactional_producer()
    producer.begin_transaction()
    deployment.send({"stream": "s"}, producer)
    eventually(lambda: has_transactions(deployment.kafka, "Ongoing"))
    assert not has_transactions(deployment.kafka, "Dead")  # No transaction stays in this state.
    producer.abort_transaction()


def test_the_shared_redis_keeps_a_value(redis_url, name):
    with redis.from_url(redis_url) as client:
        client.set(name, "kept")
        assert client.getdel(name) == b"kept"


def test_subprocesses_find_this_environments_hedgerow():
    assert Path(shutil.which("hedgerow")).parent == Path(sys.executable).parent
