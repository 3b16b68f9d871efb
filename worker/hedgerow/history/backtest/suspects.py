"""Finding the columns that were read as experts, but hold something else, such as a temperature beside a load."""

import math
from collections import Counter

import numpy as np

from hedgerow.history.backtest.panel import ScoredPanel, panel_of
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.arrays import Floats
from hedgerow.history.read.model import History

LEARNERS_JUDGED = 50
MOST_ROUNDS = 2000
FEWEST_ROUNDS = 8


def likely_covariates(history: History, run: Run) -> list[str]:
    """The columns that look like covariates in most of a sample of the learners."""
    if "expert" in history.columns:
        return []
    votes: Counter[str] = Counter()
    for learner in range(0, len(history.learners), math.ceil(len(history.learners) / LEARNERS_JUDGED)):
        every = history.rounds_of(learner)
        span = slice(max(every.start, every.stop - MOST_ROUNDS), every.stop)
        if run.scored(span).sum() >= FEWEST_ROUNDS:
            votes.update(_votes(panel_of(history, run, span)))
    return sorted(+votes)


def _votes(panel: ScoredPanel) -> dict[str, int]:
    """1 for a column that is far worse than the best one and than a constant, and is no biased forecast. Else -1."""
    if panel.policy.shape != "number":
        return {}
    columns = {}
    for name, forecasts in zip(panel.experts, panel.table(len(panel.rounds))[..., 0], strict=True):
        awake = ~np.isnan(forecasts)
        if awake.sum() >= FEWEST_ROUNDS:
            columns[name] = forecasts[awake], panel.outcomes[awake]
    errors = {name: _typical(forecasts - outcomes) for name, (forecasts, outcomes) in columns.items()}
    least = min(errors.values(), default=0)
    votes = {}
    for name, (forecasts, outcomes) in columns.items():
        spread = _typical(outcomes - np.median(outcomes))
        is_poor = spread > 0 and errors[name] > max(1.2 * spread, 3 * least)
        misses = forecasts - outcomes
        follows = _typical(misses - np.median(misses)) < 0.8 * spread
        votes[name] = 1 if is_poor and not follows else -1
    return votes


def _typical(deviations: Floats) -> float:
    """The mean size, less the largest twentieth, so that a few glitches do not count."""
    sizes = np.sort(np.abs(deviations))
    return float(sizes[: math.ceil(0.95 * len(sizes))].mean())
