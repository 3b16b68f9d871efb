"""What can be checked without building the image. `container.py` builds and runs it."""

import json
import os
import re
from pathlib import Path

import pytest

from hedgerow.adapters.memory.store import MemoryStore
from hedgerow.config import MetricsConfig
from hedgerow.monitoring.monitor import Monitor
from hedgerow.monitoring.server import listening

ROOT = Path(__file__).resolve().parents[2]
DOCKERFILE = (ROOT / "deploy" / "image" / "Dockerfile").read_text()


@pytest.mark.parametrize("host", ["127.0.0.1", "127.0.0.2"])
def test_the_health_check_asks_where_the_worker_listens(run, host):
    check = json.loads(re.search(r"HEALTHCHECK .*\n\s*CMD (.*)", DOCKERFILE)[1])
    with listening(host, 0, Monitor(MetricsConfig()), MemoryStore()) as address:
        environment = os.environ | {"HEDGEROW_LISTEN": address}
        run(*check, env=environment)
    run(*check, env=environment, succeeds=False)


def test_all_that_is_copied_exists_and_reaches_the_builder():
    copied = {path for line in re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.M) for path in line.split()}
    assert copied == set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / path).exists() for path in copied)
