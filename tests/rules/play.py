"""Plays games against the real engine, and reads back what a user would see."""

import numpy as np

from hedgerow.events.types import Advice, Outcome
from tests.driver import Driver


class Game:
    """One stream under one policy. A round's advice is by expert, or a sequence in which NaN is a sleeper."""

    def __init__(self, target_of=int, **policy):
        self.driver = Driver(policy)
        self.target_of = target_of  # Gives the target of the round with this number.
        self.opened = 0

    def advise(self, forecasts):
        if not isinstance(forecasts, dict):
            forecasts = {f"e{k:02}": float(x) for k, x in enumerate(forecasts) if not np.isnan(x)}
        self.driver.send(Advice("s", self.target_of(self.opened), dict(forecasts), complete=True))
        self.opened += 1

    def predict(self, forecasts):
        self.advise(forecasts)
        return self.take_predictions()[-1]

    def settle(self, outcome, target=None):
        value = outcome if isinstance(outcome, str) else float(outcome)
        self.driver.send(Outcome("s", self.target_of(self.opened - 1 if target is None else target), value))

    def play(self, advice, outcomes, delay=0):
        """Returns the predictions. Each outcome comes after `delay` more rounds have been predicted."""
        for _ in self._steps(advice, outcomes, delay):
            pass
        return self.take_predictions()

    def take_predictions(self):
        """The new predictions. None is kept, since a game may be very long."""
        new = self.driver.published()
        self.driver.predictions.clear()
        return new

    def reports(self, advice, outcomes, delay=0):
        """Yields the learner's report after each outcome."""
        return (self.report for _ in self._steps(advice, outcomes, delay))

    @property
    def report(self):
        return self.driver.only_report()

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
