"""A learner is all that one stream has learned at one horizon.

It holds a ledger of scores, the rule's own state, a calendar, and intervals and thresholds if the policy asks for
them. `predict` and `learn` pass a round through each of those in turn. The other methods change who the experts are,
or report.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import every_row, zeros
from hedgerow.rules.base.calendar import FOR_INTERVALS, Calendar
from hedgerow.rules.base.fields import Fields, Loader, Reshaper, Saver, Stateful, Succession
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.scorecard import Scorecard
from hedgerow.rules.uncertainty.intervals import Intervals
from hedgerow.rules.uncertainty.thresholds import Thresholds

if TYPE_CHECKING:
    from hedgerow.rules.method import Method

LEAST_HEAD_START: Final = 1e-3  # Times the usual prior. An expert that the source had written off can still come back.
HEAD_START_ROUNDS: Final = 200.0  # In this many, a head start's logarithm falls to 1/e.


@final
@mypyc_attr(acyclic=True)
class Learner(Stateful):
    """A learner knows an expert by its row, which is the order of joining. The caller keeps the names."""

    def __init__(self, method: "Method") -> None:
        self.method = method
        self.ledger = Ledger()
        self.rule = method.rule.blank()
        self.intervals = Intervals(method.tuning, FOR_INTERVALS) if len(method.tuning.coverages) else None
        self.thresholds = None if method.threshold_tuning is None else Thresholds(method.threshold_tuning)
        self.scorecard: Scorecard | None = None
        self.calendar = Calendar()

    def visit(self, fields: Fields) -> None:
        """Visit all but the calendar's pages, which are stored apart."""
        self.ledger.visit(fields)
        self.rule.visit(fields)
        if self.intervals is not None:
            self.intervals.visit(fields)
        if self.thresholds is not None:
            self.thresholds.visit(fields)
        if fields.flag(self.scorecard is not None):
            self.scorecard = self.scorecard or Scorecard(self.method.tuning)
            self.scorecard.visit(fields)
        self.calendar.visit(fields)

    def predict(self, panel: Panel) -> Memo:
        """Combine the panel's forecasts, of which there is at least one. The learner does not change.

        The weights and the bias are written to the panel. Keep the memo for `learn`.
        """
        tuning = self.method.tuning
        panel.clip(tuning.low, tuning.high)
        panel.bias = 0.0
        panel.slot = self.calendar.slot_at(panel.target)
        panel.has_cycle = panel.slot is not self.calendar.single
        panel.steps_ahead = self.calendar.steps_to(panel.target)
        memo = self.rule.blank_memo(panel.width)
        memo.rounds_before = self.ledger.rounds
        self.rule.predict(self.ledger, panel, memo)
        if panel.is_exact:
            memo.value[0] = panel.forecasts[0]
            panel.weights[0] = 1.0
            panel.bias = 0.0
        if tuning.has_quantiles:
            _uncross(memo.value)
        if self.intervals is not None:
            memo.intervals = self.intervals.predict(panel, memo.value[0])
        if self.thresholds is not None:
            memo.thresholds = self.thresholds.predict(panel, memo, tuning.coverages)
        return memo

    def score(self, panel: Panel, published: Memo, learned: Memo | None, outcome: float) -> None:
        """Score the prediction that readers saw, where a correction may have made it differ from the one to learn from.

        Call this before `learn`. `learned` is the memo that `learn` will get, if it is called at all.
        """
        if self.scorecard is None:
            if learned is not None and published.reads_like(learned):
                return
            self.scorecard = Scorecard(self.method.tuning)
            self.scorecard.ledger.copy_from(self.ledger, self.ledger.experts())
        self.scorecard.record(panel, published, learned, outcome)
        self._pass_bound_on()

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
            self.void_bound()
            return False
        panel.is_doubted = False
        panel.is_new_unit = False
        if self.method.uses_calendar:
            panel.slot = self.calendar.open_slot_at(panel.target)
            panel.has_cycle = panel.slot is not self.calendar.single
        bound = self.rule.learn(ledger, panel, memo, outcome)
        if ledger.is_unbroken:
            ledger.bound = bound
            self._pass_bound_on()
        if self.intervals is not None and memo.intervals is not None:
            self.intervals.learn(panel, memo.intervals, memo.value[0], outcome, ledger.lag(memo) - 1)
        if self.thresholds is not None and memo.thresholds is not None:
            self.thresholds.learn(panel, memo.thresholds, memo.value[0], outcome, ledger.lag(memo))
        if panel.is_new_unit:
            self.calendar.forget_slots()
        if not panel.is_doubted:
            self.calendar.advance(panel.target)
        if len(ledger.policy_prior) and not self.rule.is_bayesian():
            self._fade_head_start()
        return panel.is_doubted

    def welcome(self, names: Sequence[str], veterans: Sequence[str] = ()) -> None:
        """Append experts, each level with the combination and with the mean prior unless the policy names one.

        One who succeeds any of the `veterans`, the learner's experts so far, takes that one's standing instead.
        """
        known = self.ledger.experts()
        usual = math.fsum(self.ledger.given_prior()) / float(known) if known else self.method.usual_prior
        self._reshape(Reshaper(known, every_row(known), len(names)))
        self._give_priors(known, names, usual)
        if self.ledger.rounds:
            self.ledger.is_textbook = False
        settings = self.method.settings
        if settings.successors:
            for place, name in enumerate(names):
                rows = [veterans.index(elder) for elder in settings.predecessors(name) if elder in veterans]
                if rows:
                    self._succeed(rows[0], known + place, name)

    def take_after(self, source: "Learner", names: Sequence[str]) -> None:
        """Start as a clone of a learner with these experts.

        It takes the rule's own state where that has no unit. Otherwise the weights, which have none, become its prior.
        """
        self.welcome(names)
        ledger = self.ledger
        portable = Saver()
        source.rule.visit_portable(portable)
        state = portable.output.getvalue()
        if (
            state
            and self.method.shares_state(source.method.settings)
            and list(ledger.prior) == list(source.ledger.prior)
        ):
            self.rule.visit_portable(Loader(state, len(names)))
            ledger.awake_rounds = vec[float](list(source.ledger.awake_rounds))
            ledger.inherited_rounds = vec[float](list(source.ledger.awake_rounds))
            return
        usual = math.fsum(ledger.prior) / len(names)
        ledger.policy_prior = ledger.prior
        ledger.prior = vec[float]([usual * max(weight * len(names), LEAST_HEAD_START) for weight in source.weights()])

    def retain(self, rows: list[int]) -> None:
        """Keep the experts in these rows, and drop the others. That voids the regret bound."""
        self._reshape(Reshaper(self.ledger.experts(), vec[i64](rows), 0))
        self.void_bound()

    def follow_prior(self, names: Sequence[str]) -> bool:
        """Take up the policy's prior if it has changed for these, the learner's experts. Returns whether it had."""
        if all(self._prior_stands(row, name) for row, name in enumerate(names)):
            return False
        self.ledger.has_named_prior = vec[float]()
        self.ledger.policy_prior = vec[float]()
        self._give_priors(0, names, self.method.usual_prior)
        self.void_bound()
        return True

    def void_bound(self) -> None:
        """Give up the regret bound for good, since something happened that no theorem allows for."""
        self.ledger.void_bound()
        self._pass_bound_on()

    def published_ledger(self) -> Ledger:
        """The ledger that reports show, which scores the predictions that readers saw."""
        return self.ledger if self.scorecard is None else self.scorecard.ledger

    def copy(self) -> "Learner":
        """An equal learner that shares no state with this one."""
        twin = Learner(self.method)
        twin.copy_from(self, self.ledger.experts())
        twin.calendar.load_pages(self.calendar.save_pages(), self.ledger.experts())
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
        if self.intervals is None:
            return []
        held = list(self.intervals.held)
        return held if self.scorecard is None else _plus(held, list(self.scorecard.held))

    def intervals_scored(self) -> float:
        """How many rounds `coverage` counts in."""
        return 0.0 if self.intervals is None else self.intervals.scored

    def brier_losses(self) -> list[tuple[float, float]]:
        """For each threshold from the lowest up, the summed Brier score and the rounds in that sum."""
        if self.thresholds is None:
            return []
        losses = list(self.thresholds.losses)
        if self.scorecard is not None:
            losses = _plus(losses, list(self.scorecard.brier_losses))
        return list(zip(losses, self.thresholds.scored, strict=True))

    def _reshape(self, reshaper: Reshaper) -> None:
        self.visit(reshaper)
        self.calendar.visit_pages(reshaper)

    def _succeed(self, predecessor: i64, successor: i64, name: str) -> None:
        """Give the successor its predecessor's standing with the rule, and its prior unless the policy names one."""
        ledger = self.ledger
        succession = Succession(ledger.experts(), predecessor, successor)
        self.rule.visit(succession)
        self.calendar.visit(succession)
        self.calendar.visit_pages(succession)
        if name not in self.method.priors:
            succession.column(ledger.prior)
            succession.optional_column(ledger.policy_prior)
        if not len(ledger.inherited_rounds):
            ledger.inherited_rounds = zeros(ledger.experts())
        ledger.awake_rounds[successor] = ledger.awake_rounds[predecessor]
        ledger.inherited_rounds[successor] = ledger.awake_rounds[predecessor]
        if self.rule.is_bayesian():
            self.void_bound()

    def _pass_bound_on(self) -> None:
        """Keep the scorecard's bound in step with the learner's own."""
        if self.scorecard is not None:
            self.scorecard.ledger.bound = self.ledger.bound + self.scorecard.excess

    def _fade_head_start(self) -> None:
        """Move a clone's prior towards the policy's. Its source would otherwise have a say in the weights for ever."""
        ledger = self.ledger
        largest = 0.0
        for row in range(ledger.experts()):
            lead = math.log(ledger.prior[row] / ledger.policy_prior[row]) * (1 - 1 / HEAD_START_ROUNDS)
            ledger.prior[row] = ledger.policy_prior[row] * math.exp(lead)
            largest = max(largest, abs(lead))
        if largest < 0.01:
            ledger.prior = ledger.policy_prior
            ledger.policy_prior = vec[float]()

    def _give_priors(self, row: i64, names: Sequence[str], usual: float) -> None:
        """Set the priors of these experts, the first of whom is at `row`."""
        ledger = self.ledger
        for name in names:
            named = self.method.priors.get(name)
            ledger.prior[row] = usual if named is None else named
            ledger.given_prior()[row] = ledger.prior[row]
            if named is not None:
                if not len(ledger.has_named_prior):
                    ledger.has_named_prior = zeros(ledger.experts())
                ledger.has_named_prior[row] = 1.0
            row += 1

    def _prior_stands(self, row: i64, name: str) -> bool:
        """Whether the expert's prior is what the policy now asks for."""
        priors = self.method.priors
        if not priors:
            return self.ledger.given_prior()[row] == 1
        if name in priors:
            return self.ledger.given_prior()[row] == priors[name]
        was_named = self.ledger.has_named_prior
        return not (len(was_named) and was_named[row])


def _plus(sums: list[float], shifts: list[float]) -> list[float]:
    return [total + shift for total, shift in zip(sums, shifts, strict=True)]


def _uncross(quantiles: vec[float]) -> None:
    """Sort the quantiles, which never raises the pinball loss. They are mostly in order, which suits insertion."""
    for end in range(1, len(quantiles)):
        i = end
        while i > 0 and quantiles[i - 1] > quantiles[i]:
            quantiles[i - 1], quantiles[i] = quantiles[i], quantiles[i - 1]
            i -= 1
