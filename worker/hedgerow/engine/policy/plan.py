"""Policies made ready to run."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Final, final
from zoneinfo import ZoneInfo

import msgspec
from mypy_extensions import mypyc_attr
from xxhash import xxh3_64_hexdigest

from hedgerow.engine.derived.recipes import Recipes
from hedgerow.engine.model.roster import sorted_roster
from hedgerow.engine.model.shapes import shape_of
from hedgerow.engine.policy.derivations import NO_DERIVATIONS, Derivations
from hedgerow.engine.policy.policy import Policy, duration_ms, first_match, parse_gate, with_default
from hedgerow.errors import ConfigError
from hedgerow.events import limits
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
class Gate:
    """When a round freezes: at a local time on a day before its target's, or a fixed time before the target."""

    def __init__(self, text: str, timezone: str) -> None:
        self._rule = parse_gate(text)
        self._zone = ZoneInfo(timezone)
        self._known: dict[int, int] = {}  # Many streams share a few targets.

    def closes_at(self, target: int) -> int:
        """The last timestamp at which the round of this time can change."""
        rule = self._rule
        if isinstance(rule, int):
            return target // 1000 - rule
        if target not in self._known:
            if len(self._known) >= _REMEMBERED_TIMES:
                self._known.clear()
            days, clock = rule
            try:
                day = (_EPOCH + timedelta(microseconds=target)).astimezone(self._zone).date() - timedelta(days=days)
            except OverflowError:  # In the year 1 or 9999.
                return target // 1000
            # A time that happens twice counts the first time. A skipped one counts as if the clocks had not changed.
            self._known[target] = (datetime.combine(day, clock, self._zone) - _EPOCH) // timedelta(milliseconds=1)
        return self._known[target]


@final
class Gates:
    """A policy's `gate`: one for all horizons, or one for each that it names. `refresh` has none."""

    def __init__(self, policy: Policy) -> None:
        named = policy.gate if isinstance(policy.gate, dict) else {}
        self._named = {horizon: Gate(text, policy.timezone) for horizon, text in named.items()}
        self._common = Gate(policy.gate, policy.timezone) if isinstance(policy.gate, str) else None

    def of(self, horizon: str) -> Gate | None:
        return None if horizon.startswith(REFRESH) else self._common or self._named.get(horizon)


@final
class Keep:
    """A policy's `keep`: how far back outcomes can be corrected."""

    def __init__(self, setting: int | str | None) -> None:
        self.targets: int = limits.KEPT_TARGETS  # How many are kept where time does not count.
        # Where targets are times, at least so many are kept, and further ones within the span while the rounds fit.
        self.least_timed: int = limits.KEPT_TARGETS
        self.span_us: int = limits.KEPT_DAYS * _DAY_US  # 0 where only the count matters.
        self.most_rounds: int = limits.KEPT_ROUNDS
        self._setting = setting
        if isinstance(setting, int):
            self.targets = self.least_timed = setting
            self.span_us = 0
        elif setting is not None:
            self.least_timed = 1
            self.span_us = 1000 * duration_ms(setting)
            self.most_rounds = limits.MOST_KEPT_TARGETS * limits.HORIZONS

    def in_words(self, timed: bool) -> str:
        """Which outcomes it keeps."""
        if not timed or not self.span_us:
            return f"only the last {self.targets:,} outcomes" if self.targets else "no outcome"
        if self._setting is not None:
            return f"only the outcomes of the last {self._setting}"
        return f"only the last {self.targets:,} outcomes, or {limits.KEPT_DAYS} days if they have few enough rounds,"


@final
class Plan:
    """One policy, with its rule loaded and its durations parsed."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.method = _method_of(policy)
        self.shape = shape_of(policy)
        self.has_numbers: bool = policy.shape == "number"
        self.excluded: frozenset[str] = frozenset(policy.exclude)
        self.expected = sorted_roster(set(policy.experts))
        self.coverages = [str(coverage) for coverage in policy.intervals]
        self.thresholds: list[str] = policy.threshold_names()
        self.leads = [Lead(lead, policy.timezone) for lead in policy.refresh]
        self.wait_ms: int = duration_ms(policy.wait)
        self.hold_ms = min(self.wait_ms, _LONGEST_HOLD_MS)  # How long an outcome waits for advice that it overtook.
        self.deadline_ms: int = duration_ms(policy.deadline)
        self.open_rounds: int = policy.open_rounds
        self.keep = Keep(policy.keep)
        self.keeps_rounds = self.keep.targets > 0
        self.has_gate = bool(policy.gate)
        self._gates = Gates(policy)
        self.expire_ms: int = 0 if policy.expire is None else duration_ms(policy.expire)  # 0 is never.
        self._times: dict[str, Moment] = {}  # Many streams share a few targets.

    def gate_at(self, horizon: str, target: int) -> int | None:
        """The timestamp at which the round of this time freezes, if its horizon has a gate. `refresh` has none."""
        gate = self._gates.of(horizon)
        return None if gate is None else gate.closes_at(target)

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
    """A deployment's policies, totals and periods. A stream gets the first policy that matches, or the default."""

    def __init__(self, policies: Sequence[Policy] = (), derivations: Derivations = NO_DERIVATIONS) -> None:
        self._policies = with_default(policies)
        self.all = [Plan(policy) for policy in self._policies]
        self.derivations = derivations
        self.recipes = Recipes(derivations, self._policies) if derivations else None
        # State that was stored under plans with the same digest loses nothing under these.
        shapes = [(plan.policy.streams, plan.method.signature, plan.open_rounds, plan.policy.keep) for plan in self.all]
        self.digest: str = xxh3_64_hexdigest(repr(shapes).encode())

    def match(self, stream: str) -> Plan:
        return self.all[first_match(self._policies, stream)]

    def timezone_of(self, stream: str) -> str:
        """That of the stream's policy or, for a period, of its calendar."""
        recipe = None if self.recipes is None else self.recipes.recipe_of(stream)
        return (
            self.match(stream).policy.timezone
            if recipe is None or recipe.calendar is None
            else recipe.calendar.timezone
        )


@lru_cache(maxsize=64)
def plan_for(settings: str) -> Plan:
    """A plan with the settings that a record gives as JSON. It names a prediction's numbers as they did."""
    return Plan(msgspec.json.decode(settings, type=Policy))


def _method_of(policy: Policy) -> Method:
    try:
        return Method(policy)
    except ConfigError as error:
        raise ConfigError(f"the policy for {policy.streams!r}: {error}") from None
