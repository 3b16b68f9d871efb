"""Scoring a run on the last values, in the streams with a revision that came too late to mend the ledger."""

import numpy as np

from hedgerow.engine.report import LearnerReport
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.panel import losses_of, panel_of
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.model import History


def score_unkept(history: History, run: Run) -> None:
    revised = {history.streams[i] for i in np.unique(run.releases.stream[run.unkept.among]).tolist()}
    positions = {key: i for i, key in enumerate(history.learners)}
    for learner in run.learners:
        if learner.rounds and learner.stream in revised:
            _score(history, run, history.rounds_of(positions[learner.stream, learner.horizon]), learner)


def _score(history: History, run: Run, span: slice, learner: LearnerReport) -> None:
    panel = panel_of(history, run, span)
    awake = np.diff(panel.start)
    ours = losses_of(history, run, panel.policy, panel.rounds)
    theirs = round_losses(panel.policy, panel.forecasts, panel.outcomes.repeat(awake))
    losses = np.bincount(panel.expert, theirs).tolist()
    regrets = np.bincount(panel.expert, ours.repeat(awake) - theirs).tolist()
    for name, loss, regret in zip(panel.experts, losses, regrets, strict=True):
        if expert := learner.experts.get(name):
            expert.loss = loss
            expert.regret = regret
    learner.loss = float(ours.sum())
    learner.average_loss = panel.loss(panel.means())
    learner.regret = max(regrets)
    learner.regret_bound = None  # It holds for the outcomes that were learned.
