"""A bare loop of river's EWARegressor over forecasts that are already in memory. Prints its rounds a second."""

import sys
import time

import numpy as np
from river import base, ensemble


class Column(base.Regressor):
    """An expert whose forecast is given."""

    def __init__(self, index: int) -> None:
        self.index = index

    def learn_one(self, x: dict, y: float) -> None:
        pass

    def predict_one(self, x: dict) -> float:
        return x[self.index]


rng = np.random.default_rng(0)
outcomes = rng.uniform(0, 1, int(sys.argv[1]))
forecasts = outcomes[:, None] + rng.uniform(-0.02, 0.02, (len(outcomes), 10)) * np.arange(1, 11)
rounds = [(dict(enumerate(row)), y) for row, y in zip(forecasts.tolist(), outcomes.tolist(), strict=True)]
model = ensemble.EWARegressor([Column(index) for index in range(10)])
started = time.perf_counter()
for x, y in rounds:
    model.predict_one(x)
    model.learn_one(x, y)
print(len(rounds) / (time.perf_counter() - started))
