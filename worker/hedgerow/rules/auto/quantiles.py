"""`auto` for quantiles: screen the advice, and average it level by level under one set of weights.

At first the experts count the same:

>>> from hedgerow import Combiner
>>> combiner = Combiner(loss="pinball", quantiles=[0.1, 0.9])
>>> combiner.advise(1, {"a": {"0.1": 2, "0.9": 8}, "b": {"0.1": 4, "0.9": 12}}).value
{'0.1': 3.0, '0.9': 10.0}
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.blend import Blend, average_vectors, learn_form, relative_loss
from hedgerow.rules.auto.caution import Caution
from hedgerow.rules.auto.guard import Guard
from hedgerow.rules.auto.memos import ABSURD, VectorMemo
from hedgerow.rules.auto.screen import Screen, admit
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

    def visit(self, fields: Fields) -> None:
        self.screen.visit(fields)
        self.guard.visit(fields)
        self.visit_portable(fields)

    def visit_portable(self, fields: Fields) -> None:
        self.blend.visit(fields)
        self.caution.visit(fields)
        self.form = fields.column(self.form)
        self.quick_form = fields.column(self.quick_form)

    def blank_memo(self, width: i64) -> Memo:
        return VectorMemo(width)

    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        assert isinstance(memo, VectorMemo)
        self.screen.survey(panel, memo)
        admit(panel, memo, ABSURD)
        if self.guard.takes_over(ledger, panel, memo):
            return
        for i in range(panel.count):
            row = panel.rows[i]
            form = relative_loss(self.form[row]) + relative_loss(self.quick_form[row])
            # The sixth power: pinball losses differ less between experts than errors do, as each pays for its width.
            panel.scratch[i] = 1 / cube(square(form))
        self.blend.weigh(ledger, panel, NOISE)
        self.caution.temper(ledger, panel)
        average_vectors(panel, memo)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        assert isinstance(memo, VectorMemo)
        loss = self.tuning.loss
        admit(panel, memo, ABSURD)
        self.screen.judge(ledger, panel, memo, outcome)
        bound = self.guard.learn(loss, ledger, panel, memo, outcome)
        if panel.is_doubted:
            return bound
        self.caution.learn(ledger, memo)
        learn_form(self.quick_form, ledger, panel, panel.losses, QUICK_MEMORY, FORM_PATIENCE)
        usual_loss = learn_form(self.form, ledger, panel, panel.losses, FORM_MEMORY, FORM_PATIENCE)
        if usual_loss > 0:
            self.blend.learn_vectors(loss, panel, memo, outcome, usual_loss, NOISE)
        return bound
