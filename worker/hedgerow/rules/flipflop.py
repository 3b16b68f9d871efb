"""FlipFlop: follows the leader while that is cheap, and runs AdaHedge while it is not.

De Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if you must".
"""

from typing import Final

from hedgerow.rules import bounds, exponential
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import ZERO_ONE
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine

PHI: Final = 2.37
ALPHA: Final = 1.243

HEDGING: Final = exponential.SCALARS  # 1 in AdaHedge's regime, 0 in the leader's.
LEADER_GAPS: Final = HEDGING + 1
HEDGE_GAPS: Final = HEDGING + 2


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    exponential.weigh(learner, round_, _temperature(learner))
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    state, temperature = learner.state, _temperature(learner)
    gap = exponential.update_with_gap(tuning, learner, round_, outcome, temperature)
    if state[HEDGING]:
        state[HEDGE_GAPS] += gap
        state[HEDGING] = state[HEDGE_GAPS] <= ALPHA * state[LEADER_GAPS]
    else:
        state[LEADER_GAPS] += gap
        state[HEDGING] = state[LEADER_GAPS] > PHI / ALPHA * state[HEDGE_GAPS]
    return bounds.certify(learner, tuning.loss != ZERO_ONE, exponential.regret_bound(learner, temperature, gap))


@kernel
def _temperature(learner: Learner) -> float:
    return learner.state[HEDGE_GAPS] / bounds.log_experts(learner) if learner.state[HEDGING] else 0.0


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return Rule(predict, learn, scalars=HEDGE_GAPS + 1, columns=1)
