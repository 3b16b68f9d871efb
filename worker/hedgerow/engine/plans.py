"""Policies made ready to run."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from hedgerow.engine.policy import Policy, duration_ms
from hedgerow.engine.shapes import shape_of
from hedgerow.errors import ConfigError
from hedgerow.rules.method import Method

LONGEST_HOLD_MS = 5000


class Plan:
    """One policy, with its rule loaded and its durations parsed."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        try:
            self.method = Method(policy)
        except ConfigError as error:
            raise ConfigError(f"the policy for {policy.streams!r}: {error}") from None
        self.shape = shape_of(policy)
        self.timezone = policy.timezone
        self.excluded = frozenset(policy.exclude)
        self.expected = frozenset(policy.experts) - self.excluded
        self.wait_ms = duration_ms(policy.wait)
        self.hold_ms = min(self.wait_ms, LONGEST_HOLD_MS)  # How long an outcome waits for advice that it overtook.
        self.deadline_ms = duration_ms(policy.deadline)


class Plans:
    """A deployment's policies. The first match wins, and the default policy takes the rest."""

    def __init__(self, policies: Sequence[Policy] = ()) -> None:
        covered = any(policy.streams == "*" for policy in policies)
        self.all = [Plan(policy) for policy in (policies if covered else [*policies, Policy()])]

    def match(self, stream: str) -> Plan:
        return next(plan for plan in self.all if fnmatchcase(stream, plan.policy.streams))

    def warm_up(self) -> None:
        """Compile the rules, or load them from the cache, so that no event waits for it."""
        for plan in self.all:
            plan.method.run(b"", [], 0)
