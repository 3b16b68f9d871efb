"""The report: one HTML page that holds its data, its style and its script, so that it works offline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
import numpy as np

from hedgerow.engine.report import LearnerReport
from hedgerow.history.backtest.comparison import Score, Scores, totals
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.summary import summarise
from hedgerow.history.read.model import History
from hedgerow.history.report import charts

# All learners share these budgets, so that a page with a thousand still opens at once.
ROUNDS_DRAWN = 120_000
CHECKPOINTS_DRAWN = 40_000
LEARNERS_DRAWN = 2000


def checkpoints(history: History) -> int:
    """How many times a backtest should note its learners for a report."""
    return int(np.clip(CHECKPOINTS_DRAWN // len(history.learners), 20, 400))


def render(title: str, history: History, run: Run, scores: Scores) -> str:
    """The run needs its checkpoints."""
    data = {
        "timed": history.timed,
        "kind": history.kind,
        "totals": _rows(scores.values()),
        "learners": list(_learners(history, run, scores)),
    }
    template = jinja2.Environment(autoescape=True).from_string(_part("report.html"))
    return template.render(
        title=title,
        notes=[*summarise(history, run), *run.warnings()],
        style=_part("report.css"),
        script=_part("chart.js") + _part("report.js"),
        data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),  # So that no name can end the script.
    )


def _learners(history: History, run: Run, scores: Scores) -> Iterator[dict[str, Any]]:
    """Worst first. Where there are too many to draw, those in the middle have only their scores."""
    trails = defaultdict(list)
    for position, noted in run.trail:
        trails[position].append(noted)
    positions = {key: position for position, key in enumerate(history.learners)}
    ranked = sorted((learner for learner in run.learners if learner.rounds), key=_against_mean, reverse=True)
    rounds_each = int(np.clip(ROUNDS_DRAWN // max(len(ranked), 1), 60, 10_000))
    for rank, learner in enumerate(ranked):
        key = learner.stream, learner.horizon
        entry = {"stream": key[0], "horizon": key[1], "rounds": learner.rounds, "scores": _rows([scores[key]])}
        if min(rank, len(ranked) - 1 - rank) < LEARNERS_DRAWN // 2:
            entry |= charts.progress(history, run, positions[key], trails[positions[key]])
            entry |= charts.forecasts(history, run, positions[key], rounds_each)
        yield entry


def _against_mean(learner: LearnerReport) -> float:
    return learner.loss / learner.average_loss if learner.average_loss else 1.0


def _rows(scores: Iterable[Sequence[Score]]) -> list[list[Any]]:
    return [[one.name, one.kind, one.loss_name, one.rounds, *charts.short(one.means)] for one in totals(scores)]


def _part(name: str) -> str:
    return (files("hedgerow.history.report") / "assets" / name).read_text("utf-8")
