"""Policies: how the streams that match a pattern are combined."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Meta

from hedgerow.errors import ConfigError
from hedgerow.events import limits
from hedgerow.events.types import Integer, Name
from hedgerow.rules.settings import Settings

_UNITS_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}


class Policy(Settings, frozen=True, kw_only=True):
    """One `[[policy]]` table."""

    streams: str = "*"
    experts: tuple[Name, ...] = ()
    exclude: tuple[Name, ...] = ()
    wait: str = "2s"
    deadline: str = "0s"
    timezone: str = "UTC"
    refresh: Annotated[tuple[Annotated[str, Meta(max_length=32)] | Integer, ...], Meta(max_length=64)] = ()
    open_rounds: int = limits.OPEN_ROUNDS
    expire: str | None = None
    keep: int = limits.KEPT_TARGETS

    def __post_init__(self) -> None:
        super().__post_init__()
        duration_ms(self.deadline)
        if duration_ms(self.wait) < 0:
            raise ConfigError("`wait` cannot be negative")
        if any((duration_ms(lead) if isinstance(lead, str) else lead) <= 0 for lead in self.refresh):
            raise ConfigError('`refresh` takes leads above 0, such as ["1h", "3h"], or [1, 3] for integer targets')
        if len(set(self.refresh)) < len(self.refresh):
            raise ConfigError("`refresh` has a lead twice")
        if not 1 <= self.open_rounds <= limits.MOST_OPEN_ROUNDS:
            raise ConfigError(f"`open_rounds` must be from 1 to {limits.MOST_OPEN_ROUNDS:,}")
        if not 0 <= self.keep <= limits.MOST_KEPT_TARGETS:
            raise ConfigError(f"`keep` must be from 0 to {limits.MOST_KEPT_TARGETS:,}")
        if self.expire is not None and duration_ms(self.expire) <= 0:
            raise ConfigError('`expire` must be above 0, such as "90d": leave it out for never')
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ConfigError(f'unknown timezone {self.timezone!r}: use a name such as "Europe/Paris"') from None


def with_default(policies: Sequence[Policy]) -> list[Policy]:
    """The policies, followed by the default one unless they leave no stream to it."""
    return [*policies] if any(policy.streams == "*" for policy in policies) else [*policies, Policy()]


def first_match(policies: Sequence[Policy], stream: str) -> int:
    """The index of the policy that applies to a stream. The policies must have come from `with_default`."""
    return next(index for index, policy in enumerate(policies) if fnmatchcase(stream, policy.streams))


def policy_for(policies: Sequence[Policy], stream: str) -> Policy:
    policies = with_default(policies)
    return policies[first_match(policies, stream)]


def duration_ms(text: str) -> int:
    match = re.fullmatch(r"(-?\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", text)
    if not match:
        raise ConfigError(f'{text!r} is not a duration: write it like "500ms", "30s", "5m", "2h" or "1d"')
    return round(float(match[1]) * _UNITS_MS[match[2]])
