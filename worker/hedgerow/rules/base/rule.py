"""The interface that every rule implements."""

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.fields import Fields, Stateful
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.tuning import Tuning


@mypyc_attr(acyclic=True)
class Rule(Stateful):
    """One learner's own state under a rule. A subclass lists its fields in `visit`."""

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        """Write the panel's weights, its bias if there is one, and the memo. It changes nothing else."""
        raise NotImplementedError

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        """Learn from a scored panel. Returns a bound on the learner's regret so far, or NaN."""
        raise NotImplementedError

    def blank(self) -> "Rule":
        """The same rule, with no experts and nothing learned."""
        return type(self)(self.tuning)

    def blank_memo(self, width: i64) -> Memo:
        """An empty memo of the kind that `predict` fills, for forecasts of this many components."""
        return Memo(width)

    def is_random(self) -> bool:
        """Whether `predict` reads `Panel.draw`."""
        return False

    def uses_calendar(self) -> bool:
        """Whether it reads and changes `Panel.slot`."""
        return False

    def is_bayesian(self) -> bool:
        """Whether evidence outweighs any prior exponentially fast. The bounds of such rules rest on their weights."""
        return False

    def visit_portable(self, fields: Fields) -> None:
        """Visit the fields that a clone can take, since they have no unit. If there are any, they give the weights."""

    def combine(self, panel: Panel, prediction: vec[float]) -> None:
        """Count votes, and average anything else."""
        if self.tuning.has_votes:
            panel.vote(prediction)
        else:
            panel.average(prediction)

    def instant_regret(self, panel: Panel, i: i64, memo: Memo, outcome: float) -> float:
        """How much worse the prediction was than an expert, under the linearised loss if the policy asks for it."""
        if not self.tuning.gradient:
            return panel.regret(i)
        total = 0.0
        for component in range(panel.width):
            value = memo.value[component]
            slope = self.tuning.loss.slope(value, component, outcome)
            total += slope * (value - panel.forecast(i, component))
        return total
