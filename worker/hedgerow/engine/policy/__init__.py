"""Policies: the user's choices for the streams whose names match a pattern.

- `policy`: a `Policy` is one `[[policy]]` table, as the user wrote it.
- `derivations`: likewise the `[[total]]` and `[[period]]` tables.
- `plan`: a `Plan` is a policy made ready to run, and `Plans` finds each stream's.
- `change`: what becomes of a stored stream whose policy has changed.

Other packages import the policy types from here.
"""

from hedgerow.engine.policy.derivations import NO_DERIVATIONS, Derivations, Period, Total
from hedgerow.engine.policy.plan import REFRESH, Gates, Keep, Moment, Plan, Plans
from hedgerow.engine.policy.policy import Policy, duration_ms, first_match, policy_for, with_default

__all__ = [
    "NO_DERIVATIONS",
    "REFRESH",
    "Derivations",
    "Gates",
    "Keep",
    "Moment",
    "Period",
    "Plan",
    "Plans",
    "Policy",
    "Total",
    "duration_ms",
    "first_match",
    "policy_for",
    "with_default",
]
