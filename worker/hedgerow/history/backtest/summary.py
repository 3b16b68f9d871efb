"""A backtest in a few sentences, for the terminal and the report."""

from collections.abc import Iterator

import numpy as np

from hedgerow.history.backtest.output import percent
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.model import History
from hedgerow.history.read.options import count


def summarise(history: History, run: Run) -> Iterator[str]:
    scored, rounds = sum(learner.rounds for learner in run.learners), len(history.rounds.target)
    horizons = len({horizon for _, horizon in history.learners})
    scope = count(len({stream for stream, _ in history.learners}), "stream")
    scope += f" at {count(horizons, 'horizon')}" if horizons > 1 else ""
    yield f"{count(rounds, 'round')} of {scope}, with {count(len(history.experts), 'expert')}; {scored:,} scored."
    yield from history.notes
    if unmatched := run.tally.fates["unmatched_outcome"]:
        yield f"{count(unmatched, 'outcome')} had no forecast."
    if set_aside := run.tally.set_aside.total():
        yield f"{count(set_aside, 'forecast')} seemed absurd, and had no part in the combination."
    for coverage, bounds in run.bounds.items():
        if (judged := ~np.isnan(run.outcomes + bounds[:, 0])).any():
            share = ((bounds[:, 0] <= run.outcomes) & (run.outcomes <= bounds[:, 1]))[judged].mean()
            width = np.diff(bounds[judged]).mean()
            yield f"The {percent(coverage)}% intervals held {share:.1%} of outcomes, with a mean width of {width:.4g}."
