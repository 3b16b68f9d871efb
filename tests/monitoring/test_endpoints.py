"""Health and look-ups over HTTP."""

import json
import socket
import urllib.error
import urllib.request
from urllib.parse import quote

import pytest
from click.testing import CliRunner

from deploy.stack import free_port
from hedgerow.cli.main import main
from hedgerow.errors import HedgerowError
from hedgerow.monitoring import monitor
from hedgerow.monitoring.server import listening
from tests.deployment import WorkerProcess, eventually
from tests.monitoring.fleet import Fleet


def get(address, path, method="GET"):
    try:
        response = urllib.request.urlopen(urllib.request.Request(f"http://{address}{path}", method=method), timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


@pytest.fixture
def served():
    def look_up(name):
        return (
            [each.record() for each in stream.horizons.values()] if (stream := fleet.engine.streams.get(name)) else None
        )

    with Fleet() as fleet, listening("127.0.0.1", 0, fleet.monitor, look_up) as address:
        yield fleet, address


def test_health_follows_the_loop_and_readiness_the_restore(served, monkeypatch):
    fleet, address = served

    def statuses():
        return get(address, "/healthz")[0], get(address, "/readyz")[0]

    assert statuses() == (200, 503)  # Still compiling.
    fleet.monitor.turned()
    fleet.monitor.serving({})  # More workers than partitions.
    assert statuses() == (200, 200)
    with monkeypatch.context() as patch:
        patch.setattr(monitor, "TURN_WITHIN_S", 0)
        fleet.monitor.turned()
    assert statuses() == (503, 503)
    assert "\nhedgerow_healthy 0.0\n" in get(address, "/metrics")[1]
    fleet.monitor.turned()
    fleet.monitor.serving(None)
    assert statuses() == (200, 503)


@pytest.mark.parametrize("stream", ["fr/load", "//a/../b", "zürich ?#%2F+", '<script>"\n'])
def test_any_name_can_be_looked_up(served, stream):
    fleet, address = served
    fleet.play(stream, {"a": 1.0}, horizons=(None, "day"))
    for safe in ("/", ""):
        status, body = get(address, f"/streams/{quote(stream, safe)}")
        assert status == 200
        assert [(each["stream"], each["horizon"]) for each in json.loads(body)["learners"]] == [
            (stream, None),
            (stream, "day"),
        ]


def test_a_name_may_be_typed_unencoded(served):
    fleet, address = served
    fleet.play("zürich", {"a": 1.0})
    with socket.create_connection(address.split(":")) as connection:
        connection.sendall("GET /streams/zürich HTTP/1.0\r\n\r\n".encode())
        assert connection.makefile("rb").read().startswith(b"HTTP/1.0 200")


def test_other_requests_are_refused(served):
    _, address = served
    assert [get(address, path)[0] for path in ("/", "/health", "/streams/", "/streams/%ff")] == [404] * 4
    assert get(address, "/streams/a", "DELETE")[0] == 501
    assert get(address, "/healthz?verbose", "HEAD") == (200, "")


def test_a_taken_port_is_one_clear_error(served):
    fleet, address = served
    with pytest.raises(HedgerowError, match=f"cannot listen on {address}.*--listen"):
        listening("127.0.0.1", int(address.split(":")[1]), fleet.monitor, list).__enter__()


@pytest.mark.parametrize("text", ["9464", ":9464", "localhost", "localhost:70000", "http://localhost:9464"])
def test_a_bad_address_is_refused(text):
    result = CliRunner().invoke(main, ["run", "--listen", text])
    assert result.exit_code == 2
    assert "is not HOST:PORT" in result.output


def test_a_worker_without_services_is_healthy_but_not_ready(tmp_path):
    options = ["--kafka", f"127.0.0.1:{free_port()}", "--redis", f"redis://:s3cret@127.0.0.1:{free_port()}"]
    worker = WorkerProcess(["hedgerow", "run", *options], tmp_path / "log")
    try:
        eventually(lambda: "waiting for a service" in worker.output())
        assert f'"address": "{worker.address}"' in worker.output()
        answers = [get(worker.address, path) for path in ("/healthz", "/readyz", "/metrics", "/streams/a")]
        assert [status for status, _ in answers] == [200, 503, 200, 503]
        assert "Redis" in json.loads(answers[3][1])["error"]
        assert "s3cret" not in str(answers) + worker.output()
    finally:
        worker.kill()
