import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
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


def test_the_processes_of_a_run_share_one_service_which_ends_with_the_run(tmp_path, monkeypatch, pytestconfig):
    for name in ("a", "b"):
        body = f"open('{name}.txt', 'w').write(f'{{worker_id}} {{redis_url}}')"
        (tmp_path / f"test_{name}.py").write_text(f"def test_it(redis_url, worker_id):\n    {body}\n")
    monkeypatch.delenv("HEDGEROW_TEST_REDIS", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest", "-n", "2", "--dist=loadfile"]
    subprocess.run(command, cwd=tmp_path, check=True)

    (first, url), (second, other_url) = (path.read_text().split() for path in tmp_path.glob("*.txt"))
    assert first != second and url == other_url
    with pytest.raises(redis.ConnectionError):
        redis.from_url(url).ping()


def test_subprocesses_find_this_environments_hedgerow():
    assert Path(shutil.which("hedgerow")).parent == Path(sys.executable).parent
