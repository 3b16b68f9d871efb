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
from mypy_extensions import mypyc_attr

from hedgerow.rules.auto.memos import ABSURD, SUSPECT, AutoMemo
from hedgerow.rules.base.arithmetic import clip, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.ledger import Ledger
from hedgerow.rules.base.panel import Panel

MEMORY: Final = 4.0  # In dissents.
TRUSTED: Final = 0.4  # It takes two dissents that were exactly right, or three that were roughly so.
# A record says nothing of a dissent that is this many times farther, or nearer, than those that made it.
FARTHER: Final = 4.0
NEARER: Final = 10.0
FADE: Final = 0.9


@final
@mypyc_attr(acyclic=True)
class Dissent:
    """Both columns are empty until some dissenter has been right, which in most streams is never."""

    def __init__(self) -> None:
        self.trust = vec[float]()  # A recent mean of how right its dissents were, from -1 to 1.
        self.proven_distance = vec[float]()  # The farthest from the median that it has lately been right.

    def visit(self, fields: Fields) -> None:
        self.trust = fields.optional_column(self.trust)
        if len(self.trust):
            self.proven_distance = fields.amount_column(self.proven_distance)

    def side_with(self, panel: Panel, places: vec[float], memo: AutoMemo) -> float:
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
                if is_first and _is_dissent(distance, memo) and _is_alike(distance, self.proven_distance[row]):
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
        for i in range(panel.count):
            distance = abs(places[i] - memo.median)
            if _is_dissent(distance, memo):
                row = panel.rows[i]
                gain = abs(outcome - memo.median) - abs(outcome - places[i])
                rightness = clip(gain / distance, -1.0, 1.0)
                if rightness > 0:
                    self.proven_distance[row] = max(FADE * self.proven_distance[row], distance)
                if rightness > 0 or _is_alike(distance, self.proven_distance[row]):
                    self.trust[row] += (rightness - self.trust[row]) / MEMORY

    def forget(self) -> None:
        """Drop every record, as when the unit has changed."""
        self.trust = vec[float]()
        self.proven_distance = vec[float]()


def witness(panel: Panel, places: vec[float], memo: AutoMemo, outcome: float) -> float:
    """The forecast of the dissenter that best foresaw the outcome, or the median if none did."""
    best = memo.median
    if not _is_dissent(2 * abs(outcome - best), memo):  # As is usual, and it saves the search.
        return best
    for i in range(panel.count):
        distance = abs(places[i] - memo.median)
        error = abs(places[i] - outcome)
        if _is_dissent(distance, memo) and error < min(distance / 2, abs(best - outcome)):
            best = places[i]
    return best


def _is_dissent(distance: float, memo: AutoMemo) -> bool:
    return distance > memo.absurd_distance * (SUSPECT / ABSURD)


def _is_alike(distance: float, proven: float) -> bool:
    return proven / NEARER <= distance <= proven * FARTHER
