"""Policies made ready to run."""

from collections.abc import Sequence
from typing import Final, final

from mypy_extensions import mypyc_attr
from xxhash import xxh3_64_hexdigest

from hedgerow.engine.leads import Lead
from hedgerow.engine.policy import Policy, duration_ms, first_match, with_default
from hedgerow.engine.roster import sorted_roster
from hedgerow.engine.shapes import shape_of
from hedgerow.errors import ConfigError
from hedgerow.events.targets import parse_time
from hedgerow.rules.method import Method

LONGEST_HOLD_MS: Final = 5000
_REMEMBERED_TIMES: Final = 4096


@final
@mypyc_attr(acyclic=True)
class Moment:
    """A target as the engine knows it: the user's integer, or a time in microseconds since 1970."""

    def __init__(self, target: int, deadline: int | None) -> None:
        self.target = target
        self.deadline = deadline  # The last stamp at which advice is not hindsight. Only a time has one.
        self.timed = deadline is not None


@final
class Plan:
    """One policy, with its rule loaded and its durations parsed."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.method = _method_of(policy)
        self.shape = shape_of(policy)
        self.excluded: frozenset[str] = frozenset(policy.exclude)
        self.expected = sorted_roster(set(policy.experts) - self.excluded)
        self.coverages = [str(coverage) for coverage in policy.intervals]
        self.thresholds: list[str] = policy.threshold_names()
        self.leads = [Lead(lead, policy.timezone) for lead in policy.refresh]
        self.wait_ms: int = duration_ms(policy.wait)
        self.hold_ms = min(self.wait_ms, LONGEST_HOLD_MS)  # How long an outcome waits for advice that it overtook.
        self.deadline_ms: int = duration_ms(policy.deadline)
        self.open_rounds: int = policy.open_rounds
        self.keep: int = policy.keep
        self.expire_ms: int = 0 if policy.expire is None else duration_ms(policy.expire)  # 0 is never.
        self._times: dict[str, Moment] = {}  # Many streams share a few targets.

    def read_target(self, target: str | int) -> Moment:
        if not isinstance(target, str):
            return Moment(target, None)
        moment = self._times.get(target)
        if moment is None:
            if len(self._times) >= _REMEMBERED_TIMES:
                self._times.clear()
            instant, last_ms = parse_time(target, self.policy.timezone)
            moment = self._times[target] = Moment(instant, last_ms + self.deadline_ms)
        return moment


@final
class Plans:
    """A deployment's policies. The first match wins, and the default policy takes the rest."""

    def __init__(self, policies: Sequence[Policy] = ()) -> None:
        self._policies = with_default(policies)
        self.all = [Plan(policy) for policy in self._policies]
        # Plans with the same digest discard nothing of what each other stored.
        shapes = [(plan.policy.streams, plan.method.signature, plan.open_rounds) for plan in self.all]
        self.digest: str = xxh3_64_hexdigest(repr(shapes).encode())

    def match(self, stream: str) -> Plan:
        return self.all[first_match(self._policies, stream)]


def _method_of(policy: Policy) -> Method:
    try:
        return Method(policy)
    except ConfigError as error:
        raise ConfigError(f"the policy for {policy.streams!r}: {error}") from None
