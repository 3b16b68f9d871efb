"""Fixed share: Hedge that hands a share `alpha` of the weight back to the prior each round, to track a changing leader.

Herbster and Warmuth (1998), "Tracking the best expert".
"""

import math
from typing import Final

import numpy as np

from hedgerow.errors import ConfigError
from hedgerow.rules import bounds, exponential
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.exponential import REGRET
from hedgerow.rules.losses import ZERO_ONE
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import combine

DEFAULT_ALPHA: Final = 0.01


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    bounds.stamp(learner, round_)
    exponential.weigh(learner, round_, 1 / tuning.eta)
    return combine(tuning, round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    alpha, temperature = DEFAULT_ALPHA if math.isnan(tuning.alpha) else tuning.alpha, 1 / tuning.eta
    gap = exponential.hoeffding_gap(tuning, exponential.update(tuning, learner, round_, outcome), temperature)
    _share(learner, alpha, temperature)
    premises_hold = alpha < 1 and tuning.loss != ZERO_ONE and bounds.is_prompt(learner, round_)
    shared = -temperature * math.log1p(-alpha) if alpha < 1 else 0.0  # The most that sharing takes from an expert.
    return bounds.certify(learner, premises_hold, exponential.regret_bound(learner, temperature, gap + shared))


@kernel
def _share(learner: Learner, alpha: float, temperature: float) -> None:
    """Replace each regret with the one that gives the weight alpha * prior + (1 - alpha) * weight."""
    level = exponential.potential(learner, np.arange(len(learner.experts)), temperature)
    for k in range(len(learner.experts)):
        kept = math.log1p(-alpha) + (learner.experts[k, REGRET] - level) / temperature
        learner.experts[k, REGRET] = temperature * np.logaddexp(math.log(alpha), kept)


def build(settings: Settings) -> Rule:
    settings.allow_only("eta", "alpha", "gradient", "prior")
    if settings.eta is None:
        raise ConfigError("fixed_share needs `eta`, its learning rate: try 1 divided by a typical round's loss")
    return Rule(predict, learn, scalars=exponential.SCALARS, columns=1, memo=1)
