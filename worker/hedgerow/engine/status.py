"""How a stream is doing, for monitoring. It copies next to nothing, so read it before the next event."""

import math
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.engine.plans import Plan
from hedgerow.engine.state import EXPECTED_FOR_ROUNDS, Horizon, Stream


@final
@mypyc_attr(acyclic=True)
class LearnerStatus:
    def __init__(self, horizon: Horizon, plan: Plan) -> None:
        self.horizon = horizon.name
        self.experts = horizon.experts.names
        self.ledger = horizon.learner.published_ledger()
        self._horizon = horizon
        self._plan = plan

    def weights(self) -> list[float]:
        return self._horizon.learner.weights()

    def regret(self) -> float:
        """Against the expert for whom it is largest."""
        largest = -math.inf
        for regret in self.ledger.regret:
            largest = max(largest, regret)
        return largest if self.experts else 0.0

    def recent_regret(self) -> float:
        """Among the experts who were awake lately, since a sleeper's recent sum stands still."""
        ledger = self.ledger
        largest = -math.inf
        for row in range(len(ledger.last_awake)):
            if ledger.last_awake[row] > float(ledger.rounds - EXPECTED_FOR_ROUNDS):
                largest = max(largest, ledger.recent_regret[row])
        return largest if largest > -math.inf else 0.0

    def silent(self) -> list[str]:
        """Those whom the learner or its policy knows, and who reported in none of the last three settled rounds."""
        if self.ledger.rounds < EXPECTED_FOR_ROUNDS:
            return []
        known = self._horizon.experts
        heard = self._horizon.expected
        silent = [name for row, name in enumerate(known.names) if known.place_in(heard, row) < 0]
        silent += [name for name in self._plan.expected.names if heard.find(name) < 0 and known.find(name) < 0]
        policy = self._plan.policy
        retired = {name for heir in heard.names for name in policy.predecessors(heir)} if policy.successors else ()
        return [name for name in silent if name not in self._plan.excluded and name not in retired]

    def intervals(self) -> list[tuple[str, float, float]]:
        """For each level, how many intervals held their outcome and how many were scored. Empty before the first."""
        learner = self._horizon.learner
        scored = learner.intervals_scored()
        if not scored:
            return []
        return [(level, held, scored) for level, held in zip(self._plan.coverages, learner.coverage(), strict=True)]

    def thresholds(self) -> list[tuple[str, float, float]]:
        """For each that has been scored, the summed Brier score and the rounds in that sum."""
        if not self._plan.thresholds:
            return []
        sums = zip(self._plan.thresholds, self._horizon.learner.brier_losses(), strict=True)
        return [(threshold, loss, scored) for threshold, (loss, scored) in sums if scored]


@final
@mypyc_attr(acyclic=True)
class StreamStatus:
    def __init__(self, stream: Stream) -> None:
        self.policy: str = stream.plan.policy.streams
        self.open_rounds = stream.open_rounds
        self.learners = [LearnerStatus(horizon, stream.plan) for horizon in stream.horizons.values()]
        self.waiting_since_ms = _waiting_since_ms(stream)


def _waiting_since_ms(stream: Stream) -> float:
    """Since when the stream has had an outcome due and has scored none. It may lie ahead, and is infinite for never.

    A round that later outcomes have passed over is a gap in the readings, not a sign that they have stopped. One that
    opened after the last outcome has not been passed over, whatever its target.
    """
    due = math.inf
    scored = 0.0
    for horizon in stream.horizons.values():
        scored = max(scored, float(horizon.scored_at or 0))
    if not stream.open_rounds:
        return due
    passed = stream.settled.passed()
    for horizon in stream.horizons.values():
        for round_ in horizon.rounds.values():
            if passed is None or round_.target > passed or float(round_.stamp) > scored:
                due = min(due, float(round_.deadline or round_.stamp))
    return max(due, scored)
