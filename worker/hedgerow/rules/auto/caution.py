"""Weights that rest on a few outcomes are mostly noise, so they are drawn towards the plain average."""

from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel

HALFWAY: Final = 4.0  # The experience at which the learned weights have half the say.
AMPLE: Final = 500.0  # From here on they have all of it but a part in 10,000, which is not worth a pass.


@final
@mypyc_attr(acyclic=True)
class Caution:
    def __init__(self) -> None:
        # The believed outcomes. Those of rounds that were open together share a surprise, and count as one.
        self.experience = 0.0

    def visit(self, fields: Fields) -> None:
        self.experience = fields.amount(self.experience)

    def temper(self, ledger: Ledger, panel: Panel) -> None:
        """Move the panel's weights towards the prior."""
        if self.experience >= AMPLE:
            return
        share = 1 / (1 + square(self.experience / HALFWAY))
        total = 0.0
        for i in range(panel.count):
            if panel.is_used(i):
                total += ledger.prior[panel.rows[i]]
        weights = panel.weights
        for i in range(panel.count):
            weights[i] = (1 - share) * weights[i] + share * ledger.prior[panel.rows[i]] / total

    def learn(self, ledger: Ledger, memo: Memo) -> None:
        """Count a believed outcome."""
        self.experience += 1 / ledger.lag(memo)
