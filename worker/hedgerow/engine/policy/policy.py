"""Policies: how the streams that match a pattern are combined."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import time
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
    keep: int | str | None = None
    gate: str | dict[Name, str] | None = None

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
        if isinstance(self.keep, str) and duration_ms(self.keep) <= 0:
            raise ConfigError('`keep` must be a duration above 0, such as "45d", or a number of targets')
        if isinstance(self.keep, int) and not 0 <= self.keep <= limits.MOST_KEPT_TARGETS:
            raise ConfigError(f'`keep` must be from 0 to {limits.MOST_KEPT_TARGETS:,}, or a duration such as "45d"')
        for gate in self.gate.values() if isinstance(self.gate, dict) else () if self.gate is None else [self.gate]:
            parse_gate(gate)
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


def parse_gate(text: str) -> tuple[int, time] | int:
    """A gate as so many days before the target's date and a time of day, or else as milliseconds before the target."""
    with suppress(ValueError):
        if match := re.fullmatch(r"D(?:-(\d{1,4}))? (\d\d?):(\d\d)(?::(\d\d))?", text, re.IGNORECASE):
            days, hour, minute, second = (int(part or 0) for part in match.groups())
            return days, time(hour, minute, second)
        if (lead_ms := duration_ms(text)) >= 0:
            return lead_ms
    raise ConfigError(
        f'{text!r} is not a gate: write it like "D-1 11:00", or like "45m" for that long before the target'
    )


def duration_ms(text: str) -> int:
    match = re.fullmatch(r"(-?\d{1,9}(?:\.\d+)?) ?(ms|s|m|h|d)", text)
    if not match:
        raise ConfigError(f'{text!r} is not a duration: write it like "500ms", "30s", "5m", "2h" or "1d"')
    return round(float(match[1]) * _UNITS_MS[match[2]])
