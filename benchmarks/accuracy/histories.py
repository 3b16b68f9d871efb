"""Finds a folder's histories, and backtests them with the `hedgerow` command."""

import re
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

KEYS = ["stream", "target", "cutoff", "horizon", "outcome"]
LONG = 5000  # Rounds.


@dataclass(frozen=True)
class Folder:
    """Its CSV files with `stream`, `target`, `cutoff` and `outcome`, each stream's rows in the order of targets."""

    path: Path
    only: tuple[str, ...] = ()

    def histories(self, kind: str) -> Iterator[tuple[str, pd.DataFrame]]:
        """Those of "numbers", "quantiles" or "classes", with their names."""
        for file in sorted([*self.path.glob("*.csv"), *self.path.glob("*.csv.gz")]):
            name = file.name.partition(".csv")[0]
            if (not self.only or name in self.only) and _kind(pd.read_csv(file, nrows=0)) == kind:
                yield name, read(file)

    def long_streams(self, rounds: int = LONG) -> Iterator[tuple[str, pd.DataFrame]]:
        """The histories of numbers with no horizons, less their streams of fewer rounds."""
        for name, history in self.histories("numbers"):
            long = history[history.groupby("stream").stream.transform("size") >= rounds]
            if len(long) and "horizon" not in history:
                yield name, long.reset_index(drop=True)


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype={"stream": str, "horizon": str}, keep_default_na=False, na_values=[""])


def experts_of(history: pd.DataFrame) -> list[str]:
    return list(history.columns.difference(KEYS))


def levels_of(history: pd.DataFrame) -> list[str]:
    return [column for column in history.columns if re.fullmatch(r"q0\.\d+", column)]


def round_keys(history: pd.DataFrame) -> list[str]:
    return [key for key in ("stream", "horizon", "target") if key in history]


def output_of(history: pd.DataFrame, *options: str) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch, "history.csv")
        output = Path(scratch, "predictions.csv")
        history.to_csv(source, index=False)
        command = ["hedgerow", "backtest", str(source), "--output", str(output), *options]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr.strip())
        return read(output)


def backtest(history: pd.DataFrame, *options: str) -> pd.DataFrame:
    """The history's rounds in order, each with its cutoff, its outcome and the backtest's output."""
    predictions = output_of(history, *options)
    keys = round_keys(history)
    rounds = history.drop_duplicates(keys)[[*keys, "cutoff", "outcome"]]
    found = predictions[[*keys, *predictions.columns.difference(rounds.columns)]]
    return rounds.merge(found, on=keys, how="left", validate="1:1")


def relative_rmse(rounds: pd.DataFrame, ours: ArrayLike, theirs: ArrayLike) -> float:
    """Our RMSE over theirs, for each stream and horizon, weighted by rounds. A missing prediction gives NaN."""
    errors = pd.DataFrame({"ours": np.asarray(ours), "theirs": np.asarray(theirs)}, index=rounds.index)
    squares = errors.sub(rounds.outcome, axis=0).dropna(subset="theirs") ** 2
    learners = squares.groupby([rounds[key] for key in ("stream", "horizon") if key in rounds])
    sums = learners.sum(skipna=False)
    imperfect = sums.theirs > 0
    return float(np.sqrt(np.average((sums.ours / sums.theirs)[imperfect], weights=learners.size()[imperfect])))


def geometric_mean(values: ArrayLike) -> float:
    return float(np.exp(np.mean(np.log(np.asarray(values)))))


def _kind(header: pd.DataFrame) -> str | None:
    if not {"stream", "target", "cutoff", "outcome"} <= set(header.columns):
        return None
    if "expert" not in header:
        return "numbers"
    return "quantiles" if levels_of(header) else "classes"
