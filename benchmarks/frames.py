"""The processor time of the calls that take or give a frame, and of starting the command. None needs a service."""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hedgerow

EXPERTS = 10
PARTS_OF_A_TOTAL = 20
SMALL_CALLS = 20

_DAILY_MEANS = '[[period]]\nname = "daily"\nover = "1d"\nstep = "1h"\n'

Timings = Iterator[tuple[str, float]]  # What was done, and its seconds.


def hourly_frame(streams: int, hours: range) -> pd.DataFrame:
    rng = np.random.default_rng(hours.start)
    outcomes = rng.uniform(500, 1500, streams * len(hours)).round(2)
    columns = {
        "stream": np.repeat([f"meter/{s}" for s in range(streams)], len(hours)),
        "target": pd.to_datetime(np.tile(hours, streams), unit="h", origin="2024-01-01", utc=True),
        "outcome": outcomes,
    }
    errors = {f"model-{k}": (1 + k) * rng.uniform(-17, 17, len(outcomes)) for k in range(EXPERTS)}
    return pd.DataFrame(columns | {expert: (outcomes + error).round(2) for expert, error in errors.items()})


def plain_backtest_s(streams: int, hours: int) -> float:
    """The quicker of two, so that the first may pay for imports."""
    frame = hourly_frame(streams, range(hours))
    return min(_timed(hedgerow.backtest, frame)[0] for _ in range(2))


def backtests(streams: int, hours: int, folder: Path) -> Timings:
    frame = hourly_frame(streams, range(hours))
    (folder / "totals.toml").write_text(_totals(streams))
    (folder / "periods.toml").write_text(_DAILY_MEANS)
    variants: dict[str, dict[str, Any]] = {
        "a gate": {"gate": "D-1 11:00", "timezone": "Europe/Paris"},
        "`exclude`": {"exclude": ["model-1"]},
        "totals": {"config": folder / "totals.toml"},
        "periods": {"config": folder / "periods.toml"},
    }
    for name, keywords in variants.items():
        cpu_s, result = _timed(hedgerow.backtest, frame, **keywords)
        scored = sum(learner.rounds for learner in result.learners)
        _check(scored > len(frame) if "config" in keywords else scored == len(frame), f"a backtest with {name}")
        yield f"a backtest with {name}", cpu_s
    result = hedgerow.backtest(frame)
    yield "its scores", _timed(lambda: result.scores)[0]
    yield "its summary", _timed(lambda: result.summary)[0]
    yield "its page", _timed(result.write_report, folder / "report.html")[0]


def daily_job(streams: int, hours: int, folder: Path) -> Timings:
    """A combiner is given all the hours and is saved. A job then loads it, and gives it a day more."""
    frame = hourly_frame(streams, range(hours))
    day = hourly_frame(streams, range(hours, hours + 24))
    combiner = hedgerow.Combiner()
    yield "`update`", _timed(combiner.update, frame)[0]
    yield "`update` with the same rows again", _timed(combiner.update, frame)[0]
    yield "`save`", _timed(combiner.save, folder / "state")[0]
    cpu_s, combiner = _timed(hedgerow.Combiner.load, folder / "state")
    yield "`load`", cpu_s
    yield "`update` with a day's forecasts", _timed(combiner.update, day.drop(columns="outcome"))[0]
    yield "`update` with that day's outcomes", _timed(combiner.update, day[["stream", "target", "outcome"]])[0]
    _check(sum(learner.rounds for learner in combiner.reports()) == len(frame) + len(day), "`update`")
    yield "`history`", _timed(combiner.history)[0]


def smallest_update_s(streams: int) -> float:
    """A frame of one row, for a combiner that has this many streams."""
    combiner = hedgerow.Combiner()
    combiner.update(hourly_frame(streams, range(1)))
    rows = [hourly_frame(1, range(hour, hour + 1)) for hour in range(1, 1 + SMALL_CALLS)]
    cpu_s, _ = _timed(lambda: list(map(combiner.update, rows)))
    _check(combiner.report("meter/0").rounds == 1 + SMALL_CALLS, "`update`")
    return cpu_s / SMALL_CALLS


def start_ups() -> Timings:
    """The first is Python's own."""
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        hourly_frame(1, range(24)).to_csv(file.name, index=False)
        commands = {
            "Python alone": [sys.executable, "-c", "pass"],
            "`hedgerow --version`": ["hedgerow", "--version"],
            "`hedgerow --help`": ["hedgerow", "--help"],
            "`hedgerow backtest` on 24 rounds": ["hedgerow", "backtest", file.name],
        }
        for name, command in commands.items():
            yield name, min(_process_s(command) for _ in range(3))


def _totals(streams: int) -> str:
    names = [f"meter/{s}" for s in range(streams)]
    groups = (names[first : first + PARTS_OF_A_TOTAL] for first in range(0, streams, PARTS_OF_A_TOTAL))
    return "".join(f'[[total]]\nstream = "total/{number}"\nparts = {parts}\n' for number, parts in enumerate(groups))


def _timed(call: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    """The garbage collector runs, as it does in a user's program."""
    started = time.process_time()
    result = call(*arguments, **keywords)
    return time.process_time() - started, result


def _process_s(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _check(is_right: bool, what: str) -> None:
    if not is_right:
        raise SystemExit(f"{what} scored the wrong number of rounds")
