"""Reads learners and streams while the worker's thread changes them.

Whatever the worker mutates in place is first copied in a single call, which no other thread can interrupt.
"""

import math
from collections.abc import Sequence
from itertools import compress

from msgspec.structs import replace

from hedgerow.engine.plans import Plan
from hedgerow.engine.records import Learner
from hedgerow.engine.rounds import EXPECTED_FOR_ROUNDS
from hedgerow.engine.stream import Stream
from hedgerow.rules import ledger as at

_NOBODY: frozenset[str] = frozenset()


class Reading:
    """One learner's ledger. Unlike a report, it makes no object for each expert."""

    __slots__ = ("_learner", "_plan", "_rows", "_stride", "experts", "ledger", "rounds")

    def __init__(self, learner: Learner, plan: Plan) -> None:
        self._learner, self._plan = replace(learner), plan
        numbers = memoryview(bytes(self._learner.state)).cast("d")  # A copy, since the worker goes on learning.
        self.ledger: Sequence[float] = numbers
        self.rounds = int(numbers[at.ROUNDS])
        self._rows, self._stride = numbers[int(numbers[at.SCALARS]) :], int(numbers[at.COLUMNS])
        self.experts = self._learner.experts
        if len(self.experts) != numbers[at.EXPERTS]:  # An expert is joining at this instant.
            self.experts = ()

    def column(self, column: int) -> Sequence[float]:
        """A number for each row. The rows belong to `experts`, unless that is empty."""
        return self._rows[column :: self._stride]

    @property
    def regret(self) -> float:
        return max(self.column(at.REGRET), default=0.0)

    @property
    def recent_regret(self) -> float:
        """Among the experts who were awake lately, since a sleeper's recent sum stands still."""
        lately = map(float(self.rounds - EXPECTED_FOR_ROUNDS).__lt__, self.column(at.LAST_AWAKE))
        return max(compress(self.column(at.RECENT_REGRET), lately), default=0.0)

    @property
    def bound(self) -> float | None:
        return bound if math.isfinite(bound := self.ledger[at.BOUND]) else None

    @property
    def silent(self) -> frozenset[str]:
        """Those whom the learner or its policy knows, and who reported in none of the last three settled rounds."""
        reported, named = self._learner.expected, self._plan.expected
        if self.rounds < EXPECTED_FOR_ROUNDS or (reported.issuperset(self.experts) and reported >= named):
            return _NOBODY
        return named.union(self.experts) - reported - self._plan.excluded

    @property
    def intervals(self) -> list[tuple[str, float, float]]:
        """For each level, how many intervals held their outcome and how many were scored. Empty before the first."""
        levels = self._plan.policy.intervals
        if not levels or not (scored := self.ledger[at.INTERVALS_SCORED]):
            return []
        return [(str(level), self.ledger[at.INTERVALS_HELD + i], scored) for i, level in enumerate(levels)]


def waiting_since_ms(stream: Stream) -> float:
    """Since when the stream has had an outcome due and has scored none. It may lie ahead, and is infinite for never.

    A round that later outcomes have passed over is a gap in the readings, not a sign that they have stopped.
    """
    newest = stream.newest_settled
    due = [round_.deadline or round_.stamp for round_ in list(stream.rounds.values()) if round_.target > newest]
    if not due:
        return math.inf
    return max(min(due), 0, *[learner.scored_at or 0 for learner in list(stream.learners.values())])
