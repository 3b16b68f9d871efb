"""Follow the leader: equal weights on the experts with the least loss so far. It has no guarantee.

Kalai and Vempala (2005), "Efficient algorithms for online decision problems", name it and show how it fails.

After one round, the nearer expert has all the weight:

>>> from hedgerow import Combiner
>>> combiner = Combiner("follow_the_leader")
>>> combiner.advise(1, {"low": 0, "high": 10}).value
5.0
>>> combiner.observe(1, 8)
>>> round(combiner.advise(2, {"low": 0, "high": 10}).value, 2)
10.0
"""

import math
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.classic.exponential import ExponentialRule
from hedgerow.rules.settings import Settings


@final
@mypyc_attr(acyclic=True)
class FollowTheLeader(ExponentialRule):
    def predict(self, ledger: Ledger, panel: Panel, memo: Memo) -> None:
        self.weigh(ledger, panel, 0.0)
        self.combine(panel, memo.value)

    def learn(self, ledger: Ledger, panel: Panel, memo: Memo, outcome: float) -> float:
        self.update(panel, memo, outcome)
        return math.nan


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient")
    return FollowTheLeader(Tuning(settings))
