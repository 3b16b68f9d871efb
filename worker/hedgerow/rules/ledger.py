"""Where a learner's numbers lie in its state, which is one array of doubles.

    [ledger scalars | the intervals' scalars | the rule's scalars]  then, for each expert,
    [ledger columns | the rule's columns]

The ledger's part is the same under every rule and describes the rest, so it can be read without the policy.
"""

from typing import Final

# Scalars.
SCALARS: Final = 0  # How many doubles precede the first expert.
COLUMNS: Final = 1  # How many doubles each expert has.
EXPERTS: Final = 2
ROUNDS: Final = 3
LOSS: Final = 4
AVERAGE_LOSS: Final = 5  # Of the plain average of the awake experts.
RECENT_LOSS: Final = 6
RECENT_AVERAGE_LOSS: Final = 7
BOUND: Final = 8  # On the regret, or NaN where no theorem applies.
TEXTBOOK: Final = 9  # 1 while every expert was always awake, and every outcome came before the next prediction.
UNBROKEN: Final = 10  # 1 while the settings are unchanged, no expert was dropped, and every round was learned.
LAST_PREDICTION: Final = 11  # Of the last scored round: the number, the middle quantile, or the outcome's probability.
LAST_OUTCOME: Final = 12
LEDGER_SCALARS: Final = 13

# Where a policy asks for intervals, their scalars begin with these.
INTERVALS_SCORED: Final = LEDGER_SCALARS
INTERVALS_HELD: Final = LEDGER_SCALARS + 1  # One for each level: how many held their outcome.

# Columns.
PRIOR: Final = 0  # Not normalised.
WEIGHT: Final = 1  # What it would get now, were every expert awake.
AWAKE_ROUNDS: Final = 2
EXPERT_LOSS: Final = 3
REGRET: Final = 4
RECENT_REGRET: Final = 5
LAST_AWAKE: Final = 6  # The learner's ROUNDS after the last round in which it was awake.
LEDGER_COLUMNS: Final = 7

RECENT: Final = 0.99  # "Recent" sums are discounted by this each round.
