"""How large errors are. Everything in `auto` is measured in a scale, which is why the rule has no unit."""

import math
from typing import Final, final

from mypy_extensions import mypyc_attr

from hedgerow.rules.base.arithmetic import clip, square
from hedgerow.rules.base.fields import Fields

SETTLED: Final = 5.0  # It takes this many errors to know their scale.
PEAK_FADE: Final = 0.999
RAREST: Final = 0.1  # The size is at least this share of the peak, so it does not collapse between rare events.
ORDINARY: Final = 4.0  # An error within this many sizes is taken as it is.
RECORD: Final = 2.0  # So is one within this many peaks.


@final
@mypyc_attr(acyclic=True)
class Scale:
    """The RMS of recent errors, and the peak of older ones. The peak is what tells a long tail from a glitch.

    To cap every large error would teach the median where the mean is wanted. So only an error that is far beyond all
    earlier ones is capped. It raises the peak, and if such errors recur they come to count in full.
    """

    def __init__(self) -> None:
        self.count = 0.0
        self.mean_square = 0.0
        self.peak = 0.0  # The largest error. It halves in 700 rounds.

    def visit(self, fields: Fields) -> None:
        self.count = fields.amount(self.count)
        self.mean_square = fields.amount(self.mean_square)
        self.peak = fields.amount(self.peak)

    def size(self) -> float:
        """The usual error."""
        return max(math.sqrt(self.mean_square), RAREST * self.peak)

    def is_settled(self) -> bool:
        """Whether enough errors have come to judge the next by."""
        return self.count >= SETTLED and self.mean_square > 0

    def capped(self, error: float) -> float:
        """The error as far as it is to be learned from."""
        if not self.is_settled():
            return error
        limit = max(ORDINARY * self.size(), RECORD * self.peak)
        return clip(error, -limit, limit)

    def learn(self, error: float, memory: float) -> None:
        """Take an error that has been capped. The mean is over about `memory` rounds."""
        self.count += 1
        self.mean_square += (square(error) - self.mean_square) / min(self.count, memory)
        self.peak = max(PEAK_FADE * self.peak, abs(error))
