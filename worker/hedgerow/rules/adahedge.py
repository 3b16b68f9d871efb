"""AdaHedge: exponential weights at the rate ln K / (the sum of the mixability gaps), which needs no range.

De Rooij, van Erven, Grünwald and Koolen (2014), "Follow the leader if you can, hedge if you must". The gaps are those
of the published predictions, so the bound survives late outcomes and sleepers.
"""

from typing import Final

from hedgerow.rules import bounds, exponential
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.losses import ZERO_ONE
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine

GAPS: Final = exponential.SCALARS


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    exponential.weigh(learner, round_, _temperature(learner))
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    temperature = _temperature(learner)
    gap = exponential.update_with_gap(tuning, learner, round_, outcome, temperature)
    exponential.regret_bound(learner, temperature, gap)
    learner.state[GAPS] += gap
    # The theorem states the bound at the next round's temperature.
    bound = exponential.regret_bound(learner, _temperature(learner), 0.0)
    return bounds.certify(learner, tuning.loss != ZERO_ONE, bound)


@kernel
def _temperature(learner: Learner) -> float:
    return float(learner.state[GAPS]) / bounds.log_experts(learner)


def build(settings: Settings) -> Rule:
    settings.allow_only("gradient", "prior")
    return Rule(predict, learn, scalars=GAPS + 1, columns=1)
