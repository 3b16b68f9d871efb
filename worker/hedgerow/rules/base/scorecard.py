"""The scores of what a learner published, once a correction has made that differ from what it now would have.

The learner's own ledger then counts predictions that nobody saw, since its rule must go on as if it had made them.
"""

from typing import final

from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import square, zeros
from hedgerow.rules.base.fields import Fields, Stateful
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.tuning import Tuning


@final
@mypyc_attr(acyclic=True)
class Scorecard(Stateful):
    """A second ledger, which a learner gets at its first correction. From then on, reports show this one."""

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self.ledger = Ledger()
        self.excess = 0.0  # The most by which a regret here can pass the same one in the learner's own ledger.
        # What to add to the learner's own counts.
        self.held = zeros(len(tuning.coverages))
        self.brier_losses = zeros(len(tuning.thresholds))

    def visit(self, fields: Fields) -> None:
        self.ledger.visit(fields)
        self.excess = fields.amount(self.excess)
        self.held = fields.numbers(self.held)
        self.brier_losses = fields.numbers(self.brier_losses)

    def record(self, panel: Panel, published: Memo, learned: Memo | None, outcome: float) -> None:
        """Score what was published. `learned` is what the rule learns from in its place, if anything."""
        tuning = self.tuning
        panel.clip(tuning.low, tuning.high)
        panel.score(tuning.loss, published.value, outcome)
        self.ledger.record(tuning, panel, published, outcome)
        self.ledger.is_textbook = False  # No rule reads it here, and a stored prediction lacks what would decide it.
        if learned is None:
            self.excess += max([0.0] + [panel.regret(i) for i in range(panel.count)])
            return
        self.excess += max(0.0, panel.prediction_loss - tuning.loss.total(learned.value, 0, panel.width, outcome))
        if published.intervals is not None and learned.intervals is not None:
            for level in range(len(self.held)):
                self.held[level] += published.intervals.held(level, outcome) - learned.intervals.held(level, outcome)
        if published.chances() and learned.chances():
            for i in range(len(self.brier_losses)):
                self.brier_losses[i] += self._brier(published, i, outcome) - self._brier(learned, i, outcome)

    def carry_on_from(self, old: "Scorecard") -> None:
        """Keep the counts of the levels and thresholds that the learner keeps."""
        self.ledger.copy_from(old.ledger, old.ledger.experts())
        self.excess = old.excess
        if list(self.tuning.coverages) == list(old.tuning.coverages):
            self.held = old.held
        by_threshold = dict(zip(old.tuning.thresholds, old.brier_losses, strict=True))
        for i in range(len(self.brier_losses)):
            self.brier_losses[i] = by_threshold.get(self.tuning.thresholds[i], 0.0)

    def _brier(self, memo: Memo, i: i64, outcome: float) -> float:
        return square(memo.chances()[i] - (1.0 if outcome > self.tuning.thresholds[i] else 0.0))
