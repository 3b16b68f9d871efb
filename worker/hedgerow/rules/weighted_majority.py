"""Weighted majority: a vote in which each mistake multiplies an expert's weight by 1 - eta.

Littlestone and Warmuth (1994), "The weighted majority algorithm".
"""

import math
from typing import Final

from hedgerow.errors import ConfigError
from hedgerow.rules import bounds, exponential
from hedgerow.rules import ledger as at
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import vote

LARGEST_ETA: Final = 0.5  # Also the default.


@kernel
def weigh(tuning: Tuning, learner: Learner, round_: Round) -> None:
    exponential.weigh(learner, round_, -1 / math.log1p(-tuning.eta))


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    weigh(tuning, learner, round_)
    return vote(round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    exponential.update(tuning, learner, round_, outcome)
    if not learner.ledger[at.TEXTBOOK]:
        return math.nan
    # Each expert gives a bound on the mistakes. The least of them, less the best expert's mistakes, bounds the regret.
    priors, allowed, fewest = bounds.total_prior(learner), math.inf, math.inf
    for k in range(len(learner.experts)):
        mistakes, surprise = learner.experts[k, at.EXPERT_LOSS], math.log(priors / learner.experts[k, at.PRIOR])
        allowed = min(allowed, 2 * (1 + tuning.eta) * mistakes + 2 * surprise / tuning.eta)
        fewest = min(fewest, mistakes)
    return allowed - fewest


def check(settings: Settings) -> None:
    settings.require_loss("zero_one", because="counts votes")
    if settings.eta is not None and settings.eta > LARGEST_ETA:
        raise ConfigError(f"{settings.rule} needs `eta` at most {LARGEST_ETA}, or its mistake bound does not hold")


def build(settings: Settings) -> Rule:
    check(settings)
    settings.allow_only("eta", "prior")
    return Rule(predict, learn, columns=1, eta=LARGEST_ETA)
