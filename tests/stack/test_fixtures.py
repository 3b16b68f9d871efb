import shutil
import sys
from pathlib import Path

import redis
from confluent_kafka import Producer


def test_the_shared_broker_serves_transactions(kafka, name):
    producer = Producer({"bootstrap.servers": kafka, "transactional.id": name})
    producer.init_transactions(60)
    assert "__transaction_state" in producer.list_topics(timeout=60).topics


def test_the_shared_redis_keeps_a_value(redis_url, name):
    with redis.from_url(redis_url) as client:
        client.set(name, "kept")
        assert client.getdel(name) == b"kept"


def test_subprocesses_find_this_environments_hedgerow():
    assert Path(shutil.which("hedgerow")).parent == Path(sys.executable).parent
