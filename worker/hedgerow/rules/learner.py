"""A learner: a ledger, a rule, and intervals if the policy asks for them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.arithmetic import every_row, zeros
from hedgerow.rules.fields import Fields, Reshaper, Stateful
from hedgerow.rules.intervals import Intervals
from hedgerow.rules.ledger import Ledger
from hedgerow.rules.memo import Memo
from hedgerow.rules.panel import Panel

if TYPE_CHECKING:
    from hedgerow.rules.method import Method


@final
@mypyc_attr(acyclic=True)
class Learner(Stateful):
    """It knows an expert by its row, which is the order of joining."""

    def __init__(self, method: "Method") -> None:
        self.method = method
        self.ledger = Ledger()
        self.rule = method.rule.blank()
        self.intervals = Intervals(method.tuning) if len(method.tuning.coverages) else None

    def visit(self, fields: Fields) -> None:
        self.ledger.visit(fields)
        self.rule.visit(fields)
        if self.intervals is not None:
            self.intervals.visit(fields)

    def predict(self, panel: Panel) -> Memo:
        """Also writes the panel's weights and bias. It never changes the learner."""
        tuning = self.method.tuning
        panel.clip(tuning.low, tuning.high)
        panel.bias = 0.0
        memo = self.rule.blank_memo(panel.width)
        memo.rounds_before = self.ledger.rounds
        self.rule.predict(self.ledger, panel, memo)
        if tuning.has_quantiles:
            _uncross(memo.value)
        if self.intervals is not None:
            memo.intervals = self.intervals.predict(panel, memo.value[0])
        return memo

    def learn(self, panel: Panel, memo: Memo, outcome: float) -> bool:
        """Score a prediction, and learn from it unless it is score-only. A class is given as its index.

        Returns whether the rule doubted the outcome.
        """
        tuning = self.method.tuning
        ledger = self.ledger
        panel.clip(tuning.low, tuning.high)
        panel.score(tuning.loss, memo.value, outcome)
        ledger.record(tuning, panel, memo, outcome)
        if memo.is_score_only:
            ledger.void_bound()
            return False
        panel.is_doubted = False
        panel.is_new_unit = False
        bound = self.rule.learn(ledger, panel, memo, outcome)
        if ledger.is_unbroken:
            ledger.bound = bound
        if self.intervals is not None and memo.intervals is not None:
            self.intervals.learn(panel, memo.intervals, memo.value[0], outcome, ledger.lag(memo) - 1)
        return panel.is_doubted

    def welcome(self, names: Sequence[str]) -> None:
        """Append experts, each level with the combination and with the mean prior unless the policy names one."""
        known = self.ledger.experts()
        usual = math.fsum(self.ledger.prior) / float(known) if known else self.method.usual_prior
        self.visit(Reshaper(known, every_row(known), len(names)))
        self._give_priors(known, names, usual)
        if self.ledger.rounds:
            self.ledger.is_textbook = False

    def retain(self, rows: list[int]) -> None:
        """Drop every other expert."""
        self.visit(Reshaper(self.ledger.experts(), vec[i64](rows), 0))
        self.ledger.void_bound()

    def follow_prior(self, names: Sequence[str]) -> bool:
        """Take up the policy's prior if it has changed for these, the learner's experts. Returns whether it had."""
        if all(self._prior_stands(row, name) for row, name in enumerate(names)):
            return False
        self.ledger.has_named_prior = vec[float]()
        self._give_priors(0, names, self.method.usual_prior)
        self.ledger.void_bound()
        return True

    def copy(self) -> "Learner":
        twin = Learner(self.method)
        twin.copy_from(self, self.ledger.experts())
        return twin

    def weights(self) -> list[float]:
        """What each expert would get in a round in which all were awake and agreed."""
        experts = self.ledger.experts()
        if not experts:
            return []
        forecast = vec[float]([self.ledger.last_prediction])
        panel = Panel()
        panel.begin(1, experts)
        for row in range(experts):
            panel.add(row, forecast, 0)
        self.predict(panel)
        return list(panel.weights)

    def coverage(self) -> list[float]:
        """How many intervals held their outcome, at each level."""
        return [] if self.intervals is None else list(self.intervals.held)

    def intervals_scored(self) -> float:
        return 0.0 if self.intervals is None else self.intervals.scored

    def _give_priors(self, row: i64, names: Sequence[str], usual: float) -> None:
        """Set the priors of these experts, the first of whom is at `row`."""
        ledger = self.ledger
        for name in names:
            named = self.method.priors.get(name)
            ledger.prior[row] = usual if named is None else named
            if named is not None:
                if not len(ledger.has_named_prior):
                    ledger.has_named_prior = zeros(ledger.experts())
                ledger.has_named_prior[row] = 1.0
            row += 1

    def _prior_stands(self, row: i64, name: str) -> bool:
        priors = self.method.priors
        if not priors:
            return self.ledger.prior[row] == 1
        if name in priors:
            return self.ledger.prior[row] == priors[name]
        was_named = self.ledger.has_named_prior
        return not (len(was_named) and was_named[row])


def _uncross(quantiles: vec[float]) -> None:
    """Sorting never raises the pinball loss. The quantiles are nearly always in order, which suits insertion."""
    for end in range(1, len(quantiles)):
        i = end
        while i > 0 and quantiles[i - 1] > quantiles[i]:
            quantiles[i - 1], quantiles[i] = quantiles[i], quantiles[i - 1]
            i -= 1
