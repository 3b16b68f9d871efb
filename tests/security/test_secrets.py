"""Secrets come in through variables and files, and no slip in writing one shows it."""

import traceback

import pytest
from confluent_kafka.admin import AdminClient

from deploy.stack import free_port
from hedgerow.adapters.kafka.clients import connect
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import load_config
from hedgerow.errors import ConfigError

ADDRESS = f"127.0.0.1:{free_port()}"


def without_address(text):
    """A test's id must be the same in every process of a run."""
    return text.replace(ADDRESS, "ADDRESS")


def refusal(action):
    """All that a traceback would show of the error."""
    with pytest.raises(ConfigError) as caught:
        action()
    shown = "".join(traceback.format_exception(caught.value))
    assert "S3" not in shown
    assert "CRET" not in shown
    return shown


@pytest.mark.parametrize(
    "text",
    [
        '[kafka]\n"sasl.password" = S3CRET',
        '[kafka]\n"sasl.password" = "S3CRET',
        '[kafka]\n"sasl.password" = "S3\\CRET"',
        '[kafka]\n"sasl.password": "S3CRET"',
        '[kafka]\n"sasl.password" = ["S3CRET"]',
        '[kafka]\n"sasl.password=S3CRET" = ""',
        '[kafka]\n"sasl.pasword" = "S3CRET"',
        '[kafka]\n"security.protocol" = "S3CRET"',
        '[kafka]\n"security.protocol" = "SASL_PLAINTEXT"\n"sasl.mechanism" = "S3CRET"',
        '[kafka]\ndebug = "broker,S3CRET"',
        '[kafka]\n"session.timeout.ms" = "S3CRET"',
        '[kafka]\n"sasl.jaas.config" = \'ScramLoginModule required password="S3CRET";\'',
        '[kafka]\n"security.protocol" = "SSL"\n"ssl.key.pem" = "S3CRET"',
        '[kafka]\n"security.protocol" = "SSL"\n"ssl.keystore.location" = "S3CRET"',
        f'[kafka]\n"bootstrap.servers" = "me:S3CRET@{ADDRESS}"',
        '"sasl.password" = "S3CRET"',
        '"sasl.password=S3CRET" = ""',
        'kafka = "S3CRET"',
        'redis = "redis://:S3CRET@localhost"',
        '[redis]\npasswd = "S3CRET"',
        '[redis]\n"redis://:S3CRET@localhost" = ""',
    ],
    ids=without_address,
)
def test_a_mistyped_line_does_not_show_its_secret(tmp_path, text):
    if "bootstrap.servers" not in text:
        text = text.replace("[kafka]", f'[kafka]\n"bootstrap.servers" = "{ADDRESS}"')
    (path := tmp_path / "hedgerow.toml").write_text(text)

    refusal(lambda: connect(AdminClient, load_config(path), {}))


@pytest.mark.parametrize(
    "url",
    [
        f":S3CRET@{ADDRESS}",
        f"http://:S3CRET@{ADDRESS}",
        f"redis:/:S3CRET@{ADDRESS}",
        f"redis://:S3/CRET@{ADDRESS}",
        f"redis://:S3#CRET@{ADDRESS}",
        f"redis://:S3?CRET@{ADDRESS}",
        f"redis://me:123/S3CRET@{ADDRESS}",
        f"redis://me:123?S3=CRET@{ADDRESS}",
        f"redis://:[S3CRET]@{ADDRESS}:x",
        f"redis://{ADDRESS}:S3CRET",
        f"redis://{ADDRESS}/S3CRET",
        f"redis://{ADDRESS}@S3CRET:x",
        f"redis://{ADDRESS}?pasword=S3CRET",
        f"redis://{ADDRESS}?S3CRET=1",
        f"redis://{ADDRESS}?socket_timeout=S3CRET",
        f"rediss://{ADDRESS}?ssl_cert_reqs=S3CRET",
        "redis://:S3CRET",
        f"redis+sentinel://:S3CRET@{ADDRESS}",
        f"redis+sentinel://:S3/CRET@{ADDRESS}/main",
        f"redis+sentinel://me:123/S3CRET@{ADDRESS}/main",
        f"redis+sentinel://{ADDRESS},other:S3CRET/main",
        f"redis+sentinel://{ADDRESS}/main/S3CRET",
        f"rediss+sentinel://{ADDRESS}/main?pasword=S3CRET",
    ],
    ids=without_address,
)
def test_a_mistyped_redis_url_is_refused_without_being_shown(url):
    assert "HEDGEROW_REDIS_PASSWORD" in refusal(lambda: RedisStore(load_config(redis=url)))


def test_variables_beat_the_file_and_a_secret_may_be_a_mounted_file(tmp_path, monkeypatch):
    (path := tmp_path / "hedgerow.toml").write_text('[kafka]\nsasl.username = "me"\nsasl.password = "old"')
    (tmp_path / "secret").write_bytes(b"S3 CRET\r\n")
    monkeypatch.setenv("HEDGEROW_KAFKA_SASL_PASSWORD_FILE", str(tmp_path / "secret"))
    monkeypatch.setenv("HEDGEROW_REDIS_PASSWORD_FILE", str(tmp_path / "secret"))
    monkeypatch.setenv("HEDGEROW_KAFKA_PORT", "tcp://kafka:9092")  # As Kubernetes sets it.
    config = load_config(path)

    assert config.kafka == {"sasl.username": "me", "sasl.password": "S3 CRET"}
    assert config.redis.password == "S3 CRET"
    assert "CRET" not in f"{config} {config.redis!r}"


def test_a_secret_given_in_place_of_its_file_is_not_shown(monkeypatch):
    monkeypatch.setenv("HEDGEROW_REDIS_PASSWORD_FILE", "S3CRET")

    assert "HEDGEROW_REDIS_PASSWORD_FILE must be the path" in refusal(load_config)
    monkeypatch.setenv("HEDGEROW_REDIS_PASSWORD", "S3CRET")
    assert "unset one" in refusal(load_config)
