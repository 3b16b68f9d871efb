"""`hedgerow backtest`, with start-up and file reading, against a bare loop of river."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks import peers

ROUNDS = 1_000_000


def rounds_per_s() -> dict[str, float]:
    rng = np.random.default_rng(0)
    outcomes = rng.uniform(500, 1500, ROUNDS)
    forecasts = outcomes[:, None] + rng.uniform(-17, 17, (ROUNDS, 10)) * np.arange(1, 11)
    with tempfile.TemporaryDirectory() as scratch:
        path, header = Path(scratch, "history.csv"), ",".join(["target", "outcome", *(f"model-{k}" for k in range(10))])
        table = np.column_stack([np.arange(ROUNDS), outcomes, forecasts])
        np.savetxt(path, table, ["%d", *["%.2f"] * 11], ",", header=header, comments="")
        started = time.perf_counter()
        output = subprocess.run(["hedgerow", "backtest", path, "--json"], check=True, capture_output=True).stdout
        took_s = time.perf_counter() - started
    [learner] = json.loads(output)["learners"]
    if learner["rounds"] != ROUNDS or learner["loss"] >= learner["average_loss"]:
        raise SystemExit("the backtest skipped rounds, or lost to the plain average")
    river = subprocess.run([*peers.command("river"), str(ROUNDS)], check=True, capture_output=True).stdout
    return {"hedgerow": ROUNDS / took_s, "river": float(river)}
