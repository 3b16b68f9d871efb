"""`auto` for numbers: screen the advice, blend it, and add a bias.

An absurd forecast is set aside:

>>> from hedgerow import Combiner
>>> prediction = Combiner().advise(1, {"a": 50, "b": 52, "c": 51_000})
>>> prediction.value, prediction.set_aside
(51.0, ['c'])
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.bias import Bias
from hedgerow.rules.auto.blend import Blend, contrast, learn_form, relative_loss
from hedgerow.rules.auto.caution import Caution
from hedgerow.rules.auto.guard import Guard
from hedgerow.rules.auto.memos import SUSPECT, NumberMemo
from hedgerow.rules.auto.screen import (
    ALSO_FALSE,
    NEW_LEVEL,
    NEW_UNIT,
    OLD_LEVEL,
    ORDINARY,
    SETTLED,
    UNHEEDED,
    Screen,
    admit,
)
from hedgerow.rules.base.arithmetic import TINY, clip, square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.losses import Loss, PercentageLoss, PinballLoss, SquareLoss
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.uncertainty.unanimity import Unanimity, is_unanimous

NOISE: Final = 5.0  # Evidence counts against this many rounds of the blend's squared error.
FORM_MEMORY: Final = 10.0
FORM_PATIENCE: Final = 5.0
LARGEST_RESIDUAL: Final = 5.0  # In RMS errors.
NEGLIGIBLE: Final = 0.1  # Likewise.
LARGEST_PULL: Final = 2.0
LARGEST_PERCENTAGE_PULL: Final = 10.0
CORNER: Final = 0.2  # A loss with a corner is rounded off within this many RMS errors of it.
STRIDE: Final = 1.25  # Newton's step under such a loss, for normal errors.


@final
@mypyc_attr(acyclic=True)
class AutoForNumbers(Rule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.screen = Screen()
        self.guard = Guard()
        self.blend = Blend()
        self.bias = Bias()
        self.caution = Caution()
        self.unanimity = Unanimity()
        self.form = vec[float]()

    def visit(self, fields: Fields) -> None:
        self.screen.visit(fields)
        self.guard.visit(fields)
        self.blend.visit(fields)
        self.bias.visit(fields)
        self.caution.visit(fields)
        self.unanimity.visit(fields)
        self.form = fields.column(self.form)

    def visit_portable(self, fields: Fields) -> None:
        self.blend.visit(fields)
        self.bias.visit_filter(fields)
        self.caution.visit(fields)
        self.unanimity.visit(fields)
        self.form = fields.column(self.form)

    def blank_memo(self, width: i64) -> Memo:
        return NumberMemo(width)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        assert isinstance(memo, NumberMemo)
        self.screen.survey(panel, memo)
        admit(panel, memo, SUSPECT)
        if self.guard.takes_over(ledger, panel, memo):
            memo.blend = memo.value[0]
        else:
            self._predict_blend(ledger, panel, memo)
            if self._knows_bias(panel, memo):
                panel.bias = self.bias.predict(memo, self.screen.last_believed)
        memo.value[0] = self.tuning.clip(self.screen.confine(panel, memo.blend + panel.bias))

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        assert isinstance(memo, NumberMemo)
        screen = self.screen
        admit(panel, memo, SUSPECT)
        usual_error = math.sqrt(max(screen.mse_of_median, self.bias.mse_of_blend))
        verdict = screen.judge(ledger, panel, memo, outcome)
        bound = self.guard.learn(self.tuning.loss, ledger, panel, memo, outcome)
        if verdict == NEW_LEVEL:
            self.bias.start_over()
        elif verdict == NEW_UNIT:
            self.bias.forget_errors(0.0)
        elif verdict in (OLD_LEVEL, ALSO_FALSE):
            self.bias.forget_errors(screen.mse_of_median)
        elif verdict == ORDINARY and screen.believed_outcomes > SETTLED and usual_error > 0:
            limit = LARGEST_RESIDUAL * usual_error
            screen.last_believed = clip(screen.last_believed, memo.blend - limit, memo.blend + limit)
        if panel.is_doubted or verdict == UNHEEDED:
            return bound
        if is_unanimous(panel):
            is_right = abs(screen.last_believed - memo.blend) <= NEGLIGIBLE * math.sqrt(self.bias.mse_of_blend)
            self.unanimity.learn(is_right)
            if is_right and self.unanimity.right > 0.5:
                return bound  # Such a round says nothing of the weights, or of the other rounds' bias.
        self.caution.learn(ledger, memo)
        self._learn_believed(ledger, panel, memo, screen.last_believed)
        return bound

    def _predict_blend(self, ledger: Ledger, panel: Panel, memo: NumberMemo) -> None:
        by_form = panel.scratch
        for i in range(panel.count):
            by_form[i] = 1 / square(relative_loss(self.form[panel.rows[i]]))
        self.blend.weigh(ledger, panel, NOISE)
        self.caution.temper(ledger, panel)
        panel.average(memo.value)
        memo.blend = memo.value[0]
        memo.contrast = contrast(panel, 0, memo.centre)

    def _knows_bias(self, panel: Panel, memo: NumberMemo) -> bool:
        """Whether past errors bear on this round."""
        if not self.screen.believed_outcomes or self.screen.is_foreign(memo.centre):
            return False
        return not (self.unanimity.right > 0.5 and is_unanimous(panel))

    def _learn_believed(self, ledger: Ledger, panel: Panel, memo: NumberMemo, outcome: float) -> None:
        loss = self.tuning.loss
        errors = panel.scratch
        for i in range(panel.count):
            error = panel.forecasts[i] - outcome
            errors[i] = abs(error) * _side(loss, error)
        learn_form(self.form, ledger, panel, errors, FORM_MEMORY, FORM_PATIENCE)
        scale = self.bias.observe(outcome - memo.blend, self.screen.believed_outcomes)
        if scale < 1e-150:  # The blend is exact, or too nearly so to square its error.
            return
        prediction = memo.value[0]
        pull = _pull(loss, prediction, outcome, scale)
        regrets = panel.scratch
        slope = pull / scale
        for i in range(panel.count):
            regrets[i] = slope * (memo.blend - panel.forecasts[i])
        self.blend.learn_records(panel, regrets)
        self.blend.learn_lean(-slope * memo.contrast, NOISE)
        # Least squares minimises any loss if its target lies down that loss's gradient.
        target = prediction - scale * pull * (1.0 if isinstance(loss, SquareLoss) else STRIDE)
        # Rounds that were open together tend to share one surprise, so together they count as one.
        self.bias.learn(memo, target - memo.blend, prediction - memo.blend, 1 / ledger.lag(memo))


def _pull(loss: Loss, prediction: float, outcome: float, scale: float) -> float:
    """The gradient of the policy's loss at the prediction, capped, and scaled to be about 1 in any unit."""
    error = (prediction - outcome) / scale
    if isinstance(loss, SquareLoss):
        return clip(error, -LARGEST_PULL, LARGEST_PULL)
    pull = _side(loss, error) * clip(error / CORNER, -1.0, 1.0)
    if isinstance(loss, PercentageLoss):
        # What is believed of an outcome can be 0, though the outcome cannot.
        pull *= min(max(abs(prediction), scale) / max(abs(outcome), TINY), LARGEST_PERCENTAGE_PULL)
    return pull


def _side(loss: Loss, error: float) -> float:
    """Pinball loss weighs errors by their sign."""
    if not isinstance(loss, PinballLoss):
        return 1.0
    tau = max(loss.levels[0], 1e-100)  # Any nearer to 0, and the squares of these weights would overflow.
    return (1 - tau if error > 0 else tau) / math.sqrt(tau * (1 - tau))
