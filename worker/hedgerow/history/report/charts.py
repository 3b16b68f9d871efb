"""The numbers behind one learner's charts in the report."""

from typing import Any

import numpy as np

from hedgerow.engine import LearnerReport
from hedgerow.history.backtest.output import percent
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History

COLOURS = 8  # A chart names no more experts or classes than this.

Lines = dict[str, Floats]
Bands = dict[str, tuple[Floats, Floats]]


def progress(history: History, run: Run, learner: int, trail: list[LearnerReport]) -> dict[str, Any]:
    """Weights and regret over time."""
    trail = list({noted.rounds: noted for noted in trail}.values())
    span = history.rounds_of(learner)
    scored = history.rounds.target[span][run.scored(span)]
    # A round stops counting once its outcome is corrected to a class that none of its forecasts named.
    reached = scored.take([noted.rounds - 1 for noted in trail], mode="clip")
    return {
        "at": _axis(history, reached),
        "weights": [[name, weights.round(3).tolist()] for name, weights in _weights(trail)],
        "regret": short([noted.regret for noted in trail]),
        "bound": short([noted.regret_bound for noted in trail]),
        "regretToMean": short([noted.loss - noted.average_loss for noted in trail]),
    }


def forecasts(history: History, run: Run, learner: int, most: int) -> dict[str, Any]:
    """The latest rounds' outcomes and predictions, in the form that suits their kind."""
    every = history.rounds_of(learner)
    span = slice(max(every.start, every.stop - most), every.stop)
    values, outcomes = run.values[span], run.outcomes[span]
    lines: Lines = {"prediction": values[:, 0]}
    bands: Bands = {f"{percent(level)}% interval": (both[span, 0], both[span, 1]) for level, both in run.bounds.items()}
    if history.kind == "classes":
        lines = {f"P({name})": values[:, i] for i, name in enumerate(history.components) if i < COLOURS}
        given = values[np.arange(len(values)), np.nan_to_num(outcomes).astype(np.int64)]
        outcomes = np.where(np.isnan(outcomes), np.nan, given)
    elif history.kind == "quantiles":
        lines, bands = _fan(dict(zip(map(float, history.components), values.T, strict=True)))
    return {
        "allRounds": every.stop - every.start,
        "targets": _axis(history, history.rounds.target[span]),
        "outcomes": short(outcomes),
        "lines": [[name, short(line)] for name, line in lines.items()],
        "bands": [[name, short(low), short(high)] for name, (low, high) in bands.items()],
        "spread": _spread(history, span) if history.kind == "numbers" else None,
    }


def short(numbers: Any) -> list[float]:
    """Six digits are more than a chart can show. NaN and None both reach the page as null."""
    return [float(f"{number:.6g}") for number in np.asarray(numbers, np.float64).tolist()]


def _weights(trail: list[LearnerReport]) -> list[tuple[str, Floats]]:
    """Those of the experts who had most, and the sum of the others'."""
    weights = {
        name: np.nan_to_num([noted.experts[name].weight if name in noted.experts else 0.0 for noted in trail])
        for name in trail[-1].experts
    }
    ranked = sorted(weights.items(), key=lambda item: -np.abs(item[1]).sum())
    rest = [row for _, row in ranked[COLOURS:]]
    return ranked if len(rest) < 2 else [*ranked[:COLOURS], (f"{len(rest)} more", np.sum(rest, axis=0))]


def _fan(quantiles: dict[float, Floats]) -> tuple[Lines, Bands]:
    """The levels nearest to the median, and to the central 50% and 90%."""
    levels = [level for level, row in quantiles.items() if not np.isnan(row).all()] or list(quantiles)
    low, lower, middle, upper, high = (min(levels, key=lambda q: abs(q - aim)) for aim in (0.05, 0.25, 0.5, 0.75, 0.95))
    bands = {f"quantiles {a} to {b}": (quantiles[a], quantiles[b]) for a, b in ((low, high), (lower, upper)) if a < b}
    return {f"quantile {middle}": quantiles[middle]}, bands


def _spread(history: History, span: slice) -> list[list[float]]:
    """Each round's lowest and highest forecast."""
    advice = history.advice
    edges = advice.start[np.searchsorted(advice.round, np.arange(span.start, span.stop + 1))]
    numbers = advice.forecast[edges[0] : edges[-1], 0]
    return [short(extreme.reduceat(numbers, edges[:-1] - edges[0])) for extreme in (np.minimum, np.maximum)]


def _axis(history: History, targets: Ints) -> Any:
    return (targets // 1000 if history.timed else targets).tolist()
