"""The weights: a learned blend of weights by record and weights by form.

An expert's record is its summed regret under the linearised loss, which seeks the best fixed mix. Its form is how it
has done lately, which is quick to learn and to change. Both are measured against the errors of their time, so they
have no unit.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.memos import VectorMemo
from hedgerow.rules.base.arithmetic import clip, cube, square, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.losses import Loss
from hedgerow.rules.base.panel import Panel

PROBATION: Final = 3.0  # The round of its own in which a newcomer has half its say.
WORST_RECORD: Final = 2.0  # In standard deviations. No past is so bad that an expert cannot live it down.
DECISIVE: Final = 1.5  # The standard deviations of evidence that give one kind of weights the whole say.
LARGEST_REGRET: Final = 20.0  # One round, as when a probability was all but 0, must not outweigh the rest for ever.


@final
@mypyc_attr(acyclic=True)
class Blend:
    def __init__(self) -> None:
        self.lean = 0.0  # The summed evidence for the weights by record, over the weights by form.
        self.lean_squares = 0.0
        self.record = vec[float]()
        self.record_squares = vec[float]()

    def visit(self, fields: Fields) -> None:
        self.lean = fields.number(self.lean)
        self.lean_squares = fields.amount(self.lean_squares)
        self.record = fields.column(self.record)
        self.record_squares = fields.amount_column(self.record_squares)

    def weigh(self, ledger: Ledger, panel: Panel, noise: float) -> None:
        """Turn the screen's credits into weights. `noise` is a few rounds' usual squared regret.

        The panel's scratch comes with the weights by form, and is left with each expert's weight by record less
        its weight by form.
        """
        weights = panel.weights
        by_form = panel.scratch
        records = 0.0
        credited = 0.0
        forms = 0.0
        for i in range(panel.count):
            if panel.is_used(i):
                row = panel.rows[i]
                rounds = ledger.awake_rounds[row] + 1
                say = ledger.prior[row] * rounds / (rounds + PROBATION)
                precision = 1 / math.sqrt(self.record_squares[row] + noise)
                standing = max(1 + self.record[row] * precision, 1e-3)
                by_record = say * cube(standing) * precision * math.sqrt(rounds)
                by_form[i] *= say * weights[i]
                weights[i] *= by_record
                records += by_record
                credited += weights[i]
                forms += by_form[i]
        # A record can give one expert all the weight, so what a suspect forecast forfeits is shared out by form.
        self._mix(panel, noise, records, forms, 1 - credited / records)

    def learn_records(self, panel: Panel, regrets: vec[float]) -> None:
        """Add a linearised regret for each expert of the panel that was used, as far as the screen credits it."""
        record = self.record
        squares = self.record_squares
        for i in range(panel.count):
            if panel.is_used(i):
                row = panel.rows[i]
                regret = panel.weights[i] * _limited(regrets[i])
                squares[row] += square(regret)
                record[row] = max(record[row] + regret, -WORST_RECORD * math.sqrt(squares[row]))

    def learn_lean(self, evidence: float, noise: float) -> None:
        """Take the linearised loss that the weights by record saved over the weights by form."""
        evidence = _limited(evidence)
        self.lean_squares += square(evidence)
        limit = self._decisive(noise)
        self.lean = clip(self.lean + evidence, -limit, limit)

    def learn_vectors(
        self, loss: Loss, panel: Panel, memo: VectorMemo, blend: vec[float], outcome: float, unit: float, noise: float
    ) -> None:
        """Learn the records and the lean, by the loss's own gradient, in multiples of `unit`.

        `blend` is the weighted mean of the forecasts, from which the prediction may have been moved.
        """
        regrets = panel.scratch
        for i in range(panel.count):
            regrets[i] = 0.0
        evidence = 0.0
        for component in range(panel.width):
            slope = loss.slope(memo.value[component], component, outcome)
            evidence -= slope * memo.contrasts[component]
            for i in range(panel.count):
                regrets[i] += slope * (blend[component] - panel.forecast(i, component))
        for i in range(panel.count):
            regrets[i] /= unit
        self.learn_records(panel, regrets)
        self.learn_lean(evidence / unit, noise)

    def start_over(self) -> None:
        self.lean = 0.0
        self.lean_squares = 0.0
        self.record = zeros(len(self.record))
        self.record_squares = zeros(len(self.record))

    def _mix(self, panel: Panel, noise: float, records: float, forms: float, forfeit: float) -> None:
        share = clip(0.5 + 0.5 * self.lean / self._decisive(noise), 0.0, 1.0)
        weights = panel.weights
        scratch = panel.scratch
        for i in range(panel.count):
            if panel.is_used(i):
                by_form = scratch[i] / forms
                by_record = weights[i] / records + forfeit * by_form
                weights[i] = share * by_record + (1 - share) * by_form
                scratch[i] = by_record - by_form

    def _decisive(self, noise: float) -> float:
        return DECISIVE * math.sqrt(self.lean_squares + noise)


def _contrast(panel: Panel, component: i64, centre: float) -> float:
    """The mean by record less the mean by form, of a panel that was just weighed."""
    total = 0.0
    for i in range(panel.count):
        if panel.is_used(i):
            # Measured from the centre, so that agreement leaves no rounding to be taken for evidence.
            total += panel.scratch[i] * (panel.forecast(i, component) - centre)
    return total


def average_vectors(panel: Panel, memo: VectorMemo) -> None:
    """Predict each component's weighted mean, from a panel that was just weighed."""
    panel.average(memo.value)
    for component in range(panel.width):
        memo.contrasts[component] = _contrast(panel, component, memo.centre)


def learn_form(
    form: vec[float], ledger: Ledger, panel: Panel, losses: vec[float], memory: float, patience: float
) -> float:
    """Keep a running mean of how far each expert's loss is above the round's mean loss. Returns that mean."""
    total = 0.0
    used = 0.0
    for i in range(panel.count):
        if panel.is_used(i):
            total += losses[i]
            used += 1
    if not total > 0:
        return 0.0
    for i in range(panel.count):
        if panel.is_used(i):
            row = panel.rows[i]
            excess = losses[i] * used / total - 1
            form[row] += (excess - form[row]) / min(ledger.awake_rounds[row] + patience, memory)
    return total / used


def relative_loss(form: float) -> float:
    """What `learn_form` has found: 1 for an average expert, and never 0."""
    return 1.001 + form


def _limited(regret: float) -> float:
    return clip(regret, -LARGEST_REGRET, LARGEST_REGRET)
