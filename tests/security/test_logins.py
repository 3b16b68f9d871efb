"""Logins that stop working while a worker runs: MSK's tokens, from a fake signer, and a revoked password."""

import os
import threading
import time

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from deploy.stack import QuickKafka
from tests.deployment import PATIENCE_S, Deployment, eventually
from tests.security.doorman import Doorman

TOKEN_LIFE_S = 8
SIGNER = f"""
import pathlib, time, uuid
from tests.security.test_oauth import token_for

def token(region):
    has_new_sessions = pathlib.Path(__file__).with_name("new-sessions").exists()
    role = f"role-{{uuid.uuid4().hex}}" if has_new_sessions else "role"
    return token_for(role, {TOKEN_LIFE_S}), 1000 * (int(time.time()) + 3)  # In milliseconds, as AWS's, and early.
"""


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A broker whose SASL listener is behind a doorman."""
    listener, security = "listener.name.sasl_plaintext", "org.apache.kafka.common.security"
    properties = {
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,OAUTHBEARER",
        f"{listener}.oauthbearer.sasl.jaas.config": (
            f'{security}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";'
        ),
        f"{listener}.oauthbearer.connections.max.reauth.ms": "2000",
        f"{listener}.scram-sha-512.sasl.jaas.config": f"{security}.scram.ScramLoginModule required;",
    }
    kafka = QuickKafka(tmp_path_factory.mktemp("guarded"), properties=properties, protocols=("SASL_PLAINTEXT",))
    with Doorman() as door:
        door.broker_port = int(kafka.addresses["SASL_PLAINTEXT"].rpartition(":")[2])
        kafka.properties["advertised.listeners"] = f"PLAINTEXT://{kafka.address},SASL_PLAINTEXT://{door.address}"
        threading.Thread(target=door.serve_forever, daemon=True).start()
        with kafka:
            yield kafka, door
        door.shutdown()


@pytest.fixture
def door(guarded):
    guarded[1].refusal = None
    return guarded[1]


@pytest.fixture
def deployment(guarded, door, redis_url, name, tmp_path, monkeypatch):
    """Its workers and commands go through the door. The test's own clients use the plain listener."""
    monkeypatch.setenv("HEDGEROW_KAFKA_SECURITY_PROTOCOL", "SASL_PLAINTEXT")
    with Deployment(guarded[0].address, redis_url, name, tmp_path).create_topics(1) as deployment:
        deployment.kafka = door.address
        yield deployment


@pytest.fixture
def msk(deployment, tmp_path, monkeypatch, pytestconfig):
    (tmp_path / "signer.py").write_text(SIGNER)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{pytestconfig.rootpath}", prepend=os.pathsep)
    settings = 'sasl.mechanism = "OAUTHBEARER"\nsasl.oauthbearer.config = "eu-west-1"\noauth_cb = "signer:token"'
    deployment.config.write_text(f"[kafka]\n{settings}\n")
    return deployment


def wait_for_log(worker, text):
    eventually(lambda: text in worker.output() or not worker.is_alive())
    assert worker.is_alive(), worker.output()


def last_words(worker):
    assert worker.process.wait(PATIENCE_S) == 1
    return worker.output().splitlines()[-1]


def test_a_token_whose_expiry_is_in_milliseconds_is_renewed(msk, door):
    worker = msk.start_worker().wait_until_serving()
    first_tokens_expire_s = time.time() + TOKEN_LIFE_S
    while time.time() < first_tokens_expire_s:
        msk.feed(1).assert_learned()
    door.hang_up()
    msk.feed(1).assert_learned()
    assert worker.stop() == 0


def test_a_worker_names_and_outlasts_msks_passing_refusals(msk, door, tmp_path):
    worker = msk.start_worker().wait_until_serving()
    (new_sessions := tmp_path / "new-sessions").touch()
    wait_for_log(worker, "Cannot change principals")  # The broker's own words.
    new_sessions.unlink()
    msk.feed(1).assert_learned()
    for refusal in ("Session too short", "Access denied"):
        door.refusal = f"[6e184c87]: {refusal}"
        door.hang_up()
        wait_for_log(worker, refusal)
        door.refusal = None
        msk.feed(1).assert_learned()
    assert worker.stop() == 0


def test_a_role_that_was_never_let_in_ends_the_worker(msk, door):
    door.refusal = "[6e184c87]: Access denied"
    assert last_words(msk.start_worker()).startswith("Error: Kafka refuses the login: check the IAM role")


@pytest.mark.parametrize("trouble", ["its connections drop", "another worker joins"])
def test_a_password_that_is_revoked_is_named(deployment, door, name, monkeypatch, trouble):
    def set_password(password):
        info = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
        deployment.admin.alter_user_scram_credentials([UserScramCredentialUpsertion(name, info, password.encode())])
        monkeypatch.setenv("HEDGEROW_KAFKA_SASL_PASSWORD", password)
        eventually(lambda: "refuses the login" not in deployment.run("status", status=None).output)

    deployment.config.write_text(f'[kafka]\nsasl.mechanism = "SCRAM-SHA-512"\nsasl.username = "{name}"\n')
    set_password("old-S3CRET")
    worker = deployment.start_worker().wait_until_serving()
    set_password("new-S3CRET")
    if trouble == "its connections drop":
        door.hang_up()
    else:
        deployment.start_worker()
    assert last_words(worker).startswith("Error: Kafka refuses the login: check sasl.username")
    assert "S3CRET" not in worker.output() and "check the brokers" not in worker.output()
