"""The Bayesian mixture: each expert's weight is its posterior probability.

Sleepers are the specialists of Freund, Schapire, Singer and Warmuth (1997), "Using and combining predictors that
specialize", so the bound holds against each expert over the rounds in which it was awake.
"""

from hedgerow.rules import bounds, exponential
from hedgerow.rules.base import Learner, Round, Rule, Tuning, kernel
from hedgerow.rules.settings import Settings
from hedgerow.rules.weights import average


@kernel
def predict(tuning: Tuning, learner: Learner, round_: Round) -> float:
    bounds.stamp(learner, round_)
    exponential.weigh(learner, round_, 1.0)
    return average(round_)


@kernel
def learn(tuning: Tuning, learner: Learner, round_: Round, outcome: float) -> float:
    exponential.update(tuning, learner, round_, outcome)
    return bounds.certify(learner, bounds.is_prompt(learner, round_), bounds.surprise(learner))


def build(settings: Settings) -> Rule:
    settings.require_loss("log", because="weighs experts by their likelihood (aggregating does so for other losses)")
    settings.allow_only("prior")
    return Rule(predict, learn, scalars=1, columns=1, memo=1)
