"""`auto` for numbers: screen the advice, blend it, and add a bias.

An absurd forecast is set aside:

>>> from hedgerow import Combiner
>>> prediction = Combiner().advise(1, {"a": 50, "b": 52, "c": 51_000})
>>> prediction.value, prediction.set_aside
(51.0, ['c'])
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.bias import Bias
from hedgerow.rules.auto.blend import Blend, learn_form, relative_loss
from hedgerow.rules.auto.caution import Caution
from hedgerow.rules.auto.guard import Guard
from hedgerow.rules.auto.margin import Margin
from hedgerow.rules.auto.memos import ABSURD, FREE, SUSPECT, NumberMemo
from hedgerow.rules.auto.offsets import Offsets
from hedgerow.rules.auto.scale import Scale
from hedgerow.rules.auto.screen import Screen, admit
from hedgerow.rules.base.arithmetic import TINY, clip, square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.losses import AbsoluteLoss, Loss, PercentageLoss, SquareLoss
from hedgerow.rules.base.lull import Lulls, kind_of
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning

NOISE: Final = 5.0  # Evidence counts against this many rounds of the blend's squared error.
SCALE_MEMORY: Final = 50.0
YOUNG: Final = 30.0  # The rounds for which a scale is too rough to judge an error that it has not seen.
FORM_MEMORY: Final = 10.0
FORM_PATIENCE: Final = 5.0
LARGEST_PERCENTAGE_PULL: Final = 10.0
CORNER: Final = 0.2  # A loss with a corner is rounded off within this many usual errors of it.
STRIDE: Final = 1.25  # Newton's step under such a loss, for normal errors.


@final
@mypyc_attr(acyclic=True)
class AutoForNumbers(Rule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.screen = Screen()
        self.guard = Guard()
        self.blend = Blend()
        self.caution = Caution()
        self.form = vec[float]()
        self.offsets = Offsets()
        self.bias = Bias()
        self.scale = Scale()  # Of the blend's errors.
        self.lulls = Lulls()
        self.margin = None if tuning.for_margin is None else Margin(tuning.levels[0], tuning.for_margin)

    def visit(self, fields: Fields) -> None:
        self.screen.visit(fields)
        self.guard.visit(fields)
        self.blend.visit(fields)
        self.caution.visit(fields)
        self.form = fields.column(self.form)
        self.offsets.visit(fields)
        self.bias.visit(fields)
        self.scale.visit(fields)
        self.lulls.visit(fields)
        if self.margin is not None:
            self.margin.visit(fields)

    def visit_portable(self, fields: Fields) -> None:
        self.blend.visit(fields)
        self.caution.visit(fields)
        self.form = fields.column(self.form)
        self.bias.visit_filter(fields)

    def blank_memo(self, width: i64) -> Memo:
        return NumberMemo(width, None if self.margin is None else self.margin.blank_memo())

    def uses_calendar(self) -> bool:
        return True

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        assert isinstance(memo, NumberMemo)
        outcomes = self.screen.outcomes
        self.screen.survey(ledger, panel, memo, self.form)
        admit(panel, memo, SUSPECT)
        if self.guard.takes_over(ledger, panel, memo):
            memo.blend = memo.value[0]
            return
        usual_error = self.scale.size()
        is_lull = self.lulls.is_lull(kind_of(panel, memo.centre, usual_error), usual_error)
        is_like_the_past = not (is_lull or outcomes.is_foreign(memo.centre))
        self.offsets.correct(panel, is_like_the_past)
        advice = self._blend(ledger, panel, memo)
        prediction = memo.blend
        if is_like_the_past:
            self.bias.predict(panel, memo, outcomes.last - outcomes.shift, usual_error)
            prediction += memo.bias + outcomes.lasting_shift(panel.steps_ahead)
        if self.margin is not None and memo.margin is not None:
            prediction = self.margin.predict(panel, memo.margin, advice, outcomes.confine(panel, prediction))
        panel.bias = prediction - advice
        memo.value[0] = self.tuning.clip(outcomes.confine(panel, prediction))

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        assert isinstance(memo, NumberMemo)
        outcomes = self.screen.outcomes
        admit(panel, memo, SUSPECT)
        shift = outcomes.shift
        was_constant = outcomes.lowest == outcomes.highest
        is_repeat = outcome == outcomes.last
        was_foreseen_in_vain = self.screen.judge(ledger, panel, memo, outcome)
        bound = self.guard.learn(self.tuning.loss, ledger, panel, memo, outcome)
        if self.margin is not None and memo.margin is not None and memo.mode == FREE:
            self.margin.learn(panel, memo.margin, memo.value[0], outcome, ledger.lag(memo))
        if was_constant and outcomes.is_lumpy():
            # The first rare event. Until now the lowest forecast always won, and every error was foreseeable.
            self.blend.start_over()
            self.offsets.start_over()
            self.bias = Bias()
        if panel.is_new_unit:
            self.scale = Scale()
            self.lulls.forget_unit()
            self.bias.forget_errors()
        elif panel.is_doubted and is_repeat:  # The reading before was false too, and was believed.
            self.bias.forget_errors()
        elif not (panel.is_doubted or was_foreseen_in_vain):
            # While the outcomes are away from the experts, the shift explains that, and nothing else need learn it.
            believed = outcomes.last - shift if outcomes.rounds_away > 1 else outcomes.last
            error = believed - memo.blend
            self._learn_error(ledger, panel, memo, error if outcomes.is_lumpy() else self.scale.capped(error))
        return bound

    def _blend(self, ledger: Ledger, panel: Panel, memo: NumberMemo) -> float:
        """Weigh the experts, and note the blend of their corrected forecasts. Returns that of the raw ones."""
        by_form = panel.scratch
        for i in range(panel.count):
            by_form[i] = 1 / square(relative_loss(self.form[panel.rows[i]]))
        self.blend.weigh(ledger, panel, NOISE)
        self.caution.temper(ledger, panel)
        panel.average(memo.value)
        offset = 0.0
        contrast = 0.0
        for i in range(panel.count):
            if panel.is_used(i):
                offset += panel.weights[i] * (panel.corrected[i] - panel.forecasts[i])
                contrast += panel.scratch[i] * (panel.corrected[i] - memo.centre)
        memo.blend = memo.value[0] + offset
        memo.contrast = contrast
        return memo.value[0]

    def _learn_error(self, ledger: Ledger, panel: Panel, memo: NumberMemo, error: float) -> None:
        """Learn that the blend missed by this much."""
        # An error is measured by the scale from before it. Otherwise a large one would count for less than its size.
        usual_error = self.scale.size()
        kind = kind_of(panel, memo.centre, usual_error)
        is_lull = self.lulls.is_lull(kind, usual_error)
        self.lulls.learn(kind, error)
        if is_lull:
            return
        is_young = self.scale.count < YOUNG or not self.scale.is_settled()
        self.scale.learn(error, SCALE_MEMORY)
        if is_young:
            usual_error = self.scale.size()
        usual_error = max(usual_error, abs(error) / ABSURD)  # The first rare event is beyond any scale.

        outcome = memo.blend + error
        self.caution.learn(ledger, memo)
        self.offsets.correct(panel, True)
        # Between a lumpy quantity's events, a forecast that is too low looks best. So form says nothing of the mean.
        has_form = not (self.screen.outcomes.is_lumpy() and isinstance(self.tuning.loss, SquareLoss))
        for i in range(panel.count):
            panel.scratch[i] = abs(panel.corrected[i] - outcome) if has_form else 1.0
        learn_form(self.form, ledger, panel, panel.scratch, FORM_MEMORY, FORM_PATIENCE)
        if usual_error > 1e-150:  # Otherwise the blend is exact, or too nearly so to square its error.
            self._descend(ledger, panel, memo, outcome, usual_error)
        self.bias.remember(error, self.scale.count)
        panel.slot.remember(error, outcome)

    def _descend(self, ledger: Ledger, panel: Panel, memo: NumberMemo, outcome: float, usual_error: float) -> None:
        """Move the weights and the corrections down the gradient of the loss."""
        pull = _pull(self.tuning.loss, memo.blend + memo.bias, outcome, usual_error)
        slope = pull / usual_error
        regrets = panel.scratch
        for i in range(panel.count):
            regrets[i] = slope * (memo.blend - panel.corrected[i])
        self.blend.learn_records(panel, regrets)
        self.blend.learn_lean(-slope * memo.contrast, NOISE)
        # Least squares minimises any loss if its target lies down that loss's gradient.
        weight = 1 / ledger.lag(memo)
        self.bias.learn(memo, memo.bias - usual_error * pull, usual_error, weight)
        self.offsets.learn(panel, outcome, usual_error, weight)


def _pull(loss: Loss, prediction: float, outcome: float, usual_error: float) -> float:
    """How many usual errors too high the loss says that the prediction was. Pinball loss is left to the margin."""
    error = clip((prediction - outcome) / usual_error, -2 * ABSURD, 2 * ABSURD)
    if isinstance(loss, AbsoluteLoss):
        return STRIDE * clip(error / CORNER, -1.0, 1.0)
    if isinstance(loss, PercentageLoss):
        # What is believed of an outcome can be 0, though the outcome cannot.
        emphasis = min(max(abs(prediction), usual_error) / max(abs(outcome), TINY), LARGEST_PERCENTAGE_PULL)
        return STRIDE * clip(error / CORNER, -1.0, 1.0) * emphasis
    return error
