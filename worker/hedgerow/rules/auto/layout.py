"""Where each part of `auto` keeps its numbers. All shapes use the same places, and each stops where its needs do."""

from typing import Final

from hedgerow.rules.ledger import LEDGER_COLUMNS

# Scalars of the guard.
SQUARES: Final = 0  # The sum under the allowance's root.
LARGEST: Final = 1  # The largest regret of any one round.
OVERSHOOT: Final = 2  # The most by which a debt ever passed the allowance.
GAP: Final = 3  # AdaHedge's summed mixability gap.
# Of the blend.
LEAN: Final = 4  # The summed evidence for the weights by record, over the weights by form.
LEAN_SQUARES: Final = 5
# Of the screen.
BELIEVED: Final = 6  # How many outcomes were.
MEDIAN_ERROR: Final = 7  # A recent mean square.
DOUBT: Final = 8  # A fading count of absurd outcomes.
LAST: Final = 9  # The last, lowest and highest believed outcomes.
LOWEST: Final = 10
HIGHEST: Final = 11
# Of the bias.
BLEND_ERROR: Final = 12  # A recent mean square.
QUICK_RESIDUAL: Final = 13
SLOW_RESIDUAL: Final = 14
PAYOFF: Final = 15  # The sums that regress the residual on the bias that was foreseen.
STAKE: Final = 16
SIGNALS: Final = 4
SLOPES: Final = 17  # One for each signal.
CERTAINTY: Final = SLOPES + SIGNALS  # A triangle: the slopes' prior covariance, less their covariance now.
SCALARS: Final = CERTAINTY + SIGNALS * (SIGNALS + 1) // 2

# Columns.
DEBT: Final = LEDGER_COLUMNS  # The regret against an expert over the rounds in which AdaHedge did not weigh it.
RECORD: Final = LEDGER_COLUMNS + 1  # The summed regret under the linearised loss.
RECORD_SQUARES: Final = LEDGER_COLUMNS + 2
FORM: Final = LEDGER_COLUMNS + 3  # How it has done lately, in each shape's own terms.
COLUMNS: Final = 4
QUICK_FORM: Final = LEDGER_COLUMNS + COLUMNS  # Only quantiles have this one.

# The memo. It ends with a number for each component: the mean by record, less the mean by form.
MODE: Final = 0
ROUNDS_BEFORE: Final = 1
CENTRE: Final = 2
REACH: Final = 3
BLEND: Final = 4
FORESEEN: Final = 5
SEEN_SIGNALS: Final = 6
MEMO: Final = SEEN_SIGNALS + SIGNALS
