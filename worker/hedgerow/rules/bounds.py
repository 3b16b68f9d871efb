"""What the regret bounds share: the price of the prior, and the check that a proof covers every round so far."""

import math
from typing import Final

from hedgerow.rules import ledger as at
from hedgerow.rules.base import Learner, Round, kernel

COVERED: Final = 0  # A rule's first scalar, if it calls `certify`: the rounds that met its premises.
_ROUNDING: Final = 1e-9


@kernel
def total_prior(learner: Learner) -> float:
    total = 0.0
    for k in range(len(learner.experts)):
        total += learner.experts[k, at.PRIOR]
    return total


@kernel
def surprise(learner: Learner) -> float:
    """The largest -ln(prior) of any expert, which is ln K where the prior is uniform."""
    least = math.inf
    for k in range(len(learner.experts)):
        least = min(least, learner.experts[k, at.PRIOR])
    return math.log(total_prior(learner) / least)


@kernel
def log_experts(learner: Learner) -> float:
    """The ln K of a learning rate. A lone expert gets all the weight at any rate, so it may as well count as two."""
    return math.log(max(len(learner.experts), 2))


@kernel
def stamp(learner: Learner, round_: Round) -> None:
    """Note, in the memo's first place, how much the learner knew when it predicted."""
    round_.memo[0] = learner.ledger[at.ROUNDS]


@kernel
def is_prompt(learner: Learner, round_: Round) -> bool:
    """Whether nothing was learned between a stamped prediction and its outcome."""
    return bool(round_.memo[0] + 1 == learner.ledger[at.ROUNDS])


@kernel
def certify(learner: Learner, premises_hold: bool, bound: float) -> float:
    """The bound, if its premises held in this round and in every other that the ledger counts. Otherwise NaN."""
    learner.state[COVERED] += premises_hold
    if learner.state[COVERED] != learner.ledger[at.ROUNDS] or not math.isfinite(bound):
        return math.nan
    # Some bounds are attained, and then the last digits of a long sum decide which of the two is larger.
    reach = bound + _ROUNDING * (bound + learner.ledger[at.LOSS])
    for k in range(len(learner.experts)):
        if bound < learner.experts[k, at.REGRET] <= reach:
            bound = learner.experts[k, at.REGRET]
    return bound
