import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from deploy.stack import free_port
from deploy.stack.ports import is_free

ROOT = Path(__file__).resolve().parents[2]
STACK = [sys.executable, "-m", "deploy.stack"]


def stack(*arguments):
    return subprocess.run([*STACK, *arguments], cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def ports(monkeypatch):
    chosen = {name: free_port() for name in ("KAFKA_PORT", "REDIS_PORT", "PROMETHEUS_PORT")}
    for name, port in chosen.items():
        monkeypatch.setenv(name, str(port))
    return chosen


@pytest.fixture
def folder(tmp_path):
    yield tmp_path / "stack"
    stack("down", "--folder", tmp_path / "stack")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Put a shell script first on PATH. The demo's temporary files go to tmp_path/scratch."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


def test_up_leaves_the_services_running_until_down(folder, ports):
    first = stack("up", "--folder", folder)
    assert first.returncode == 0, first.stderr
    assert not any(map(is_free, ports.values()))
    assert stack("up", "--folder", folder).stdout.count("already running") == 3

    assert stack("down", "--folder", folder).stdout.count("Stopped") == 3
    assert all(map(is_free, ports.values()))


def test_up_starts_nothing_when_a_port_is_taken(folder, ports):
    with socket.create_server(("127.0.0.1", ports["PROMETHEUS_PORT"])):
        done = stack("up", "--folder", folder)
    assert done.returncode == 1
    assert f"Prometheus needs port {ports['PROMETHEUS_PORT']}" in done.stderr
    assert is_free(ports["KAFKA_PORT"])


def test_up_undoes_its_work_when_a_later_service_fails(folder, ports, stand_in):
    stand_in("prometheus", "echo broken; exit 1")
    done = stack("up", "--folder", folder)
    assert done.returncode == 1
    assert "broken" in done.stderr
    assert all(map(is_free, ports.values()))


def test_down_spares_a_process_that_has_inherited_an_old_pid(folder):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        (folder / "redis").mkdir(parents=True)
        (folder / "redis" / "pid").write_text(str(bystander.pid))
        assert stack("down", "--folder", folder).stdout == "Nothing is running.\n"
        assert bystander.poll() is None


def test_a_demo_that_fails_on_real_services_fails_and_is_not_run_again(stand_in):
    stand_in("hedgerow", 'echo "$@"; exit 3')
    done = stack("demo")
    assert done.returncode == 3
    [run] = done.stdout.splitlines()
    assert run.startswith("demo --kafka 127.0.0.1:")


def test_the_demo_runs_embedded_where_a_service_cannot_be_had(stand_in):
    stand_in("hedgerow", 'echo "$@"')
    stand_in("redis-server", "echo broken; exit 1")
    done = stack("demo")
    assert (done.returncode, done.stdout) == (0, "demo\n")
    assert "broken" in done.stderr
    assert "runs embedded" in done.stderr


def test_ctrl_c_ends_the_demos_services_and_removes_their_data(stand_in, tmp_path):
    stand_in("hedgerow", 'echo "${3##*:} ${5##*:}"; exec sleep 300')
    with subprocess.Popen([*STACK, "demo"], cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True) as demo:
        ports = [int(word.removesuffix(b"/0")) for word in demo.stdout.readline().split()]
        assert [is_free(port) for port in ports] == [False, False]
        os.killpg(demo.pid, signal.SIGINT)
    assert demo.returncode != 0
    assert all(map(is_free, ports))
    assert not list((tmp_path / "scratch").glob("hedgerow-demo-*"))
