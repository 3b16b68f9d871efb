"""Each expert's offset: what it usually misses by at this hour.

The experts are weighed with their offsets added, so one that is good but biased gets its due. The ledger and the guard
still score the forecasts as they came, and the offsets' weighted sum is published as part of the bias.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import mypyc_attr

from hedgerow.rules.auto.memos import ABSURD
from hedgerow.rules.auto.trust import added, proven_share
from hedgerow.rules.base.arithmetic import clip, square, zeros
from hedgerow.rules.base.fields import Fields
from hedgerow.rules.base.panel import Panel

MEMORY: Final = 20.0  # In rounds of the slot.


@final
@mypyc_attr(acyclic=True)
class Offsets:
    """The offsets themselves are in the calendar's slots. This has each expert's trust in them, over all hours."""

    def __init__(self) -> None:
        self.payoff = vec[float]()
        self.stake = vec[float]()

    def visit(self, fields: Fields) -> None:
        self.payoff = fields.column(self.payoff)
        self.stake = fields.amount_column(self.stake)

    def start_over(self) -> None:
        self.payoff = zeros(len(self.payoff))
        self.stake = zeros(len(self.payoff))

    def correct(self, panel: Panel, is_wanted: bool) -> None:
        """Write the panel's corrected forecasts. Unless a correction `is_wanted`, they are the forecasts."""
        offsets = panel.slot.offsets
        corrected = panel.corrected
        for i in range(panel.count):
            corrected[i] = panel.forecasts[i]
        if is_wanted and len(offsets):
            for i in range(panel.count):
                row = panel.rows[i]
                corrected[i] += offsets[row] * proven_share(self.payoff[row], self.stake[row])

    def learn(self, panel: Panel, outcome: float, usual_error: float, weight: float) -> None:
        """Learn from each forecast as far as the screen credits it."""
        payoff = self.payoff
        stake = self.stake
        if len(stake) < 2:  # A lone expert's offset is the blend's, which the bias covers.
            return
        slot = panel.slot
        if not len(slot.offsets):
            slot.offsets = zeros(len(stake))
        offsets = slot.offsets
        rate = 1 / min(slot.rounds + 2, MEMORY)
        for i in range(panel.count):
            if panel.is_used(i):
                row = panel.rows[i]
                error = outcome - panel.forecasts[i]
                offset = offsets[row]
                per_unit = 1 / math.sqrt(square(usual_error) + square(offset))
                proposed = offset * per_unit
                payoff[row] = added(payoff[row], proposed * clip(error * per_unit, -ABSURD, ABSURD), weight)
                stake[row] = added(stake[row], square(proposed), weight)
                offsets[row] = offset + panel.weights[i] * rate * (error - offset)
