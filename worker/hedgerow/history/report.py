"""The report: one HTML page that holds its data, its style and its script, so that it works offline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
import numpy as np

from hedgerow.engine.report import LearnerReport
from hedgerow.history.comparison import Score, totals
from hedgerow.history.model import History
from hedgerow.history.numbers import Floats
from hedgerow.history.output import percent
from hedgerow.history.run import Run
from hedgerow.history.summary import summarise

# All learners share these budgets, so that a page with a thousand still opens at once.
ROUNDS_DRAWN = 120_000
CHECKPOINTS_DRAWN = 40_000
LEARNERS_DRAWN = 2000
EXPERTS_DRAWN = 8


def checkpoints(history: History) -> int:
    """How many times a backtest should note its learners for a report."""
    return int(np.clip(CHECKPOINTS_DRAWN // len(history.learners), 20, 400))


def render(
    title: str, history: History, runs: Sequence[Run], scores: Mapping[tuple[str, str | None], list[Score]]
) -> str:
    """The first run is drawn. The others appear in the tables."""
    run, trails = runs[0], defaultdict(list)
    for position, learner in run.trail:
        trails[position].append(learner)
    positions = {key: position for position, key in enumerate(history.learners)}
    ranked = sorted((learner for learner in run.learners if learner.rounds), key=_against_mean, reverse=True)
    rounds_each = int(np.clip(ROUNDS_DRAWN // max(len(ranked), 1), 60, 10_000))
    learners = []
    for rank, learner in enumerate(ranked):
        key = learner.stream, learner.horizon
        learners.append({"stream": key[0], "horizon": key[1], "rounds": learner.rounds, "scores": _rows(scores[key])})
        if min(rank, len(ranked) - 1 - rank) < LEARNERS_DRAWN // 2:
            learners[-1] |= _progress(history, run, positions[key], trails[positions[key]], learner)
            learners[-1] |= _forecasts(history, run, positions[key], rounds_each)
    data = {"timed": history.timed, "totals": _rows(totals(scores.values())), "learners": learners}
    page = files(__package__) / "page"
    return (
        jinja2.Environment(autoescape=True)
        .from_string((page / "report.html").read_text("utf-8"))
        .render(
            title=title,
            notes=[*summarise(history, run), *run.warnings()],
            style=(page / "report.css").read_text("utf-8"),
            script="\n".join((page / name).read_text("utf-8") for name in ("chart.js", "report.js")),
            data=msgspec.json.encode(data).decode().replace("<", "\\u003c"),  # So that no name can end the script.
        )
    )


def _against_mean(learner: LearnerReport) -> float:
    return learner.loss / learner.average_loss if learner.average_loss else 1.0


def _rows(scores: Sequence[Score]) -> list[list[Any]]:
    return [
        [
            s.name,
            s.kind,
            s.loss_name,
            s.rounds,
            *(float(f"{s.mean(loss):.6g}") for loss in (s.loss, s.combination_loss)),
        ]
        for s in totals([list(scores)])
    ]


def _progress(
    history: History, run: Run, position: int, trail: list[LearnerReport], last: LearnerReport
) -> dict[str, Any]:
    """Weights and regret over time."""
    trail = list({learner.rounds: learner for learner in trail if learner.rounds}.values())
    span = history.rounds_of(position)
    settled = history.rounds.target[span][~np.isnan(run.outcomes[span] + np.fmax.reduce(run.values[span], axis=1))]
    weights = {
        name: np.nan_to_num([found.weight if (found := learner.experts.get(name)) else 0.0 for learner in trail])
        for name in last.experts
    }
    names = sorted(weights, key=lambda name: -np.abs(weights[name]).sum())
    drawn = [[name, weights[name].round(3).tolist()] for name in names[:EXPERTS_DRAWN]]
    if rest := [weights[name] for name in names[EXPERTS_DRAWN:]]:
        drawn.append([f"{len(rest)} more", np.sum(rest, axis=0).round(3).tolist()])
    return {
        "at": _axis(history, settled[[learner.rounds - 1 for learner in trail]]),
        "weights": drawn,
        "regret": _short(np.array([learner.regret for learner in trail])),
        "bound": _short(np.array([learner.regret_bound for learner in trail], np.float64)),
        "regretToMean": _short(np.array([learner.loss - learner.average_loss for learner in trail])),
    }


def _forecasts(history: History, run: Run, position: int, most: int) -> dict[str, Any]:
    """The latest rounds' outcomes and predictions, in the form that suits their kind."""
    every = history.rounds_of(position)
    span = slice(max(every.start, every.stop - most), every.stop)
    values, outcomes = run.values[span], run.outcomes[span]
    lines, bands = {"prediction": values[:, 0]}, {}
    if history.kind == "classes":
        lines = {f"P({name})": values[:, i] for i, name in enumerate(history.components) if i < EXPERTS_DRAWN}
        # An outcome is marked on its class's line.
        given = values[np.arange(len(values)), np.nan_to_num(outcomes).astype(np.int64)]
        outcomes = np.where(np.isnan(outcomes), np.nan, given)
    elif history.kind == "quantiles":
        levels = {
            float(level): values[:, i] for i, level in enumerate(history.components) if not np.isnan(values[:, i]).all()
        }
        low, lower, middle, upper, high = (
            min(levels, key=lambda q: abs(q - to), default=0.5) for to in (0.05, 0.25, 0.5, 0.75, 0.95)
        )
        lines = {f"quantile {middle}": levels.get(middle, values[:, 0])}
        bands = {f"{a} to {b}": (levels[a], levels[b]) for a, b in ((low, high), (lower, upper)) if a < b}
    for coverage, bounds in reversed(run.bounds.items()):
        bands[f"{percent(coverage)}% interval"] = bounds[span, 0], bounds[span, 1]
    return {
        "allRounds": every.stop - every.start,
        "targets": _axis(history, history.rounds.target[span]),
        "outcomes": _short(outcomes),
        "lines": [[name, _short(line)] for name, line in lines.items()],
        "bands": [[name, _short(low), _short(high)] for name, (low, high) in bands.items()],
        "marked": history.kind == "classes"
        or run.plans.match(history.learners[position][0]).policy.shape in ("classes", "vote"),
    }


def _axis(history: History, targets: Any) -> Any:
    return (targets // 1000 if history.timed else targets).tolist()


def _short(numbers: Floats) -> list[float]:
    """Six digits are more than a chart can show. NaN is written as null."""
    return [float(f"{number:.6g}") for number in numbers.tolist()]
