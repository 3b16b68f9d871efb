import json
import socket
import subprocess
import sys
import urllib.request
from pathlib import Path

import prometheus_client
import pytest
import redis
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from deploy.stack import Prometheus, QuickKafka, Redis, StackError, free_port
from deploy.stack.ports import is_free
from tests.deployment import eventually

ROOT = Path(__file__).resolve().parents[2]


def test_kafka_keeps_its_records_through_a_crash_and_serves_an_extra_protocol(tmp_path):
    login = 'org.apache.kafka.common.security.plain.PlainLoginModule required user_reader="secret";'
    sasl = {"sasl.enabled.mechanisms": "PLAIN", "listener.name.sasl_plaintext.plain.sasl.jaas.config": login}
    with QuickKafka(tmp_path, properties=sasl, protocols=("SASL_PLAINTEXT",)) as kafka:
        admin = AdminClient({"bootstrap.servers": kafka.address})
        admin.create_topics([NewTopic("notes", 1, 1)])["notes"].result(60)
        with Producer({"bootstrap.servers": kafka.address}) as producer:
            producer.produce("notes", b"kept")
            assert producer.flush(60) == 0

        kafka.kill()
        assert kafka.pid is None
        kafka.start()

        reader = {
            "bootstrap.servers": kafka.addresses["SASL_PLAINTEXT"],
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "reader",
            "sasl.password": "secret",
            "group.id": "reader",
        }
        with Consumer(reader) as consumer:
            consumer.assign([TopicPartition("notes", 0, 0)])
            assert consumer.poll(60).value() == b"kept"


def test_redis_saves_when_stopped_and_not_when_killed(tmp_path):
    with Redis(tmp_path, arguments=["--requirepass", "secret"]) as server:
        client = redis.Redis(port=server.port, host="127.0.0.1", password="secret")
        client.set("saved", 1)
        server.restart()
        client.set("lost", 1)
        server.kill()
        server.start()
        assert client.keys() == [b"saved"]
    assert is_free(server.port)


def test_prometheus_scrapes_its_targets_and_evaluates_its_rules(tmp_path):
    registry = prometheus_client.CollectorRegistry()
    prometheus_client.Gauge("answer", "A number", registry=registry).set(21)
    exporter, _ = prometheus_client.start_http_server(0, "127.0.0.1", registry)
    rules = {"groups": [{"name": "test", "rules": [{"record": "doubled", "expr": "2 * answer"}]}]}
    (tmp_path / "a.rules.yml").write_text(json.dumps(rules))
    targets = [f"127.0.0.1:{exporter.server_port}"]

    with exporter, Prometheus(tmp_path / "server", targets=targets, rule_files=[tmp_path / "*.rules.yml"]) as server:
        query = f"{server.url}/api/v1/query?query=doubled"
        [series] = eventually(lambda: json.load(urllib.request.urlopen(query))["data"]["result"])
        exporter.shutdown()
    assert series["value"][1] == "42"


def test_a_service_dies_with_an_owner_that_is_killed(tmp_path):
    server = Redis(tmp_path)
    code = f"import deploy.stack as s, pathlib; r = s.Redis(pathlib.Path({str(tmp_path)!r}), {server.port}).start()"
    command = [sys.executable, "-uc", f"{code}; print('up'); input()"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        assert owner.stdout.readline() == b"up\n"
        assert server.pid
        owner.kill()
    eventually(lambda: server.pid is None and is_free(server.port))


def test_a_port_that_one_process_was_given_goes_to_no_other():
    """Left to chance, two such draws would share a dozen ports."""
    command = [sys.executable, "-uc", "import deploy.stack as s; print(*(s.free_port() for _ in range(400))); input()"]
    options = {"cwd": ROOT, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **options) as first, subprocess.Popen(command, **options) as second:
        ports = first.stdout.readline().split() + second.stdout.readline().split()
    assert len(set(ports)) == 800


def test_a_taken_port_is_named(tmp_path):
    port = free_port()
    with socket.create_server(("127.0.0.1", port)), pytest.raises(StackError, match=f"Redis needs port {port}"):
        Redis(tmp_path, port).start()


def test_a_failed_start_shows_the_servers_own_words(tmp_path):
    with pytest.raises(StackError, match=r"(?s)Redis exited with status 1.*no-such-option"):
        Redis(tmp_path, arguments=["--no-such-option", "1"]).start()


def test_a_folder_serves_one_process_at_a_time(tmp_path):
    with Redis(tmp_path) as first:
        with pytest.raises(StackError, match="already using"):
            Redis(tmp_path).start()
        assert redis.from_url(first.url).info()["process_id"] == first.pid
