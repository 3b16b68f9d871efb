"""Seeded runs whose outputs were recorded under release 0.2, to show that the engine's rewrite changes nothing.

`digests.json` has a count and a hash for each run and kind of output. `python -m tests.recorded --help` says how to
find a difference. Delete this folder once a release means to change behaviour.
"""

import json
from pathlib import Path

from structlog.testing import capture_logs

from tests.recorded import api_runs, corners, worker_runs
from tests.recorded.tape import Tape

DIGESTS = Path(__file__).with_name("digests.json")
RUNS = worker_runs.RUNS | api_runs.RUNS | corners.RUNS
QUICK = [
    "auto-square",
    "boa-quantiles",
    "bayes-log",
    "change-keep",
    "change-shapes",
    "commands-square",
    "races-square",
    "refresh-crowded",
    "half-replayed",
    "limit-rounds",
    "calls-changes",
    "update-dated",
]


def tape_of(name):
    tape = Tape()
    with capture_logs():
        RUNS[name](tape)
    return tape


def recorded():
    return json.loads(DIGESTS.read_text())
