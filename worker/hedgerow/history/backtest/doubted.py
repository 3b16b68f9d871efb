"""The scores without the rounds whose outcome the rule doubted. One false reading can swamp all other losses."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hedgerow.history.backtest.comparison import MEAN, Score, totals
from hedgerow.history.backtest.feed import run_backtest
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.panel import losses_of, panel_of
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.model import History

Doubted = dict[str, list[int]]  # By stream, the targets.


def doubted_targets(history: History, run: Run) -> Doubted:
    """A correction can lift a doubt or raise one. It leaves those of a run that had the right value at once."""
    if not run.releases.is_revision.any():
        return run.doubted
    learned = run.releases.take(~run.unkept.among)
    return run_backtest(replace(history, outcomes=learned.unrevised()), run.plans).doubted


def scores_without_doubted(history: History, run: Run, doubted: Doubted) -> list[Score]:
    """Of the combination, the mean and each expert, summed over the learners."""
    outcomes = run.outcomes.copy()
    learners = range(len(history.learners))
    for learner in learners:
        span = history.rounds_of(learner)
        stream, _ = history.learners[learner]
        outcomes[span][np.isin(history.rounds.target[span], doubted.get(stream, []))] = np.nan
    believed = replace(run, outcomes=outcomes)
    spans = filter(lambda span: believed.scored(span).any(), map(history.rounds_of, learners))
    return totals(list(_scores(history, believed, span)) for span in spans)


def _scores(history: History, run: Run, span: slice) -> Iterator[Score]:
    panel = panel_of(history, run, span)
    loss_name = panel.policy.loss
    ours = losses_of(history, run, panel.policy, panel.rounds)
    yield Score("combination", "rule", loss_name, len(ours), ours.sum(), ours.sum())
    yield Score(MEAN, "baseline", loss_name, len(ours), panel.loss(panel.means()), ours.sum())
    awake = np.diff(panel.start)
    theirs = round_losses(panel.policy, panel.forecasts, panel.outcomes.repeat(awake))
    sums = (np.bincount(panel.expert, each).tolist() for each in (None, theirs, ours.repeat(awake)))
    for name, rounds, loss, our_loss in zip(panel.experts, *sums, strict=True):
        yield Score(name, "expert", loss_name, rounds, loss, our_loss)
