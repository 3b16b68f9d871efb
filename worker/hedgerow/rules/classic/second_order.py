"""Second-order rules give each expert a learning rate of its own, which falls as that expert's regrets vary more.

They all keep the same two sums, and differ in how they turn them into weights.
"""

import math

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.settings import Settings


@mypyc_attr(acyclic=True)
class SecondOrderRule(Rule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.regret = vec[float]()  # Each expert's summed instant regrets.
        self.squares = vec[float]()  # Their summed squares.

    def visit(self, fields: Fields) -> None:
        self.regret = fields.column(self.regret)
        self.squares = fields.amount_column(self.squares)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.add_regrets(panel, memo, outcome)
        return math.nan

    def add_regrets(self, panel: Panel, memo: Memo, outcome: float) -> float:
        """Add the round's instant regrets and their squares. Returns the largest of those squares."""
        largest = 0.0
        for i in range(panel.count):
            row = panel.rows[i]
            regret = self.instant_regret(panel, i, memo, outcome)
            self.regret[row] += regret
            self.squares[row] += square(regret)
            largest = max(largest, square(regret))
        return largest


def tuning_of(settings: Settings) -> Tuning:
    """These rules linearise the loss by default, wherever it has a gradient."""
    settings.allow_only("gradient", "prior")
    return Tuning(settings, gradient=settings.shape != "vote")
