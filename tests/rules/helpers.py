"""Ways to reach a learner without the engine, and to take a game through storage."""

import msgspec
import numpy as np
from librt.vecs import vec

from hedgerow.rules.base.panel import Panel
from hedgerow.rules.method import Method
from hedgerow.rules.settings import Settings
from tests.rules.play import Game


def method_for(policy):
    return Method(msgspec.convert(policy, Settings))


def panel_of(forecasts):
    """A number or a list of numbers for each of a learner's experts. NaN is a sleeper."""
    forecasts = np.array(forecasts, float).reshape(len(forecasts), -1)
    panel = Panel()
    panel.begin(forecasts.shape[1], len(forecasts))
    for row, numbers in enumerate(forecasts.tolist()):
        if not np.isnan(numbers[0]):
            panel.add(row, vec[float](numbers), 0)
    return panel


def reloaded(game, **policy):
    """A game that carries on from what this one would store. Its `consequences` say what the policy changed."""
    heir = Game(**policy)
    heir.consequences = heir.driver.load(game.driver.records()).consequences
    heir.opened = game.opened
    return heir
