"""`auto` for probabilities. An expert's form is its Bayesian posterior, kept above a floor so that it can recover.

It leans to the expert that foresaw the outcome:

>>> from hedgerow import Combiner
>>> combiner = Combiner(loss="log")
>>> advice = {"wet": {"rain": 0.75, "dry": 0.25}, "fair": {"rain": 0.25, "dry": 0.75}}
>>> _ = combiner.advise(1, advice)
>>> combiner.observe(1, "rain")
>>> round(combiner.advise(2, advice).value["rain"], 2)
0.67
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.blend import Blend, average_vectors
from hedgerow.rules.auto.guard import Guard
from hedgerow.rules.auto.memos import VectorMemo
from hedgerow.rules.base.arithmetic import TINY
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning

NOISE: Final = 1.0


@final
@mypyc_attr(acyclic=True)
class AutoForProbabilities(Rule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.guard = Guard()
        self.blend = Blend()
        self.form = vec[float]()  # The logarithm of the posterior, not normalised.

    def visit(self, fields: Fields) -> None:
        self.guard.visit(fields)
        self.visit_portable(fields)

    def visit_portable(self, fields: Fields) -> None:
        self.blend.visit(fields)
        self.form = fields.column(self.form)

    def blank_memo(self, width: i64) -> Memo:
        return VectorMemo(width)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        assert isinstance(memo, VectorMemo)
        _admit_all(panel)
        if self.guard.takes_over(ledger, panel, memo):
            return
        best = -math.inf
        for i in range(panel.count):
            best = max(best, self.form[panel.rows[i]])
        for i in range(panel.count):
            panel.scratch[i] = math.exp(self.form[panel.rows[i]] - best)
        self.blend.weigh(ledger, panel, NOISE)
        average_vectors(panel, memo)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        assert isinstance(memo, VectorMemo)
        _admit_all(panel)
        self._learn_form(ledger, panel)
        self.blend.learn_vectors(self.tuning.loss, panel, memo, memo.value, outcome, 1.0, NOISE)
        return self.guard.learn(self.tuning.loss, ledger, panel, memo, outcome)

    def _learn_form(self, ledger: Ledger, panel: Panel) -> None:
        """The awake experts share out the mass that they had, so a sleeper's stays as it is."""
        posterior = panel.scratch
        before = 0.0
        after = 0.0
        for i in range(panel.count):
            mass = math.exp(self.form[panel.rows[i]])
            posterior[i] = mass * math.exp(-panel.losses[i])
            before += mass
            after += posterior[i]
        floor = 1 / float(ledger.experts() * (ledger.rounds + 100))
        for i in range(panel.count):
            self.form[panel.rows[i]] = math.log(max(posterior[i] * before / max(after, TINY), floor))


def _admit_all(panel: Panel) -> None:
    """No probability is absurd, so there is no screen."""
    for i in range(panel.count):
        panel.weights[i] = 1.0
