"""The scores of one learner: its loss, each expert's loss, and the regret between them.

The regret against an expert is the learner's loss less that expert's, summed over the rounds in which it was awake.
The ledger is the same under every rule. Reports are made from it, and regret bounds are claims about it.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.fields import LARGEST_COUNT, Fields, Stateful
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import STRANGER, Panel
from hedgerow.rules.base.tuning import Tuning

RECENT: Final = 0.99  # "Recent" sums are discounted by this each round.


@final
@mypyc_attr(acyclic=True)
class Ledger(Stateful):
    """Rules only read the ledger. By the time that a rule learns a round, the ledger has counted it."""

    def __init__(self) -> None:
        self.rounds: i64 = 0
        self.loss = 0.0
        self.average_loss = 0.0  # What the plain average of the awake experts would have lost.
        self.recent_loss = 0.0
        self.recent_average_loss = 0.0
        self.bound = math.nan  # The regret bound, or NaN where no theorem applies.
        self.is_textbook = True  # Every expert was always awake, and every outcome came before the next prediction.
        self.is_unbroken = True  # The settings are unchanged, no expert was dropped, and every round was learned.
        self.last_prediction = 0.0  # The number, the middle quantile, or the outcome's probability.
        self.last_outcome = 0.0
        # A number for each expert.
        self.prior = vec[float]()  # Not normalised.
        self.has_named_prior = vec[float]()  # 1 where the policy named the prior. Empty if it named none.
        self.policy_prior = vec[float]()  # Empty unless `prior` is a clone's head start.
        self.awake_rounds = vec[float]()
        self.inherited_rounds = vec[float]()  # The awake rounds of a predecessor or a clone's source. Often empty.
        self.expert_loss = vec[float]()
        self.regret = vec[float]()
        self.recent_regret = vec[float]()
        self.last_awake = vec[float]()  # `rounds` after the last round in which it was awake.

    def visit(self, fields: Fields) -> None:
        self.rounds = fields.count(self.rounds)
        self.loss = fields.number(self.loss)
        self.average_loss = fields.number(self.average_loss)
        self.recent_loss = fields.number(self.recent_loss)
        self.recent_average_loss = fields.number(self.recent_average_loss)
        self.bound = fields.optional(self.bound)
        self.is_textbook = fields.flag(self.is_textbook)
        self.is_unbroken = fields.flag(self.is_unbroken)
        self.last_prediction = fields.number(self.last_prediction)
        self.last_outcome = fields.number(self.last_outcome)
        self.prior = fields.column(self.prior)
        self.has_named_prior = fields.optional_column(self.has_named_prior)
        self.policy_prior = fields.optional_column(self.policy_prior)
        self.awake_rounds = fields.amount_column(self.awake_rounds)
        self.inherited_rounds = fields.optional_column(self.inherited_rounds)
        self.expert_loss = fields.column(self.expert_loss)
        self.regret = fields.column(self.regret)
        self.recent_regret = fields.column(self.recent_regret)
        self.last_awake = fields.amount_column(self.last_awake)

    def record(self, tuning: Tuning, panel: Panel, memo: Memo, outcome: float) -> None:
        """Count a round whose panel has been scored."""
        if memo.rounds_before != self.rounds or panel.count < self.experts():
            self.is_textbook = False
        self.rounds += 1
        self._record_experts(panel)
        ours = panel.prediction_loss
        average_loss = _average_loss(tuning, panel, outcome)
        self.loss += ours
        self.average_loss += average_loss
        self.recent_loss = RECENT * self.recent_loss + ours
        self.recent_average_loss = RECENT * self.recent_average_loss + average_loss
        if tuning.has_classes:
            self.last_prediction = memo.value[int(outcome)]
            self.last_outcome = 1.0
        else:
            self.last_prediction = memo.value[panel.width // 2]
            self.last_outcome = outcome

    def _record_experts(self, panel: Panel) -> None:
        awake_rounds = self.awake_rounds
        expert_loss = self.expert_loss
        regret = self.regret
        recent_regret = self.recent_regret
        last_awake = self.last_awake
        rounds = float(self.rounds)
        ours = panel.prediction_loss
        for i in range(panel.count):
            row = panel.rows[i]
            if row == STRANGER:
                continue
            theirs = panel.losses[i]
            awake_rounds[row] += 1
            expert_loss[row] += theirs
            regret[row] += ours - theirs
            recent_regret[row] = RECENT * recent_regret[row] + ours - theirs
            last_awake[row] = rounds

    def own_rounds(self) -> list[float]:
        """For each expert, the rounds over which its loss and the regret are summed."""
        inherited = self.inherited_rounds
        return [rounds - inherited[row] if len(inherited) else rounds for row, rounds in enumerate(self.awake_rounds)]

    def given_prior(self) -> vec[float]:
        """The prior as the policy gave it, without the head start of a clone."""
        return self.policy_prior if len(self.policy_prior) else self.prior

    def void_bound(self) -> None:
        """Give up the regret bound for good, since something happened that no theorem allows for."""
        self.is_textbook = False
        self.is_unbroken = False
        self.bound = math.nan

    def experts(self) -> i64:
        """How many experts have joined, awake or not."""
        return len(self.prior)

    def lag(self, memo: Memo) -> float:
        """How many outcomes have come since a round was predicted, its own included. A prompt outcome has lag 1."""
        return max(float(self.rounds - memo.rounds_before), 1.0)

    def log_experts(self) -> float:
        """The ln K of a learning rate. A lone expert gets all the weight at any rate, so it may count as two."""
        return math.log(max(float(self.experts()), 2.0))

    def total_prior(self) -> float:
        total = 0.0
        for prior in self.prior:
            total += prior
        return total

    def surprise(self) -> float:
        """The largest -ln(prior) of any expert, which is ln K where the prior is uniform."""
        least = math.inf
        for prior in self.prior:
            least = min(least, prior)
        return math.log(self.total_prior() / least)

    def is_possible(self) -> bool:
        """Whether scoring rounds can have led to these numbers."""
        given = self.given_prior()
        for row in range(self.experts()):
            if not 0 < min(self.prior[row], given[row]) <= self.prior[row] + given[row] < math.inf:
                return False
        return self.has_possible_scores()

    def has_possible_scores(self) -> bool:
        """Whether every sum is finite, and every count is small enough to be exact."""
        size = abs(self.loss) + abs(self.average_loss)
        size += abs(self.recent_loss) + abs(self.recent_average_loss)
        size += abs(self.last_prediction) + abs(self.last_outcome)
        for rounds in self.inherited_rounds:
            size += abs(rounds)
        for row in range(self.experts()):
            if max(self.awake_rounds[row], self.last_awake[row]) >= LARGEST_COUNT:
                return False
            size += abs(self.expert_loss[row]) + abs(self.regret[row]) + abs(self.recent_regret[row])
        return size < math.inf


def _average_loss(tuning: Tuning, panel: Panel, outcome: float) -> float:
    """The loss of the plain average of the awake experts."""
    loss = 0.0
    for component in range(panel.width):
        total = 0.0
        for i in range(panel.count):
            forecast = panel.forecast(i, component)
            if tuning.has_votes:  # Votes average to a majority.
                forecast = 1.0 if forecast > 0 else -1.0
            total += forecast
        average = tuning.clip(total / float(panel.count))  # Rounding could leave the range.
        loss += tuning.loss.term(average, component, outcome)
    return loss
