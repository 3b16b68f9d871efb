"""The one test that every correction must pass: has it paid off in advance?

Whatever is fitted to past errors explains them, and may still be useless for the next. So each correction is noted
when it is *proposed*, and compared later with what was *needed*. The slope of the one on the other is the share of the
correction that would have been best, and only that share is applied.

Both come in units of the usual error. The slope is the summed *payoff*, proposed x needed, over the summed *stake*,
proposed x proposed. A round counts as much as its *weight*, which is 1 / lag: rounds that were open together tend to
share one surprise, so together they count as one.
"""

import math
from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import clip, square
from hedgerow.rules.base.fields import Fields

MEMORY: Final = 500.0  # In rounds of full weight.
FIRST_STAKE: Final = 3.0  # What the first guess of a share counts for.
PROOF: Final = 2.0  # The standard deviations of payoff that might be luck.


@final
@mypyc_attr(acyclic=True)
class Trust:
    def __init__(self) -> None:
        self.payoff = 0.0
        self.stake = 0.0

    def visit(self, fields: Fields) -> None:
        self.payoff = fields.number(self.payoff)
        self.stake = fields.amount(self.stake)

    def share(self, first_guess: float) -> float:
        """How much of the correction to apply, from 0 to 1."""
        return clip((self.payoff + first_guess * FIRST_STAKE) / (self.stake + FIRST_STAKE), 0.0, 1.0)

    def learn(self, proposed: float, needed: float, weight: float) -> None:
        self.payoff = added(self.payoff, proposed * needed, weight)
        self.stake = added(self.stake, square(proposed), weight)


def proven_share(payoff: float, stake: float) -> float:
    """The share for a correction that is seldom wanted: 0 until its payoff is more than luck."""
    if payoff <= 0:
        return 0.0
    return clip((payoff - PROOF * math.sqrt(stake)) / (stake + FIRST_STAKE), 0.0, 1.0)


def added(total: float, term: float, weight: float) -> float:
    """A payoff or a stake after one more round. A round of little weight fades the past as little."""
    return total + weight * (term - total / MEMORY)
