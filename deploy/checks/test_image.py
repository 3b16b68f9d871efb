"""The image's own scripts, run without Docker."""

import os
import shutil
import sys
from pathlib import Path

import pytest

IMAGE = Path(__file__).resolve().parents[1] / "image"


@pytest.mark.timeout(1800)
def test_a_worker_starts_any_rule_without_compiling(run, tmp_path):
    built = {**os.environ, "NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path / "compiled")}
    run(sys.executable, IMAGE / "compile_rules.py", env=built)
    started = {**built, "NUMBA_CACHE_DIR": str(tmp_path / "tmp" / "numba"), "NUMBA_DEBUG_CACHE": "1"}
    worker = run("sh", shutil.copy(IMAGE / "entrypoint", tmp_path), "demo", env=started)
    every_rule = run(sys.executable, IMAGE / "compile_rules.py", env=started)
    for log in (worker, every_rule):
        assert "data loaded" in log and "data saved" not in log


def test_a_container_with_nowhere_to_write_says_what_to_mount(run, tmp_path):
    (tmp_path / "file").touch()
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "file" / "numba")}
    assert "mount a tmpfs" in run("sh", IMAGE / "entrypoint", "--version", succeeds=False, env=environment)
