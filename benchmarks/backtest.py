"""`hedgerow backtest`, with start-up and file reading, against a bare loop of river."""

import json
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.track import peak_kb


@dataclass(frozen=True)
class Speed:
    rounds_per_s: float
    peak_over_file: float  # Bytes of memory for each byte of the file.


def of_hedgerow(rounds: int) -> Speed:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "history.csv")
        _write_history(path, rounds)
        started = time.perf_counter()
        most_kb = 0
        # The summary of one learner fits the pipe, so it can be read afterwards.
        with subprocess.Popen(["hedgerow", "backtest", path, "--json"], stdout=subprocess.PIPE) as process:
            while process.poll() is None:
                most_kb = max(most_kb, peak_kb(process.pid))
                time.sleep(0.01)
            took_s = time.perf_counter() - started
            [learner] = json.load(process.stdout)["learners"]
        if learner["rounds"] != rounds or learner["loss"] >= learner["average_loss"]:
            raise SystemExit("the backtest skipped rounds, or lost to the plain average")
        return Speed(rounds / took_s, 1024 * most_kb / path.stat().st_size)


def river_rounds_per_s(rounds: int) -> float:
    return float(subprocess.check_output([*peers.command("river"), str(rounds)]))


def _write_history(path: Path, rounds: int) -> None:
    rng = np.random.default_rng(0)
    outcomes = rng.uniform(500, 1500, rounds)
    forecasts = outcomes[:, None] + rng.uniform(-17, 17, (rounds, 10)) * np.arange(1, 11)
    header = ",".join(["target", "outcome", *(f"model-{k}" for k in range(10))])
    table = np.column_stack([np.arange(rounds), outcomes, forecasts])
    np.savetxt(path, table, ["%d", *["%.2f"] * 11], ",", header=header, comments="")
