"""Who may ask what of a worker's port, and that slow clients keep nobody out."""

import gzip
import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from itertools import islice

import pytest
from structlog.testing import capture_logs

from hedgerow.config import MetricsConfig
from hedgerow.errors import ConfigError
from hedgerow.events.types import Advice
from hedgerow.monitoring.monitor import Monitor
from hedgerow.monitoring.openapi import openapi
from hedgerow.monitoring.server import CONNECTIONS, listening
from hedgerow.service.embedded import Embedded
from tests.deployment import eventually

TOKEN = "S3CRET-token"
OPEN = {"/metrics", "/healthz", "/readyz"}
LOOK_UPS = [path.format(stream="s") for path in sorted(openapi()["paths"].keys() - OPEN)]


@contextmanager
def serving(host="127.0.0.1", monitor=None):
    site = Embedded()
    site.send(Advice("s", 1, {"a": 61234.5}, complete=True))
    site.catch_up()
    with listening(host, 0, monitor or Monitor(MetricsConfig()), site.store) as address:
        yield int(address.rpartition(":")[2])


def ask(port, path, method="GET", body=None, **headers):
    with closing(HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        response = connection.getresponse()
        response.body = response.read()
        return response


def test_on_loopback_look_ups_need_no_token():
    with serving() as port:
        assert b"61234.5" in ask(port, "/forecasts/s").body


def test_beyond_loopback_and_with_no_token_look_ups_are_refused_and_the_answer_says_how_to_allow_them():
    with serving("0.0.0.0") as port:
        for path in LOOK_UPS:
            for header in ("", "Bearer ", "Bearer None"):
                answer = ask(port, path, Authorization=header)
                assert answer.status == 403 and "set HEDGEROW_LOOKUP_TOKEN" in json.loads(answer.body)["error"]
        assert [ask(port, path).status for path in sorted(OPEN)] == [200, 200, 503]


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
@pytest.mark.parametrize("in_a_file", [False, True])
def test_a_token_is_needed_wherever_it_is_set_and_is_never_shown(host, in_a_file, monkeypatch, tmp_path):
    (file := tmp_path / "token").write_text(f"{TOKEN}\r\n")
    monkeypatch.setenv("HEDGEROW_LOOKUP_TOKEN" + "_FILE" * in_a_file, str(file) if in_a_file else TOKEN)
    wrong = ["", "Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer \xe9"]
    with capture_logs() as logs, serving(host) as port:
        refusals = [ask(port, path, Authorization=header) for path in LOOK_UPS for header in wrong]
        assert {(each.status, each.headers["WWW-Authenticate"]) for each in refusals} == {(401, "Bearer")}
        for scheme in ("Bearer", "bearer"):
            assert b"61234.5" in ask(port, "/forecasts/s", Authorization=f"{scheme} {TOKEN}").body
        answers = [ask(port, path) for path in ("/healthz", "/metrics", "/openapi.json")]
        assert [each.status for each in answers] == [200] * 3
    assert "S3CRET" not in str([logs, *(each.body for each in refusals + answers)])


@pytest.mark.parametrize("token", ["\n", "S3CRET and more", "S3CRET\nS3CRET", "S3CRET\xe9"])
def test_a_token_that_no_header_can_carry_is_refused(token, monkeypatch):
    monkeypatch.setenv("HEDGEROW_LOOKUP_TOKEN", token)
    with pytest.raises(ConfigError, match="HEDGEROW_LOOKUP_TOKEN must be") as raised, serving():
        pass
    assert "S3CRET" not in str(raised.value)


@pytest.mark.parametrize("sent", [b"", b"GET /forecasts/s HTTP/1.1\r\nHost: "])
def test_slow_clients_take_few_threads_and_keep_nobody_out(sent):
    with serving() as port, ExitStack() as clients:
        threads = threading.active_count()
        for _ in range(3):
            for _ in range(CONNECTIONS):
                clients.enter_context(socket.create_connection(("127.0.0.1", port), 30)).sendall(sent)
            assert [ask(port, path).status for path in ("/healthz", "/metrics", "/forecasts/s")] == [200] * 3
            assert threading.active_count() < threads + CONNECTIONS + 10  # A few are just ending.


def test_requests_that_wait_for_the_worker_leave_room_for_a_health_check():
    monitor, released = Monitor(MetricsConfig()), threading.Event()
    monitor.scrape = lambda: released.wait(60) and b"late"
    with serving(monitor=monitor) as port, ThreadPoolExecutor(CONNECTIONS) as pool:
        scrapes = [pool.submit(ask, port, "/metrics") for _ in range(CONNECTIONS)]
        try:
            assert {each.result().status for each in islice(as_completed(scrapes), CONNECTIONS // 2)} == {503}
            assert ask(port, "/healthz").status == 200
        finally:
            released.set()
        assert sum(each.result().body == b"late" for each in scrapes) == CONNECTIONS // 2


def test_headers_past_the_limit_are_refused():
    with serving() as port:
        answer = ask(port, "/healthz", **{f"X{number}": "x" * 44_000 for number in range(3)})
        assert (answer.status, answer.headers["Content-Type"]) == (431, "application/json")


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_a_method_that_is_not_a_read_is_not_allowed(method):
    with serving() as port:
        answer = ask(port, "/forecasts/s", method, b"x" * 50_000)
    assert (answer.status, answer.headers["Allow"]) == (405, "GET, HEAD")
    assert "read-only" in json.loads(answer.body)["error"]


@pytest.mark.parametrize(
    ("accepted", "is_zipped"),
    [("gzip", True), ("br, GZIP;q=0.5", True), ("identity", False), ("gzip;q=0", False), ("gzip; q=0.0, br", False)],
)
def test_metrics_are_compressed_for_a_client_that_accepts_it(accepted, is_zipped):
    with serving() as port:
        answer = ask(port, "/metrics", Accept_Encoding=accepted)
    assert answer.headers["Content-Encoding"] == ("gzip" if is_zipped else None)
    assert b"\nhedgerow_healthy 1.0\n" in (gzip.decompress(answer.body) if is_zipped else answer.body)


@pytest.mark.parametrize("path", LOOK_UPS)
def test_every_look_up_refuses_an_unknown_parameter(path):
    with serving() as port:
        answer = ask(port, f"{path}?horizn=1")
    assert answer.status == 400 and "unknown parameter 'horizn'" in json.loads(answer.body)["error"]


def test_a_worker_gives_its_forecasts_only_for_the_token_and_never_logs_it(deployment, monkeypatch):
    monkeypatch.setenv("HEDGEROW_LOOKUP_TOKEN", TOKEN)
    deployment.create_topics().play([{"stream": "s", "target": 1, "forecasts": {"a": 61234.5}, "complete": True}])
    worker = deployment.start_worker().wait_until_serving()
    port = int(worker.address.rpartition(":")[2])
    eventually(lambda: b"61234.5" in ask(port, "/forecasts/s", Authorization=f"Bearer {TOKEN}").body)
    assert ask(port, "/forecasts/s", Authorization=f"Bearer {TOKEN}-wrong").status == 401
    assert worker.stop() == 0
    assert "S3CRET" not in worker.output()
