"""Policies made ready to run."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, Final, final
from zoneinfo import ZoneInfo

import msgspec
from mypy_extensions import mypyc_attr
from xxhash import xxh3_64_hexdigest

from hedgerow.engine.model.forecasts import Submission
from hedgerow.engine.model.roster import sorted_roster
from hedgerow.engine.model.shapes import shape_of
from hedgerow.engine.policy.policy import Policy, duration_ms, first_match, with_default
from hedgerow.errors import ConfigError
from hedgerow.events.targets import parse_time
from hedgerow.rules.method import Method

REFRESH: Final = "refresh-"  # Starts the name of a lead's horizon.

_LONGEST_HOLD_MS: Final = 5000
_REMEMBERED_TIMES: Final = 4096
_DAY_US: Final = 86_400_000_000
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)


@final
@mypyc_attr(acyclic=True)
class Moment:
    """A target as the engine knows it: the user's integer, or a time in microseconds since 1970."""

    def __init__(self, target: int, deadline: int | None) -> None:
        self.target = target
        self.deadline = deadline  # The last timestamp at which advice is not hindsight. Only a time has one.
        self.timed = deadline is not None


@final
class Lead:
    """One of a policy's `refresh` leads: how long before its target an open round is predicted again.

    A duration serves the streams whose targets are times, and a number the streams whose targets are integers.
    """

    def __init__(self, lead: str | int, timezone: str) -> None:
        self.horizon = f"{REFRESH}{lead}"
        self.timed = isinstance(lead, str)
        self.length: int = 1000 * duration_ms(lead) if isinstance(lead, str) else lead
        self._zone = ZoneInfo(timezone) if self.timed and self.length % _DAY_US == 0 else None

    def targets_after(self, target: int) -> Iterator[int]:
        """The targets that lie one lead later: by the clock, and then by the calendar where that differs."""
        yield target + self.length
        by_calendar = self._days_after(target)
        if by_calendar is not None and by_calendar != target + self.length:
            yield by_calendar

    def _days_after(self, target: int) -> int | None:
        """For a lead of whole days, the same local time on that day. It differs where the clocks change."""
        if self._zone is None:
            return None
        try:
            local = (_EPOCH + timedelta(microseconds=target)).astimezone(self._zone)
            return (local + timedelta(microseconds=self.length) - _EPOCH) // timedelta(microseconds=1)
        except OverflowError:
            return None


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
        self.hold_ms = min(self.wait_ms, _LONGEST_HOLD_MS)  # How long an outcome waits for advice that it overtook.
        self.deadline_ms: int = duration_ms(policy.deadline)
        self.open_rounds: int = policy.open_rounds
        self.keep: int = policy.keep
        self.expire_ms: int = 0 if policy.expire is None else duration_ms(policy.expire)  # 0 is never.
        self._times: dict[str, Moment] = {}  # Many streams share a few targets.

    def read_forecasts(self, forecasts: dict[str, Any], into: Submission) -> None:
        """Lay out and check an event's forecasts, less those of excluded experts. Raises `RejectedError`."""
        if self.excluded:
            forecasts = {expert: each for expert, each in forecasts.items() if expert not in self.excluded}
        self.shape.read(forecasts, into)

    def read_target(self, target: str | int) -> Moment:
        """Parse an event's target, in the policy's timezone. Raises `RejectedError`."""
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
        # State that was stored under plans with the same digest loses nothing under these.
        shapes = [(plan.policy.streams, plan.method.signature, plan.open_rounds) for plan in self.all]
        self.digest: str = xxh3_64_hexdigest(repr(shapes).encode())

    def match(self, stream: str) -> Plan:
        return self.all[first_match(self._policies, stream)]


@lru_cache(maxsize=64)
def plan_for(settings: str) -> Plan:
    """A plan with the settings that a record gives as JSON. It names a prediction's numbers as they did."""
    return Plan(msgspec.json.decode(settings, type=Policy))


def _method_of(policy: Policy) -> Method:
    try:
        return Method(policy)
    except ConfigError as error:
        raise ConfigError(f"the policy for {policy.streams!r}: {error}") from None
