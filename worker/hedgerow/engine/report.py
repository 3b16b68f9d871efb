"""A learner's regret ledger, for people."""

import math

from msgspec import Struct

from hedgerow.engine.state import Horizon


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
    brier: dict[str, float] = {}
    """By threshold, the mean squared error of the probability of passing it. Empty until one is scored."""


def report_on(horizon: Horizon) -> LearnerReport:
    learner = horizon.learner
    ledger = learner.published_ledger()
    settings = learner.method.settings
    columns = ledger.own_rounds(), ledger.expert_loss, ledger.regret, ledger.recent_regret, ledger.last_awake
    rows = zip(horizon.experts.names, learner.weights(), *columns, strict=True)
    experts = {
        name: ExpertReport(int(rounds), loss, regret, weight, recent_regret, ledger.rounds - int(last_awake))
        for name, weight, rounds, loss, regret, recent_regret, last_awake in rows
    }
    scored = learner.intervals_scored()
    held = zip(settings.intervals, learner.coverage(), strict=True) if scored else ()
    briers = zip(settings.threshold_names(), learner.brier_losses(), strict=True)
    return LearnerReport(
        stream=horizon.stream,
        horizon=horizon.name or None,
        rule=settings.rule,
        loss_name=settings.loss,
        rounds=ledger.rounds,
        loss=ledger.loss,
        regret=max((expert.regret for expert in experts.values()), default=0.0),
        regret_bound=ledger.bound if math.isfinite(ledger.bound) else None,
        average_loss=ledger.average_loss,
        recent_loss=ledger.recent_loss,
        recent_average_loss=ledger.recent_average_loss,
        last_prediction=ledger.last_prediction if ledger.rounds else None,
        last_outcome=ledger.last_outcome if ledger.rounds else None,
        experts=experts,
        coverage={str(level): count / scored for level, count in held},
        brier={threshold: loss / rounds for threshold, (loss, rounds) in briers if rounds},
    )
