"""Builds the image with buildah and runs it, with no container engine and no image registry: `make test-image`.

It needs root on Debian. Debian 12 with its own Python 3.11 stands in for the base image.
"""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from deploy.stack import free_port
from deploy.stack.programs import cache_folder
from tests.conftest import kafka, name, redis_url  # noqa: F401 - fixtures
from tests.deployment import PATIENCE_S, Deployment, eventually

ROOT = Path(__file__).resolve().parents[2]
BUILDAH = ["buildah", "--storage-driver=vfs", f"--root={cache_folder() / 'images'}"]
BASE = "localhost/hedgerow-base"
# Like python:3.11-slim, it has pip and Python's headers, and no compiler.
BASE_PACKAGES = "ca-certificates,libpython3-dev,python-is-python3,python3-pip"
AUTHORITIES = "etc/ssl/certs/ca-certificates.crt"

pytestmark = pytest.mark.timeout(1800)


def buildah(*arguments):
    return subprocess.check_output([*BUILDAH, *arguments], cwd=ROOT, text=True).strip()


def build_base():
    container = buildah("from", "scratch")
    root = Path(buildah("mount", container))
    subprocess.run(["debootstrap", "--variant=minbase", f"--include={BASE_PACKAGES}", "bookworm", root], check=True)
    shutil.copy(Path("/", AUTHORITIES), root / AUTHORITIES)  # A proxy may re-sign TLS.
    shutil.rmtree(root / "var/cache/apt/archives")
    buildah("config", "--env=PATH=/usr/sbin:/usr/bin", container)
    buildah("commit", "--rm", container, BASE)


class Container:
    def __init__(self, image):
        self.settings = json.loads(buildah("inspect", "--type=image", image))["Docker"]["config"]
        self.name = buildah("from", "--pull-never", image)

    def command(self, *arguments, **variables):
        """It shares the host's network."""
        options = [f"--env={key}={value}" for key, value in variables.items()]
        return [*BUILDAH, "run", "--isolation=chroot", *options, self.name, "--", *arguments]


@pytest.fixture(scope="module")
def container():
    if not (shutil.which("buildah") and shutil.which("debootstrap")):
        subprocess.run(["apt-get", "update"], check=True)
        subprocess.run(["apt-get", "install", "--yes", "--no-install-recommends", "buildah", "debootstrap"], check=True)
    if BASE not in buildah("images"):
        build_base()
    # Only Docker's format keeps the health check.
    options = ["--isolation=chroot", "--pull-never", "--format=docker", f"--from={BASE}"]
    buildah("build", *options, "--file=deploy/image/Dockerfile", "--tag=hedgerow", ".")
    yield Container("hedgerow")
    buildah("rmi", "--force", "hedgerow")


def test_it_has_the_compiled_engine_and_no_compiler(container, run):
    assert (
        run(*container.command("python", "-c", "import hedgerow.native as n; print(n.why_interpreted())")) == "None\n"
    )
    run(*container.command("sh", "-c", "command -v gcc || command -v cc"), succeeds=False)
    assert "average of the experts" in run(*container.command(*container.settings["Entrypoint"], "demo"))


def test_it_serves_as_its_own_user_is_healthy_and_stops_on_sigterm(container, run, kafka, redis_url, name, tmp_path):  # noqa: F811
    listen = {"HEDGEROW_LISTEN": f"127.0.0.1:{free_port()}"}
    health_check = container.command(*container.settings["Healthcheck"]["Test"][1:], **listen)
    run(*health_check, succeeds=False)
    # The shell says which process it is, and then becomes the worker.
    start = [
        "sh",
        "-c",
        'echo $$ $(id -u); exec "$@"',
        "-",
        *container.settings["Entrypoint"],
        *container.settings["Cmd"],
    ]
    command = container.command(*start, **listen, HEDGEROW_KAFKA=kafka, HEDGEROW_REDIS=redis_url, HEDGEROW_NAME=name)
    with Deployment(kafka, redis_url, name, tmp_path) as deployment:
        deployment.create_topics().send({"stream": "s", "target": 1, "forecasts": {"a": 2.0}, "complete": True})
        deployment.flush()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as worker:
            pid, user = map(int, worker.stdout.readline().split())
            try:
                eventually(lambda: deployment.inspect("s"))
                run(*health_check)
            finally:
                os.kill(pid, signal.SIGTERM)
            assert (user, worker.wait(PATIENCE_S)) == (10001, 0)
        assert [each["value"] for each in deployment.predictions()] == [2.0]
