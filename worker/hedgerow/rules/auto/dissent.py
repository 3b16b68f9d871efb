"""Each expert's record as a dissenter: whether outcomes sided with it when it was far from the median, and how far.

An expert that alone foresees rare events is followed, once it has been right:

>>> from hedgerow import Combiner
>>> combiner = Combiner()
>>> for day in range(100):
...     smog = 300 if day % 25 == 24 else 0
...     prediction = combiner.advise(day, {"a": 19, "b": 21, "chemistry": 20 + smog})
...     combiner.observe(day, 20 + smog + (-1) ** day)
>>> round(prediction.value, -1), prediction.set_aside
(320.0, ['a', 'b'])
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.auto.memos import SUSPECT, AutoMemo
from hedgerow.rules.base.arithmetic import clip, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.panel import Panel

MEMORY: Final = 4.0  # In dissents.
SPECIALIST_MEMORY: Final = 1.5  # Its chances are few, so one dissent that was right is enough.
TRUSTED: Final = 0.4  # It takes two dissents that were exactly right, or three that were roughly so.
# A record says nothing of a dissent that is this many times farther, or nearer, than those that made it.
FARTHER: Final = 4.0
NEARER: Final = 10.0
FADE: Final = 0.9
RARELY: Final = 0.1  # A specialist, such as a model for holidays, is awake in less than this share of the rounds.
SPECIAL: Final = 2.0  # It speaks when it knows something, so it dissents from this many yardsticks on.
HEEDED: Final = 1.0  # Once trusted, it is followed from this many on.


@final
@mypyc_attr(acyclic=True)
class Dissent:
    """The columns are empty until some dissenter has been right, which in most streams is never."""

    def __init__(self) -> None:
        self.trust = vec[float]()  # A recent mean of how right its dissents were, from -1 to 1.
        self.proven_distance = vec[float]()  # The farthest from the median that it has lately been right.
        self.missed_before = vec[float]()  # The rounds that it had missed, or not yet joined, at its first dissent.

    def visit(self, fields: Fields) -> None:
        self.trust = fields.optional_column(self.trust)
        if len(self.trust):
            self.proven_distance = fields.amount_column(self.proven_distance)
            self.missed_before = fields.amount_column(self.missed_before)

    def side_with(self, ledger: Ledger, panel: Panel, places: vec[float], memo: AutoMemo) -> float:
        """The forecast of the most trusted dissenter, or the median if none is trusted."""
        centre = memo.median
        if not len(self.trust):
            return centre
        most = TRUSTED
        for i in range(panel.count):
            row = panel.rows[i]
            if self.trust[row] >= most:
                distance = abs(places[i] - memo.median)
                is_first = self.trust[row] > most or distance < abs(centre - memo.median)
                is_heard = distance > (HEEDED if self._is_specialist(ledger, row) else SUSPECT) * memo.yardstick
                if is_first and is_heard and _is_alike(distance, self.proven_distance[row]):
                    most = self.trust[row]
                    centre = places[i]
        return centre

    def learn(
        self, ledger: Ledger, panel: Panel, places: vec[float], memo: AutoMemo, outcome: float, has_witness: bool
    ) -> None:
        """Judge each dissenter by a believed outcome. `has_witness` says that one of them foresaw it."""
        if not len(self.trust):
            if not has_witness:
                return
            self.trust = zeros(ledger.experts())
            self.proven_distance = zeros(ledger.experts())
            self.missed_before = zeros(ledger.experts())
        for i in range(panel.count):
            distance = abs(places[i] - memo.median)
            row = panel.rows[i]
            if _is_dissent(ledger, row, distance, memo):
                self.missed_before[row] = self.missed_before[row] or max(_missed(ledger, row), 0.0)
                gain = abs(outcome - memo.median) - abs(outcome - places[i])
                rightness = clip(gain / distance, -1.0, 1.0)
                if rightness > 0:
                    self.proven_distance[row] = max(FADE * self.proven_distance[row], distance)
                if rightness > 0 or _is_alike(distance, self.proven_distance[row]):
                    memory = SPECIALIST_MEMORY if _is_seldom_seen(ledger, row) else MEMORY
                    self.trust[row] += (rightness - self.trust[row]) / memory

    def _is_specialist(self, ledger: Ledger, row: i64) -> bool:
        """A newcomer has been seen as seldom as a specialist. Only a specialist goes back to sleep."""
        missed_since = _missed(ledger, row) - self.missed_before[row]
        return _is_seldom_seen(ledger, row) and missed_since > ledger.awake_rounds[row]


def witness(ledger: Ledger, panel: Panel, places: vec[float], memo: AutoMemo, outcome: float) -> float:
    """The forecast of the dissenter that best foresaw the outcome, or the median if none did."""
    best = memo.median
    if 2 * abs(outcome - best) <= SPECIAL * memo.yardstick:  # As is usual, and it saves the search.
        return best
    for i in range(panel.count):
        distance = abs(places[i] - memo.median)
        error = abs(places[i] - outcome)
        if _is_dissent(ledger, panel.rows[i], distance, memo) and error < min(distance / 2, abs(best - outcome)):
            best = places[i]
    return best


def _is_dissent(ledger: Ledger, row: i64, distance: float, memo: AutoMemo) -> bool:
    return distance > (SPECIAL if _is_seldom_seen(ledger, row) else SUSPECT) * memo.yardstick


def _missed(ledger: Ledger, row: i64) -> float:
    return float(ledger.rounds) - ledger.awake_rounds[row]


def _is_seldom_seen(ledger: Ledger, row: i64) -> bool:
    return ledger.awake_rounds[row] < RARELY * float(ledger.rounds)


def _is_alike(distance: float, proven: float) -> bool:
    return proven / NEARER <= distance <= proven * FARTHER
