"""These checks need promtool, helm and docker-compose on PATH. They share the tests' environment."""

import subprocess
from pathlib import Path

import pytest

import tests.conftest  # noqa: F401 - it puts `hedgerow` on PATH

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def run():
    """Runs a program at the repository's root. Returns its output, having checked whether it succeeded."""

    def run_(*command, succeeds=True, **options):
        result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, **options)
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout if succeeds else result.stderr

    return run_
