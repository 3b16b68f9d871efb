"""A learner's regret ledger, for people. It is read from the learner's record alone, with no policy and no rule."""

import math

import msgspec
from msgspec import Struct

from hedgerow.engine.records import Learner
from hedgerow.rules import ledger as at
from hedgerow.rules.settings import Settings


class ExpertReport(Struct):
    rounds: int
    """The scored rounds in which it was awake. Its loss and the regret against it are summed over these."""
    loss: float
    regret: float
    weight: float
    """What it would get in a round with every expert awake."""
    recent_regret: float
    silent_rounds: int
    """The scored rounds since it was last awake."""


class LearnerReport(Struct):
    stream: str
    horizon: str | None
    rule: str
    loss_name: str
    rounds: int
    loss: float
    regret: float
    """Against the expert for whom it is largest."""
    regret_bound: float | None
    average_loss: float
    """What the plain average of the awake experts would have lost."""
    recent_loss: float
    recent_average_loss: float
    last_prediction: float | None
    last_outcome: float | None
    experts: dict[str, ExpertReport]
    coverage: dict[str, float] = {}
    """By level, the share of scored intervals that held their outcome. Empty until one is scored."""


def report(learner: Learner) -> LearnerReport:
    numbers = _numbers(learner.state)
    settings = msgspec.json.decode(learner.signature, type=Settings)
    rounds, bound = int(numbers[at.ROUNDS]), numbers[at.BOUND]
    experts = {
        name: ExpertReport(
            rounds=int(row[at.AWAKE_ROUNDS]),
            loss=row[at.EXPERT_LOSS],
            regret=row[at.REGRET],
            weight=row[at.WEIGHT],
            recent_regret=row[at.RECENT_REGRET],
            silent_rounds=rounds - int(row[at.LAST_AWAKE]),
        )
        for name, row in zip(learner.experts, _rows(numbers), strict=True)
    }
    return LearnerReport(
        stream=learner.stream,
        horizon=learner.horizon or None,
        rule=settings.rule,
        loss_name=settings.loss,
        rounds=rounds,
        loss=numbers[at.LOSS],
        regret=max((expert.regret for expert in experts.values()), default=0.0),
        regret_bound=bound if math.isfinite(bound) else None,
        average_loss=numbers[at.AVERAGE_LOSS],
        recent_loss=numbers[at.RECENT_LOSS],
        recent_average_loss=numbers[at.RECENT_AVERAGE_LOSS],
        last_prediction=numbers[at.LAST_PREDICTION] if rounds else None,
        last_outcome=numbers[at.LAST_OUTCOME] if rounds else None,
        experts=experts,
        coverage=_coverage(numbers, settings.intervals),
    )


def rounds_when_last_awake(state: bytearray) -> list[float]:
    numbers = _numbers(state)
    return numbers[int(numbers[at.SCALARS]) + at.LAST_AWAKE :: int(numbers[at.COLUMNS])]


def _coverage(numbers: list[float], levels: tuple[float, ...]) -> dict[str, float]:
    if not levels or not (scored := numbers[at.INTERVALS_SCORED]):
        return {}
    return {str(level): numbers[at.INTERVALS_HELD + i] / scored for i, level in enumerate(levels)}


def _numbers(state: bytearray) -> list[float]:
    return memoryview(state).cast("d").tolist()  # type: ignore[return-value]


def _rows(numbers: list[float]) -> list[list[float]]:
    starts = range(int(numbers[at.SCALARS]), len(numbers), int(numbers[at.COLUMNS]))
    return [numbers[start : start + at.LEDGER_COLUMNS] for start in starts]
