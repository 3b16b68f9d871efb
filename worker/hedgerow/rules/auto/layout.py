"""Where each part of `auto` keeps its numbers. All shapes use the same places, and each stops where its needs do."""

from typing import Final

from hedgerow.rules.ledger import LEDGER_COLUMNS

# Scalars of the guard.
SQUARES: Final = 0  # The sum under the allowance's root.
LARGEST: Final = 1  # The largest regret of any one round.
GAP: Final = 2  # AdaHedge's temperature times ln K: the largest that its potential has been.
# Of the bound.
SPREAD: Final = 3  # The widest range of losses in a guarded round.
RISE: Final = 4  # With SPREAD added, the most that GAP can be.
KNOWN: Final = 5  # How many experts there were at the last guarded outcome.
# Of the blend.
LEAN: Final = 6  # The summed evidence for the weights by record, over the weights by form.
LEAN_SQUARES: Final = 7
# Of the screen.
BELIEVED: Final = 8  # How many outcomes were.
MEDIAN_ERROR: Final = 9  # A recent mean square.
DOUBT: Final = 10  # A fading count of absurd outcomes.
LAST: Final = 11  # The last, lowest and highest believed outcomes.
LOWEST: Final = 12
HIGHEST: Final = 13
# Of the bias.
BLEND_ERROR: Final = 14  # A recent mean square.
QUICK_RESIDUAL: Final = 15
SLOW_RESIDUAL: Final = 16
PAYOFF: Final = 17  # The sums that regress the residual on the bias that was foreseen.
STAKE: Final = 18
SIGNALS: Final = 4
SLOPES: Final = 19  # One for each signal.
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
KNOWN_BEFORE: Final = 2
CENTRE: Final = 3
REACH: Final = 4
BLEND: Final = 5
FORESEEN: Final = 6
SEEN_SIGNALS: Final = 7
MEMO: Final = SEEN_SIGNALS + SIGNALS
