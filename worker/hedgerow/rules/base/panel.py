"""A panel holds the forecasts of the experts who are awake in one round.

The caller fills it with `begin` and `add`. A rule then writes its weights there, and scoring writes the losses. An
index `i` is a place on the panel, and a `row` is an expert's place in the learner.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from hedgerow.rules.base.arithmetic import TIE, clip, zeros
from hedgerow.rules.base.calendar import BLANK
from hedgerow.rules.base.losses import Loss

STRANGER: Final = -1  # The row of an expert who has not joined the learner. Only a ledger ever meets one.


@final
class Panel:
    """A panel is reused from round to round, so only the first `count` entries of each vector mean anything."""

    def __init__(self) -> None:
        self.count: i64 = 0
        self.width: i64 = 1  # The components of a forecast: one number, the quantiles, or the classes.
        self.rows = vec[i64]()  # Where each expert is in the learner's columns.
        self.forecasts = vec[float]()  # `width` numbers for each.
        self.draw = 0.0  # For a random rule: uniform in [0, 1), and fixed by the seed and the round.
        self.is_exact = False  # There is one forecast, and the prediction must equal it.
        self.scratch = vec[float]()  # A number for each, which lasts only as long as one call to a rule.
        self.target = 0.0  # The round's own: an integer, or microseconds since 1970.
        # Written by the learner, from its calendar.
        self.slot = BLANK
        self.has_cycle = False  # Whether the stream has other slots than this one.
        self.steps_ahead = 1.0  # How many targets this one is from the last that was learned.
        # Written by predicting.
        self.weights = vec[float]()  # NaN sets an expert aside.
        self.corrected = vec[float]()  # Under `auto`, each forecast with its expert's offset added.
        self.bias = 0.0
        self.follows_dissenter = False
        # Written by scoring.
        self.losses = vec[float]()
        self.prediction_loss = 0.0
        # Written by learning, under a rule that judges outcomes.
        self.is_doubted = False
        self.is_new_unit = False

    def begin(self, width: i64, most: i64) -> None:
        """Empty the panel, with space for `most` experts."""
        self.count = 0
        self.width = width
        self.follows_dissenter = False
        if len(self.rows) < most:
            self.rows = vec[i64]([0] * most)
            self.scratch = zeros(most)
            self.corrected = zeros(most)
            self.weights = zeros(most)
            self.losses = zeros(most)
        if len(self.forecasts) < most * width:
            self.forecasts = zeros(most * width)

    def add(self, row: i64, numbers: vec[float], start: i64) -> None:
        """Append an expert whose forecast begins at `start`. Rows come in rising order."""
        self.rows[self.count] = row
        for component in range(self.width):
            self.forecasts[self.count * self.width + component] = numbers[start + component]
        self.count += 1

    def forecast(self, i: i64, component: i64) -> float:
        return self.forecasts[i * self.width + component]

    def is_used(self, i: i64) -> bool:
        """Whether the expert has a part in the prediction, or was set aside."""
        return not math.isnan(self.weights[i])

    def clip(self, low: float, high: float) -> None:
        """Move every forecast into [low, high]."""
        if low == -math.inf and high == math.inf:
            return
        forecasts = self.forecasts
        for i in range(self.count * self.width):
            forecasts[i] = clip(forecasts[i], low, high)

    def score(self, loss: Loss, prediction: vec[float], outcome: float) -> None:
        """Work out the loss of the prediction, and of each expert."""
        self.prediction_loss = loss.total(prediction, 0, self.width, outcome)
        forecasts = self.forecasts
        losses = self.losses
        for i in range(self.count):
            losses[i] = loss.total(forecasts, i * self.width, self.width, outcome)

    def regret(self, i: i64) -> float:
        """How much more the prediction lost than this expert."""
        return self.prediction_loss - self.losses[i]

    def average(self, prediction: vec[float]) -> None:
        """Predict the weighted mean of the forecasts that were not set aside."""
        for component in range(self.width):
            total = 0.0
            least = math.inf
            most = -math.inf
            for i in range(self.count):
                if self.is_used(i):
                    forecast = self.forecast(i, component)
                    total += self.weights[i] * forecast
                    least = min(least, forecast)
                    most = max(most, forecast)
            prediction[component] = clip(total, least, most)  # Rounding could take a probability to 1.

    def vote(self, prediction: vec[float]) -> None:
        """Predict the weighted majority, and yes on a tie."""
        margin = 0.0
        for i in range(self.count):
            margin += self.weights[i] if self.forecasts[i] > 0 else -self.weights[i]
        prediction[0] = 1.0 if margin > -TIE else self.spelling_of_no()

    def spelling_of_no(self) -> float:
        """A vote of no, written as the experts write it: 0 or -1."""
        no = 0.0
        for i in range(self.count):
            no = min(no, self.forecasts[i])
        return no
