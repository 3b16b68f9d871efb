"""Logging in to Kafka with OAuth tokens, from an endpoint or from a callback that the file names."""

import base64
import json
import os
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from deploy.stack import free_port
from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.config import Config
from hedgerow.errors import ConfigError
from tests.deployment import Deployment, becomes, eventually, stays
from tests.events import rounds
from tests.security.test_secured import allow_a_worker, run_refusal

CALLBACK = """
import pathlib, time
from tests.security.test_oauth import token_for

def token(user):
    if pathlib.Path(__file__).with_name("down").exists():
        print("no token", flush=True)
        raise OSError("the signer is down")
    is_expired = pathlib.Path(__file__).with_name("expired").exists()
    return token_for(user, -1 if is_expired else 6), time.time() + 6
"""


def token_for(user, life_s):
    parts = {"alg": "none"}, {"sub": user, "iat": int(time.time()) - 2, "exp": int(time.time()) + life_s}
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


@contextmanager
def endpoint(port, status, answer):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@pytest.fixture
def deployment(secured, redis_url, name, tmp_path):
    allow_a_worker(secured, name)
    secured.allow(name, "TRANSACTIONAL_ID", f"{name}-*", "WRITE")
    with Deployment(secured.kafka.address, redis_url, name, tmp_path).create_topics(1) as deployment:
        deployment.kafka = secured.kafka.addresses["SASL_SSL"]
        yield deployment


def log_in(deployment, secured, settings):
    common = {"security.protocol": "SASL_SSL", "sasl.mechanism": "OAUTHBEARER", "ssl.ca.location": secured.authority}
    deployment.config.write_text(
        "[kafka]\n" + "".join(f'"{key}" = "{value}"\n' for key, value in (common | settings).items())
    )


def test_an_endpoint_that_is_down_is_waited_for_and_one_that_refuses_is_named(deployment, secured):
    port = free_port()
    oidc = {
        "method": "oidc",
        "client.id": "me",
        "client.secret": "S3CRET",
        "token.endpoint.url": f"http://127.0.0.1:{port}",
    }
    log_in(deployment, secured, {f"sasl.oauthbearer.{key}": value for key, value in oidc.items()})
    with endpoint(port, 401, {"error": "invalid_client", "error_description": "S3CRET is wrong"}):
        assert "the OAuth endpoint refuses the login with invalid_client" in run_refusal(deployment)

    worker = deployment.start_worker()
    eventually(lambda: "no OAuth token for Kafka" in worker.output() or worker.process.poll() is not None)
    with endpoint(port, 200, {"access_token": token_for(deployment.name, 600)}):
        worker.wait_until_serving()


@pytest.fixture
def signer(deployment, secured, tmp_path, monkeypatch, pytestconfig):
    (tmp_path / "signer.py").write_text(CALLBACK)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{pytestconfig.rootpath}", prepend=os.pathsep)
    log_in(deployment, secured, {"oauth_cb": "signer:token", "sasl.oauthbearer.config": deployment.name})


@pytest.mark.usefixtures("signer")
def test_a_named_callback_is_waited_for_and_renews_its_tokens(deployment, tmp_path):
    (down := tmp_path / "down").touch()
    worker = deployment.start_worker()
    eventually(lambda: "no OAuth token for Kafka" in worker.output() or worker.process.poll() is not None)
    down.unlink()
    worker.wait_until_serving()

    failures = worker.output().count("no token")
    down.touch()
    eventually(lambda: worker.output().count("no token") > failures)
    down.unlink()
    stays(worker.is_alive, 6)  # Until every token from before has expired.
    deployment.play(rounds(range(3)))
    becomes(lambda: worker.process.poll() or len(deployment.predictions()), 3)
    assert worker.stop() == 0


@pytest.mark.usefixtures("signer")
def test_a_worker_outlasts_expired_tokens(deployment, tmp_path):
    """librdkafka goes on presenting its last token for as long as it gets no other."""
    (expired := tmp_path / "expired").touch()
    worker = deployment.start_worker()
    eventually(lambda: "refuses the OAuth token" in worker.output() or worker.process.poll() is not None)
    expired.unlink()
    worker.wait_until_serving()

    expired.touch()
    stays(worker.is_alive, 15)  # Until each connection has had to log in again.
    expired.unlink()
    deployment.play(rounds(range(3)))
    becomes(lambda: worker.process.poll() or len(deployment.predictions()), 3)
    assert worker.stop() == 0


@pytest.mark.parametrize("name", ["no_such_module:token", "time:no_such_function", "time:timezone", "S3CRET word"])
def test_a_callback_that_cannot_be_found_is_refused(name):
    with pytest.raises(ConfigError, match="oauth_cb must name a function") as raised:
        KafkaView(Config(kafka={"oauth_cb": name}))
    assert name not in str(raised.value)
