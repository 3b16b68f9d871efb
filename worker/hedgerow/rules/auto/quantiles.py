"""`auto` for quantiles: screen the advice, average it level by level under one set of weights, and widen it if need be.

At first the experts count the same:

>>> from hedgerow import Combiner
>>> combiner = Combiner(loss="pinball", quantiles=[0.1, 0.9])
>>> combiner.advise(1, {"a": {"0.1": 2, "0.9": 8}, "b": {"0.1": 4, "0.9": 12}}).value
{'0.1': 3.0, '0.9': 10.0}
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.events.limits import LARGEST_NUMBER
from hedgerow.rules.auto.blend import Blend, average_vectors, learn_form, relative_loss
from hedgerow.rules.auto.caution import Caution
from hedgerow.rules.auto.guard import Guard
from hedgerow.rules.auto.memos import ABSURD, QuantileMemo
from hedgerow.rules.auto.screen import Screen, admit
from hedgerow.rules.auto.widening import Widening
from hedgerow.rules.base.arithmetic import cube, square
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning

NOISE: Final = 1.0
FORM_MEMORY: Final = 30.0
QUICK_MEMORY: Final = 2.0
FORM_PATIENCE: Final = 1.0


@final
@mypyc_attr(acyclic=True)
class AutoForQuantiles(Rule):
    def __init__(self, tuning: Tuning) -> None:
        super().__init__(tuning)
        self.screen = Screen()
        self.guard = Guard()
        self.blend = Blend()
        self.caution = Caution()
        self.form = vec[float]()
        self.quick_form = vec[float]()
        self.widening = Widening(tuning.levels)

    def visit(self, fields: Fields) -> None:
        self.screen.visit(fields)
        self.guard.visit(fields)
        self.visit_portable(fields)
        self.widening.visit(fields)

    def visit_portable(self, fields: Fields) -> None:
        self.blend.visit(fields)
        self.caution.visit(fields)
        self.form = fields.column(self.form)
        self.quick_form = fields.column(self.quick_form)

    def blank_memo(self, width: i64) -> Memo:
        return QuantileMemo(width)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        assert isinstance(memo, QuantileMemo)
        self.screen.survey(ledger, panel, memo, self.form)
        admit(panel, memo, ABSURD)
        if self.guard.takes_over(ledger, panel, memo):
            _note_blend(memo)
            return
        for i in range(panel.count):
            row = panel.rows[i]
            form = relative_loss(self.form[row]) + relative_loss(self.quick_form[row])
            # The sixth power: pinball losses differ less between experts than errors do, as each pays for its width.
            panel.scratch[i] = 1 / cube(square(form))
        self.blend.weigh(ledger, panel, NOISE)
        self.caution.temper(ledger, panel)
        average_vectors(panel, memo)
        _note_blend(memo)
        low = self.tuning.low if self.screen.outcomes.may_be_negative(panel) else max(self.tuning.low, 0.0)
        self.widening.predict(memo, low, min(self.tuning.high, LARGEST_NUMBER))

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        assert isinstance(memo, QuantileMemo)
        loss = self.tuning.loss
        admit(panel, memo, ABSURD)
        self.screen.judge(ledger, panel, memo, outcome)
        bound = self.guard.learn(loss, ledger, panel, memo, outcome)
        if panel.is_doubted:
            return bound
        if panel.is_new_unit:
            self.widening.forget_unit()
        self.caution.learn(ledger, memo)
        self.widening.learn(memo, outcome, ledger.lag(memo))
        learn_form(self.quick_form, ledger, panel, panel.losses, QUICK_MEMORY, FORM_PATIENCE)
        usual_loss = learn_form(self.form, ledger, panel, panel.losses, FORM_MEMORY, FORM_PATIENCE)
        if usual_loss > 0:
            self.blend.learn_vectors(loss, panel, memo, memo.blend, outcome, usual_loss, NOISE)
        return bound


def _note_blend(memo: QuantileMemo) -> None:
    for level in range(len(memo.value)):
        memo.blend[level] = memo.value[level]
