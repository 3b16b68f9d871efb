import csv
import json
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from click.testing import CliRunner

from hedgerow.cli.main import main
from hedgerow.engine.policy import Policy
from hedgerow.history.read.options import ReadOptions
from hedgerow.history.read.reader import read_history


@dataclass
class Result:
    stdout: str
    stderr: str
    rows: list[dict[str, str]]

    @property
    def learners(self):
        return json.loads(self.stdout)["learners"]

    def column(self, name="prediction"):
        return [float(row[name]) for row in self.rows]


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes to a new file. A path is passed through."""
    numbers = count()

    def write(content, suffix=".csv"):
        if isinstance(content, Path):
            return content
        path = tmp_path / f"file-{next(numbers)}{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def read(save):
    """Reads a file's content, or a path or a frame, with the keywords of `ReadOptions`."""

    def run(source, timezone="UTC", **options):
        source = save(source) if isinstance(source, str | bytes) else source
        return read_history(source, ReadOptions(**options), [Policy(timezone=timezone)])

    return run


@pytest.fixture
def backtest(save, tmp_path):
    """Runs `hedgerow backtest` on a file's content, and expects it to succeed."""

    def run(content, *options):
        output = tmp_path / "predictions.csv"
        arguments = ["backtest", save(content), "--output", output, *options]
        result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, env={"COLUMNS": "200"})
        assert result.exit_code == 0, result.output
        with output.open(encoding="utf-8", newline="") as file:
            return Result(result.stdout, result.stderr, list(csv.DictReader(file)))

    return run


@pytest.fixture
def refusal(save):
    """Runs it, expects it to fail, and returns the message."""

    def run(content, *options):
        result = CliRunner().invoke(main, ["backtest", str(save(content)), *map(str, options)], catch_exceptions=False)
        assert result.exit_code == 1, result.output
        return result.stderr

    return run
