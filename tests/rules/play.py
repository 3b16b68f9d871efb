"""Plays games against the real engine, and reads back what a user would see."""

import msgspec
import numpy as np

from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from hedgerow.engine.policy import Policy
from hedgerow.events.types import Advice, Outcome


class Game:
    """One stream under one policy. A round's advice is by expert, or a sequence in which NaN is a sleeper."""

    def __init__(self, **policy):
        self.engine = Engine(Plans([msgspec.convert(policy, Policy)]))
        self.opened = 0

    def advise(self, forecasts):
        if not isinstance(forecasts, dict):
            forecasts = {f"e{k:02}": float(x) for k, x in enumerate(forecasts) if not np.isnan(x)}
        self.engine.advise(Advice("s", self.opened, dict(forecasts), complete=True), 0)
        self.opened += 1

    def predict(self, forecasts):
        self.advise(forecasts)
        return self.engine.take_predictions()[-1]

    def settle(self, outcome, target=None):
        value = outcome if isinstance(outcome, str) else float(outcome)
        self.engine.settle(Outcome("s", self.opened - 1 if target is None else target, value), 0)

    def play(self, advice, outcomes, delay=0):
        """Returns the predictions. Each outcome comes after `delay` more rounds have been predicted."""
        for _ in self._steps(advice, outcomes, delay):
            pass
        return self.engine.take_predictions()

    def reports(self, advice, outcomes, delay=0):
        """Yields the learner's report after each outcome."""
        return (self.report for _ in self._steps(advice, outcomes, delay))

    @property
    def report(self):
        (report,) = self.engine.reports()
        return report

    def _steps(self, advice, outcomes, delay):
        first = self.opened
        for t in range(len(outcomes) + delay):
            if t < len(outcomes):
                self.advise(advice[t])
            if t >= delay:
                self.settle(outcomes[t - delay], first + t - delay)
                yield


def values(predictions):
    """A row for each prediction."""
    return np.array([list(p.value.values()) if isinstance(p.value, dict) else p.value for p in predictions])


def play_losses(losses, **policy):
    """The game on loss vectors: a forecast of the outcome 0 under absolute loss is its own loss."""
    game = Game(loss="absolute", **policy)
    return game.play(losses, np.zeros(len(losses))), game.report
