"""Health over HTTP."""

import json

import pytest
from click.testing import CliRunner

from deploy.stack import free_port
from hedgerow.adapters.memory.store import MemoryStore
from hedgerow.cli.main import main
from hedgerow.errors import HedgerowError
from hedgerow.monitoring import monitor
from hedgerow.monitoring.server import listening
from tests.deployment import WorkerProcess, eventually
from tests.monitoring.fleet import Fleet, get


@pytest.fixture
def served():
    with Fleet() as fleet, listening("127.0.0.1", 0, fleet.monitor, MemoryStore()) as address:
        yield fleet, address


def test_health_follows_the_loop_and_readiness_the_restore(served, monkeypatch):
    fleet, address = served

    def statuses():
        return get(address, "/healthz")[0], get(address, "/readyz")[0]

    assert statuses() == (200, 503)  # Still starting.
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


def test_other_requests_are_refused(served):
    _, address = served
    assert [get(address, path)[0] for path in ("/", "/health", "/streams/")] == [404] * 3
    assert get(address, "/streams/a", "DELETE")[0] == 405
    assert get(address, "/healthz?verbose", "HEAD") == (200, "")


def test_a_taken_port_is_one_clear_error(served):
    fleet, address = served
    with pytest.raises(HedgerowError, match=f"cannot listen on {address}.*--listen"):
        listening("127.0.0.1", int(address.split(":")[1]), fleet.monitor, MemoryStore()).__enter__()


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
