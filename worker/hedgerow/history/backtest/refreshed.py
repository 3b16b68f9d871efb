"""What `refresh` gained in a backtest."""

from collections.abc import Iterator

import numpy as np

from hedgerow.history.backtest.comparison import Score, totals
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.panel import losses_of, vectors
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.model import History
from hedgerow.history.read.options import count


def refresh_gains(history: History, run: Run) -> Iterator[str]:
    """A sentence for each lead, which compares it with the first predictions of the same rounds."""
    scores = list(_scores(history, run))
    for score in totals([score] for score in scores):
        refreshed, first = score.means
        yield (
            f"At the horizon {score.name}, the {score.measure} is {refreshed:.5g} over {count(score.rounds, 'round')}, "
            f"where the first predictions have {first:.5g}. That is a shorter lead, and is not in the scores below."
        )
    if not scores and any(plan.leads for plan in run.plans.all):
        yield "No refreshed round was scored: none was open, and before its deadline, one lead after an outcome."


def _scores(history: History, run: Run) -> Iterator[Score]:
    refreshed = run.refreshed
    if not len(refreshed.rounds):
        return
    plans = [run.plans.match(stream) for stream in history.streams]
    streams = history.stream_of[history.rounds.learner[refreshed.rounds]]
    scored = run.scored(slice(None))[refreshed.rounds]
    for plan in dict.fromkeys(plans):
        policy = plan.policy
        follows = np.array([each is plan for each in plans])[streams]
        for lead in plan.leads:
            chosen = scored & follows & (refreshed.horizons == lead.horizon)
            rounds = refreshed.rounds[chosen]
            if len(rounds):
                again = round_losses(policy, vectors(history, policy, refreshed.values[chosen]), run.outcomes[rounds])
                first = losses_of(history, run, policy, rounds)
                yield Score(lead.horizon, "rule", policy.loss, len(rounds), float(again.sum()), float(first.sum()))
