"""Hedge: exponential weights at a rate that is given, tuned for a number of rounds, or falls with time.

Freund and Schapire (1997), "A decision-theoretic generalization of on-line learning and an application to boosting".
"""

import math
from typing import Final

from hedgerow.errors import ConfigError
from hedgerow.rules import bounds, exponential
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import ZERO_ONE, widest_spread
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine

LEARNED: Final = exponential.SCALARS  # Rounds.


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    bounds.stamp(learner, round_)
    exponential.weigh(learner, round_, _temperature(tuning, learner))
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    temperature = _temperature(tuning, learner)
    learner.state[LEARNED] += 1
    gap = exponential.hoeffding_gap(tuning, exponential.update(tuning, learner, round_, outcome), temperature)
    premises_hold = tuning.loss != ZERO_ONE and bounds.is_prompt(learner, round_)
    return bounds.certify(learner, premises_hold, exponential.regret_bound(learner, temperature, gap))


@kernel
def _temperature(tuning: Tuning, learner: Learner) -> float:
    if not math.isnan(tuning.eta):
        return 1 / tuning.eta
    # With no end in sight, the best rate for round t is the one tuned for 2t rounds.
    rounds = 2 * (learner.state[LEARNED] + 1) if math.isnan(tuning.rounds) else tuning.rounds
    return widest_spread(tuning) * math.sqrt(rounds / (8 * bounds.log_experts(learner)))


def build(settings: Settings) -> Rule:
    settings.allow_only("eta", "rounds", "gradient", "prior")
    if settings.eta is None:
        _require_bounded_loss(settings)
    elif settings.rounds is not None:
        raise ConfigError("hedge takes `eta` or `rounds`, not both: `rounds` only serves to choose `eta`")
    return Rule(predict, learn, scalars=LEARNED + 1, columns=1, memo=1)


def _require_bounded_loss(settings: Settings) -> None:
    way_out = 'give `eta`, or use rule = "adahedge", which needs neither'
    if settings.loss in ("log", "relative_entropy"):
        raise ConfigError(f"hedge cannot tune its rate, as {settings.loss} loss is unbounded: give `eta`")
    if settings.shape in ("classes", "vote"):
        return
    if settings.range is None:
        raise ConfigError(f"hedge needs a `range` to scale the loss: give one, or {way_out}")
    if settings.loss == "percentage" and settings.range[0] < 1e-50 and settings.range[1] > -1e-50:
        raise ConfigError(f"hedge needs a `range` that excludes 0 to scale percentage loss: give one, or {way_out}")
