"""Exponential weights, prior * exp(regret / temperature), on which most rules are built.

The temperature is 1 / eta, so that following the leader is an ordinary case: temperature 0. The regret is against what
was published, so a sleeper keeps its standing and a newcomer starts level with the combination.

One argument gives every bound. The potential, temperature * ln(sum of prior * exp(regret / temperature)) with the
prior normalised, starts at 0, and no regret exceeds it by more than temperature * surprise. A round raises it by at
most its mixability gap. Warming never raises it, a newcomer pulls it towards 0, and cooling raises it by at most the
fall in temperature times the surprise.
"""

import math
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import TIE, normalise
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning

_ROUNDING: Final = 1e-9


@mypyc_attr(acyclic=True)
class ExponentialRule(Rule):
    """A subclass chooses the temperature, and says when its theorem applies."""

    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.regret = vec[float]()  # Unlike the ledger's, it is linearised under `gradient`.
        self.covered_rounds: i64 = 0  # How many rounds met the premises of the bound.
        self.ceiling = 0.0  # An upper limit on the potential. NaN where none is known.
        self.ceiling_temperature = 0.0  # The temperature at which the ceiling holds.

    def visit(self, fields: Fields) -> None:
        self.regret = fields.column(self.regret)
        self.covered_rounds = fields.count(self.covered_rounds)
        self.ceiling = fields.optional(self.ceiling)
        self.ceiling_temperature = fields.amount(self.ceiling_temperature)

    def is_bayesian(self) -> bool:
        return True

    def weigh(self, ledger: Ledger, panel: Panel, temperature: float) -> None:
        """Write the panel's weights. At temperature 0, the leaders share all the weight."""
        best = self._best(panel.rows, panel.count)
        tie = TIE * ledger.loss
        for i in range(panel.count):
            row = panel.rows[i]
            behind = best - self.regret[row]
            if temperature > 0:
                panel.weights[i] = ledger.prior[row] * math.exp(-behind / temperature)
            else:
                panel.weights[i] = ledger.prior[row] if behind <= tie else 0.0
        normalise(panel.weights, panel.count)

    def update(self, panel: Panel, memo: Memo, outcome: float) -> float:
        """Add the round's instant regrets. Returns the largest less the smallest."""
        least = math.inf
        most = -math.inf
        for i in range(panel.count):
            regret = self.instant_regret(panel, i, memo, outcome)
            self.regret[panel.rows[i]] += regret
            least = min(least, regret)
            most = max(most, regret)
        return most - least

    def update_with_gap(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float, temperature: float) -> float:
        """Update, and return the mixability gap: how far the published loss exceeded the mix loss, if it did."""
        before = self.potential(ledger, panel.rows, panel.count, temperature)
        self.update(panel, memo, outcome)
        after = self.potential(ledger, panel.rows, panel.count, temperature)
        return max(after - before, 0.0)

    def hoeffding_gap(self, spread: float, temperature: float) -> float:
        """The most that the gap of a prompt weighted mean can be under a convex loss, by Hoeffding's lemma."""
        if self.tuning.widest_spread < math.inf:
            spread = self.tuning.widest_spread
        return spread / temperature * spread / 8 if temperature > 0 else math.nan

    def potential(self, ledger: Ledger, rows: vec[i64], count: i64, temperature: float) -> float:
        """The potential of the experts in the first `count` of these rows."""
        best = self._best(rows, count)
        if temperature == 0:
            return best
        total = 0.0
        priors = 0.0
        for i in range(count):
            row = rows[i]
            total += ledger.prior[row] * math.exp((self.regret[row] - best) / temperature)
            priors += ledger.prior[row]
        return best + temperature * math.log(total / priors)

    def regret_bound(self, ledger: Ledger, temperature: float, gap: float) -> float:
        """Account for a round that was learned at this temperature, and return the bound that follows."""
        surprise = ledger.surprise()
        self.ceiling += gap + surprise * max(self.ceiling_temperature - temperature, 0.0)
        self.ceiling_temperature = temperature
        return self.ceiling + surprise * temperature

    def certify(self, ledger: Ledger, premises_hold: bool, bound: float) -> float:
        """The bound, if its premises held in this round and in every other that the ledger counts. Otherwise NaN."""
        if premises_hold:
            self.covered_rounds += 1
        if self.covered_rounds != ledger.rounds or math.isinf(bound):
            return math.nan
        # Some bounds are attained, and then the last digits of a long sum decide which of the two is larger.
        reach = bound + _ROUNDING * (bound + ledger.loss)
        for regret in ledger.regret:
            if bound < regret <= reach:
                bound = regret
        return bound

    def _best(self, rows: vec[i64], count: i64) -> float:
        best = -math.inf
        for i in range(count):
            best = max(best, self.regret[rows[i]])
        return best
