"""The page on clients works as it is written."""

import json
import os
import subprocess
import sys

import pytest

from tests.deployment import PATIENCE_S, eventually
from tests.pages import blocks


def first_block(language):
    return blocks("reference/clients.md", language)[0].text


def test_the_three_steps_work_on_the_command_line_and_in_python_as_soon_as_a_worker_is_started(deployment):
    def run(*command):
        environment = os.environ | {"HEDGEROW_KAFKA": deployment.kafka, "HEDGEROW_NAME": deployment.name}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE_S)
        assert done.returncode == 0, done.stderr
        return done.stdout

    deployment.start_worker()
    printed = run(sys.executable, "-c", first_block("python").replace("localhost:9092", deployment.kafka))
    assert float(printed.split()[0]) == pytest.approx(71_000)
    assert json.loads(run("sh", "-ec", first_block("sh")))["value"] == pytest.approx(71_000)
    for stream in ("de/load", "fr/load"):
        assert eventually(lambda stream=stream: deployment.inspect(stream).get("loss")) == pytest.approx(50**2)
