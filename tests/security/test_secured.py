"""The worker and the tools on secured services, with only the rights that docs/operator/secure.md lists."""

import json
import logging
from contextlib import ExitStack
from urllib.parse import quote

import pytest
import redis
import trustme

from deploy.stack import Redis, Sentinel, free_port
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import Config, RedisConfig
from hedgerow.errors import HedgerowError
from hedgerow.events.types import Advice
from hedgerow.ports import Chunk, UnavailableError
from hedgerow.service.embedded import Embedded
from tests.deployment import Deployment, becomes, eventually
from tests.events import rounds
from tests.operations.conftest import CONFIG
from tests.security.conftest import redis_tls


class SecuredDeployment(Deployment):
    """Its commands log in as a user of its own name. The test's own clients use the plain listener."""

    def __init__(self, secured, name, folder):
        url = f"rediss://127.0.0.1:{secured.tls_port}/0?ssl_ca_certs={secured.authority}"
        super().__init__(secured.kafka.address, url, name, folder, CONFIG)
        self.kafka = secured.kafka.addresses["SASL_SSL"]


@pytest.fixture
def deployment(secured, name, tmp_path, monkeypatch):
    """Configured as a container would be."""
    secured.add_kafka_user(name)
    secured.add_redis_user(name, f"{name}:*")
    (tmp_path / "kafka-password").write_text(secured.kafka_password + "\n")
    variables = {
        "KAFKA_SECURITY_PROTOCOL": "SASL_SSL",
        "KAFKA_SSL_CA_LOCATION": secured.authority,
        "KAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
        "KAFKA_SASL_USERNAME": name,
        "KAFKA_SASL_PASSWORD_FILE": tmp_path / "kafka-password",
        "REDIS_USERNAME": name,
        "REDIS_PASSWORD": secured.redis_password,
    }
    for variable, value in variables.items():
        monkeypatch.setenv(f"HEDGEROW_{variable}", str(value))
    with SecuredDeployment(secured, name, tmp_path) as deployment:
        yield deployment


def allow_a_worker(secured, name):
    secured.allow(name, "TOPIC", f"{name}.*", "CREATE", "DESCRIBE_CONFIGS")
    for kind in ("advice", "outcomes", "inbox", "changelog"):
        secured.allow(name, "TOPIC", f"{name}.{kind}", "READ")
    for kind in ("predictions", "dead-letters", "inbox", "changelog", "history"):
        secured.allow(name, "TOPIC", f"{name}.{kind}", "WRITE")
    secured.allow(name, "GROUP", name, "READ")


def allow_the_commands(secured, user, name):
    secured.allow(user, "TOPIC", f"{name}.*", "DESCRIBE", "DESCRIBE_CONFIGS")
    for kind in ("advice", "outcomes", "dead-letters", "changelog", "history"):
        secured.allow(user, "TOPIC", f"{name}.{kind}", "READ")
    secured.allow(user, "TOPIC", f"{name}.inbox", "WRITE")
    secured.allow(user, "GROUP", name, "DESCRIBE")


def run_refusal(deployment):
    """The one line with which a worker fails."""
    result = deployment.hedgerow("run", "--listen", "127.0.0.1:0")
    lines = [line for line in (result.stdout + result.stderr).splitlines() if '"level": "info"' not in line]
    assert (result.returncode, len(lines)) == (1, 1), lines
    assert "S3CRET" not in result.stdout + result.stderr
    return lines[0]


def test_the_worker_and_every_tool_work_and_show_no_secret(secured, deployment, name, tmp_path, monkeypatch, caplog):
    allow_a_worker(secured, name)
    secured.allow(name, "TRANSACTIONAL_ID", f"{name}-*", "WRITE")
    secured.add_kafka_user(operator := f"{name}-operator")
    allow_the_commands(secured, operator, name)
    caplog.set_level(logging.DEBUG)
    deployment.config.write_text(f'[kafka]\ndebug = "conf,security"\nlog_level = 7\n{CONFIG}')
    worker = deployment.create_topics(2).start_worker().wait_until_serving()
    deployment.play([{"stream": "s"}, *rounds(range(5))])
    eventually(lambda: deployment.inspect("s").get("rounds") == 5)
    shown, file = [], str(tmp_path / "state")

    def tool(*arguments, **options):
        shown.append((result := deployment.run(*arguments, **options)).output)
        return result.stdout

    becomes(lambda: len(deployment.predictions()), 5)
    assert all(line.startswith("ok") for line in tool("doctor").splitlines())
    monkeypatch.setenv("HEDGEROW_KAFKA_SASL_USERNAME", operator)
    assert "1 worker, 1 stream" in tool("status")
    letter = json.loads(tool("dead-letters", "--json")) | {"value": {"stream": "s", "target": 9, "value": None}}
    assert "took 1 event" in tool("dead-letters", "--resend", "-", input=json.dumps(letter))
    assert "1 stream" in tool("export", file)
    assert "Wrote 5 rounds" in tool("history", f"{file}.csv")
    assert "Deleted" in tool("delete", "s")
    assert "Imported" in tool("import", file)
    shown += [worker.get("/metrics"), caplog.text]
    assert worker.stop() == 0
    assert deployment.inspect("s")["rounds"] == 5
    assert "Redis is unavailable" not in worker.output()
    assert not [text for text in (*shown, worker.output(), (tmp_path / "state").read_text()) if "S3CRET" in text]


def test_a_wrong_kafka_password_is_one_line(deployment, tmp_path):
    (tmp_path / "kafka-password").write_text("wrong-S3CRET")

    assert run_refusal(deployment).startswith("Error: Kafka refuses the login")
    assert deployment.run("status", status=1).output.startswith("Error: Kafka refuses the login")


def test_a_wrong_redis_password_is_one_line(secured, deployment, monkeypatch):
    monkeypatch.setenv("HEDGEROW_REDIS_PASSWORD", "wrong-S3CRET")

    assert run_refusal(deployment).startswith("Error: Redis refuses the login")
    assert deployment.run("reset", "s", status=1).output.startswith("Error: Redis refuses the login")
    monkeypatch.delenv("HEDGEROW_REDIS_PASSWORD")
    monkeypatch.delenv("HEDGEROW_REDIS_USERNAME")
    assert deployment.run("inspect", "s", status=1).output.startswith("Error: Redis refuses the login")
    deployment.redis_url = deployment.redis_url.replace("//", f"//:{quote(secured.redis_password, safe='')}@")
    assert "unknown stream" in deployment.run("reset", "s", status=1).output


def test_look_ups_need_only_the_right_to_read(secured, deployment, name):
    site = Embedded()
    site.send(Advice("s", 1, {"a": 2.5}, complete=True))
    site.catch_up()
    copy = site.store.hashes[0, None]
    with redis.Redis("127.0.0.1", secured.redis.port, password=secured.redis_password) as admin:
        admin.hset(f"{name}:{{0}}:state", mapping={b"position": copy.position, **copy.records})
        admin.set(f"{name}:partitions", 1)
    secured.add_redis_user(name, f"{name}:*", "-@all +get +hmget +cluster|slots")

    assert "2.5" in deployment.run("forecast", "s").output
    assert "2.5" in deployment.run("explain", "s", "1").output
    assert deployment.inspect("s")["rounds"] == 0


def test_a_certificate_from_another_authority_is_one_line(secured, deployment, tmp_path, monkeypatch):
    trustme.CA().cert_pem.write_to_path(other := tmp_path / "other.pem")
    monkeypatch.setenv("HEDGEROW_KAFKA_SSL_CA_LOCATION", str(other))

    assert "Kafka's certificate is not trusted" in run_refusal(deployment)
    deployment.redis_url = deployment.redis_url.replace(str(secured.authority), str(other))
    assert "Redis's certificate is not trusted" in run_refusal(deployment)


def test_doctor_and_the_worker_name_the_rights_that_are_missing(secured, deployment, name):
    deployment.create_topics(1, ["advice"])
    secured.allow(name, "TOPIC", f"{name}.advice", "DESCRIBE")
    secured.add_redis_user(name, f"{name}:*", "-rename")
    result = deployment.run("doctor", status=1)

    assert f"allow this user DescribeConfigs and Read on the topic {name}.advice" in result.stdout
    assert f"allow this user Read on the group {name}" in result.stdout
    assert "allow this user RENAME" in result.stdout
    assert "denies this user access to a topic" in run_refusal(deployment)
    allow_a_worker(secured, name)
    assert "denies this user access to the transactional id" in run_refusal(deployment)


def test_a_cluster_works_over_tls_with_the_same_user(secured, tmp_path):
    port, password = free_port(), secured.redis_password
    cluster = ["--cluster-enabled", "yes", "--cluster-port", str(free_port()), "--tls-cluster", "yes"]
    with Redis(tmp_path, arguments=[*secured.redis_tls(port), *cluster, "--requirepass", password]) as server:
        admin = redis.Redis("127.0.0.1", server.port, password=password)
        admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16_383)
        secured.add_redis_user("me", "hedgerow:*", server=server)
        secured.add_redis_user("me", "hedgerow:*", "+command +asking", server=server)
        eventually(lambda: "cluster_state:ok" in str(admin.execute_command("CLUSTER", "INFO")))
        url = f"rediss://127.0.0.1:{port}?ssl_ca_certs={secured.authority}"
        store = RedisStore(Config(redis=RedisConfig(url=url, username="me", password=password)))

        assert store.is_cluster
        assert store.write(0, Chunk(None, b"1", [b"field", b"value"], [b"gone"]), "draft")
        assert store.promote(0, "draft", b"1", None)
        assert ([list(chunk.values()) for chunk in store.scan(0)], store.denied_commands()) == ([[b"value"]], [])


@pytest.mark.parametrize("kind", ["cluster", "sentinel"])
def test_announced_addresses_that_a_certificate_lacks_get_advice_that_works(kind, tmp_path):
    authority, port = trustme.CA(), free_port()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    cluster = ["--cluster-enabled", "yes", "--cluster-port", str(free_port()), "--tls-cluster", "yes"]
    arguments = [*redis_tls(tmp_path, port), *(cluster if kind == "cluster" else [])]
    with ExitStack() as running:
        server = running.enter_context(Redis(tmp_path / "redis", arguments=arguments))
        if kind == "cluster":
            admin = redis.Redis("127.0.0.1", server.port)
            admin.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16_383)
            eventually(lambda: "cluster_state:ok" in str(admin.execute_command("CLUSTER", "INFO")))
            url = f"rediss://localhost:{port}"
        else:
            tls = redis_tls(tmp_path, sentinel_port := free_port())
            lines = [f"{key.removeprefix('--')} {value}" for key, value in zip(tls[::2], tls[1::2], strict=True)]
            lines += ["tls-replication yes", f"sentinel monitor main 127.0.0.1 {port} 1"]
            running.enter_context(Sentinel(tmp_path / "sentinel", lines=lines))
            url = f"rediss+sentinel://localhost:{sentinel_port}/main"
        url += f"?ssl_ca_certs={tmp_path / 'authority.pem'}"

        with pytest.raises(HedgerowError, match=r"announce names.*ssl_check_hostname=false") as refusal:
            RedisStore(Config(redis=RedisConfig(url=url))).check()
        assert not isinstance(refusal.value, UnavailableError)
        store = RedisStore(Config(redis=RedisConfig(url=f"{url}&ssl_check_hostname=false")))
        assert store.write(0, Chunk(None, b"1", [b"field", b"value"], []))
