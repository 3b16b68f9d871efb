"""Online ridge regression of the outcome on the forecasts, shrunk towards the prior. Weights may have any sign and sum.

Azoury and Warmuth (2001), "Relative loss bounds for on-line density estimation with the exponential family of
distributions". The sums are kept over each forecast's offset from the published prediction. So a sleeper or a
newcomer, whose offsets are 0, counts as having agreed with the combination.

It can predict beyond every forecast:

>>> from hedgerow import Combiner
>>> combiner = Combiner("ridge")
>>> for target, outcome in enumerate([20, 20, 20]):
...     _ = combiner.advise(target, {"low": 5, "high": 10})
...     combiner.observe(target, outcome)
>>> round(combiner.advise(3, {"low": 5, "high": 10}).value, 2)
19.97
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.events.limits import LARGEST_NUMBER
from hedgerow.rules.base.arithmetic import TIE, clip, normalise, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.settings import Settings

DEFAULT_PENALTY: Final = 1.0


@final
@mypyc_attr(acyclic=True)
class Ridge(Rule):
    """Each field is a sum of products. The error is the outcome less the prediction."""

    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.prediction_prediction = 0.0
        self.prediction_error = 0.0
        self.offset_prediction = vec[float]()
        self.offset_error = vec[float]()
        self.offset_offset = vec[float]()

    def visit(self, fields: Fields) -> None:
        self.prediction_prediction = fields.amount(self.prediction_prediction)
        self.prediction_error = fields.number(self.prediction_error)
        self.offset_prediction = fields.column(self.offset_prediction)
        self.offset_error = fields.column(self.offset_error)
        self.offset_offset = fields.table(self.offset_offset)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        for i in range(panel.count):
            panel.weights[i] = ledger.prior[panel.rows[i]]
        normalise(panel.weights, panel.count)
        step = self._step(panel, ledger.experts())
        total = 0.0
        for i in range(panel.count):
            panel.weights[i] += step[i]
            total += panel.weights[i] * panel.forecasts[i]
        memo.value[0] = clip(self.tuning.clip(total), -LARGEST_NUMBER, LARGEST_NUMBER)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        experts = ledger.experts()
        prediction = memo.value[0]
        error = outcome - prediction
        self.prediction_prediction += prediction * prediction
        self.prediction_error += prediction * error
        for i in range(panel.count):
            row = panel.rows[i]
            offset = panel.forecasts[i] - prediction
            self.offset_prediction[row] += offset * prediction
            self.offset_error[row] += offset * error
            for j in range(panel.count):
                self.offset_offset[row * experts + panel.rows[j]] += offset * (panel.forecasts[j] - prediction)
        return math.nan

    def _step(self, panel: Panel, experts: i64) -> vec[float]:
        """From the prior weights, which the panel holds, to the best ones. It solves the normal equations."""
        penalty = DEFAULT_PENALTY if math.isnan(self.tuning.penalty) else self.tuning.penalty
        count = panel.count
        gram = zeros(count * count)
        right = zeros(count)
        noise = zeros(count)  # The size of each equation's rounding errors.
        for i in range(count):
            row = panel.rows[i]
            right[i] = self.prediction_error + self.offset_error[row]
            noise[i] = TIE * (self.prediction_prediction + self.offset_offset[row * experts + row])
            for j in range(count):
                other = panel.rows[j]
                with_offset = self.offset_prediction[other] + self.offset_offset[row * experts + other]
                gram[i * count + j] = self.prediction_prediction + self.offset_prediction[row] + with_offset
                right[i] -= panel.weights[j] * with_offset
            gram[i * count + i] += max(penalty, noise[i])
        _solve(gram, right, noise)
        return right


def _solve(gram: vec[float], vector: vec[float], noise: vec[float]) -> None:
    """Gaussian elimination, in place. An unknown whose pivot is lost in rounding stays 0."""
    count = len(vector)
    for i in range(count):
        if not gram[i * count + i] > abs(noise[i]) / 2:
            gram[i * count + i] = math.inf
        for j in range(i + 1, count):
            factor = gram[i * count + j] / gram[i * count + i]
            vector[j] -= factor * vector[i]
            for column in range(j, count):
                gram[j * count + column] -= factor * gram[i * count + column]
    for i in range(count - 1, -1, -1):
        for j in range(i + 1, count):
            vector[i] -= gram[i * count + j] * vector[j]
        vector[i] /= gram[i * count + i]


def build(settings: Settings) -> Rule:
    settings.require_loss("square", because="solves least squares")
    settings.allow_only("lambda", "prior")
    return Ridge(Tuning(settings))
