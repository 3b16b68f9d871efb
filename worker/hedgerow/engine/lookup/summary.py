"""How one learner is doing. Reports and metrics are both made from this."""

import math
from itertools import islice
from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.engine.lookup.answers import ExpertReport, LearnerReport
from hedgerow.engine.model.ensemble import EXPECTED_FOR_ROUNDS, Ensemble
from hedgerow.engine.model.round import Round
from hedgerow.engine.policy.plan import Plan

_NEWEST_ROUNDS: Final = 200  # The open rounds in which a silent expert is looked for.


@final
@mypyc_attr(acyclic=True)
class LearnerSummary:
    """It copies next to nothing, so read it before the engine's next event."""

    def __init__(
        self,
        stream: str,
        horizon: str,
        ensemble: Ensemble,
        plan: Plan,
        excluded: frozenset[str],
        returning: dict[str, int] | None = None,
        open_rounds: dict[int, Round] | None = None,
    ) -> None:
        self.horizon = horizon
        self.experts = ensemble.experts.names  # In the order of the ledger's columns, and of `weights`.
        self.ledger = ensemble.learner.published_ledger()  # The scores of the predictions that readers saw.
        self.excluded = excluded
        self._stream = stream
        self._ensemble = ensemble
        self._plan = plan
        self._returning = returning
        self._open_rounds = open_rounds

    def has_learned(self) -> bool:
        return self._ensemble.learner.ledger.rounds > 0

    def weights(self) -> list[float]:
        """What each expert would get in a round with all of them awake. The others share an excluded one's weight."""
        return self._without_excluded(self.experts, self._ensemble.learner.weights())

    def _weights_by_name(self) -> dict[str, float]:
        """Like `weights`, and also for the experts who are back from an exclusion that began before they joined."""
        learner = self._ensemble.learner
        joining = sorted(set(self._ensemble.bench or ()) - set(self.experts) - self.excluded)
        if joining:
            learner = learner.copy()
            learner.welcome(joining, self.experts)
        names = (*self.experts, *joining)
        return dict(zip(names, self._without_excluded(names, learner.weights()), strict=True))

    def _without_excluded(self, names: tuple[str, ...], weights: list[float]) -> list[float]:
        if self.excluded.isdisjoint(names):
            return weights
        left = [0.0 if name in self.excluded else weight for name, weight in zip(names, weights, strict=True)]
        scale = math.fsum(weights) / math.fsum(left) if any(left) else 0.0
        return [scale * weight for weight in left]

    def regret(self) -> float:
        """The regret against the expert for whom it is largest."""
        largest = -math.inf
        for regret in self.ledger.regret:
            largest = max(largest, regret)
        return largest if self.experts else 0.0

    def recent_regret(self) -> float:
        """Likewise for recent rounds. Only experts who were awake lately count, since a sleeper's sum stands still."""
        ledger = self.ledger
        largest = -math.inf
        for row in range(len(ledger.last_awake)):
            if ledger.last_awake[row] > float(ledger.rounds - EXPECTED_FOR_ROUNDS):
                largest = max(largest, ledger.recent_regret[row])
        return largest if largest > -math.inf else 0.0

    def silent(self) -> list[str]:
        """The experts whom the learner or its policy knows, and who missed the last three rounds they were due in.

        Rounds that they missed while excluded do not count, and one who is back in an open round is not silent.
        """
        if self.ledger.rounds < EXPECTED_FOR_ROUNDS:
            return []
        known = self._ensemble.experts
        heard = self._ensemble.expected
        silent = [name for row, name in enumerate(known.names) if known.place_in(heard, row) < 0]
        silent += [name for name in self._plan.expected.names if heard.find(name) < 0 and known.find(name) < 0]
        if not silent:
            return silent
        policy = self._plan.policy
        retired = {name for heir in heard.names for name in policy.predecessors(heir)} if policy.successors else ()
        excused = {*retired, *self.excluded, *(self._returning or ()), *self._back_in_open_rounds()}
        return [name for name in silent if name not in excused]

    def _back_in_open_rounds(self) -> set[str]:
        reporters: set[str] = set()
        for round_ in islice(reversed((self._open_rounds or {}).values()), _NEWEST_ROUNDS):
            if round_.forecasts.experts is not self._ensemble.expected:  # Otherwise it has only the usual experts.
                reporters.update(round_.forecasts.reporters())
            if round_.excluded is not None:
                reporters.update(round_.excluded.reporters())
        return reporters

    def intervals_scored(self) -> float:
        return self._ensemble.learner.intervals_scored()

    def intervals(self) -> list[tuple[str, float, float]]:
        """For each level, how many intervals held their outcome and how many were scored. Empty before the first."""
        scored = self.intervals_scored()
        if not scored:
            return []
        counts = zip(self._plan.coverages, self._ensemble.learner.coverage(), strict=True)
        return [(level, held, scored) for level, held in counts]

    def thresholds(self) -> list[tuple[str, float, float]]:
        """For each threshold that has been scored, the summed Brier score and the number of rounds in that sum."""
        if not self._plan.thresholds:
            return []
        sums = zip(self._plan.thresholds, self._ensemble.learner.brier_losses(), strict=True)
        return [(threshold, loss, scored) for threshold, (loss, scored) in sums if scored]

    def report(self) -> LearnerReport:
        """A copy, for people."""
        ledger = self.ledger
        columns = ledger.own_rounds(), ledger.expert_loss, ledger.regret, ledger.recent_regret, ledger.last_awake
        weights = self._weights_by_name()
        rows = zip(self.experts, *columns, strict=True)
        experts = {
            name: ExpertReport(int(rounds), loss, regret, weights[name], recent_regret, ledger.rounds - int(last_awake))
            for name, rounds, loss, regret, recent_regret, last_awake in rows
        }
        for name, (count, loss, regret, recent_regret, last_round) in (self._ensemble.bench or {}).items():
            expert = experts.setdefault(name, ExpertReport(0, 0.0, 0.0, weights.get(name, 0.0), 0.0, ledger.rounds))
            expert.rounds += count
            expert.loss += loss
            expert.regret += regret
            if ledger.rounds - last_round < expert.silent_rounds or expert.rounds == count:  # It was excluded last.
                expert.silent_rounds = ledger.rounds - last_round
                expert.recent_regret = recent_regret
        for name in self.excluded.intersection(experts):
            experts[name].excluded = True
        return LearnerReport(
            stream=self._stream,
            horizon=self.horizon or None,
            rule=self._plan.policy.rule,
            loss_name=self._plan.policy.loss,
            rounds=ledger.rounds,
            loss=ledger.loss,
            regret=self.regret(),
            regret_bound=ledger.bound if math.isfinite(ledger.bound) else None,
            average_loss=ledger.average_loss,
            recent_loss=ledger.recent_loss,
            recent_average_loss=ledger.recent_average_loss,
            last_prediction=ledger.last_prediction if ledger.rounds else None,
            last_outcome=ledger.last_outcome if ledger.rounds else None,
            experts=experts,
            coverage={level: held / scored for level, held, scored in self.intervals()},
            brier={threshold: loss / scored for threshold, loss, scored in self.thresholds()},
            published=self._ensemble.errors.accuracy(),
        )
