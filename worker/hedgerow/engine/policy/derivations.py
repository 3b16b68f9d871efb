"""The `[[total]]` and `[[period]]` tables, as the user wrote them. Each checks what it can by itself."""

from collections import Counter
from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from hedgerow.engine.policy.policy import duration_ms
from hedgerow.errors import ConfigError
from hedgerow.events import limits
from hedgerow.events.types import Name

Unit = Literal["hour", "day", "week", "month"]

HOUR_MS: Final = 3_600_000
DAY_MS: Final = 24 * HOUR_MS

_UNITS: Final[dict[str, Unit]] = {"1h": "hour", "1d": "day", "1w": "week", "7d": "week", "1mo": "month"}
# At their longest, which is when the clocks go back.
_HOURS: Final[dict[Unit, int]] = {"hour": 1, "day": 25, "week": 7 * 24 + 1, "month": 31 * 24 + 1}


class Total(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A stream that is the sum of others, target by target."""

    stream: Name
    parts: Annotated[tuple[Name, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        if len(self.parts) > limits.PARTS:
            problem = f"has {len(self.parts):,} parts, and the most is {limits.PARTS:,}"
            raise ConfigError(f"the total {self.stream!r} {problem}: make it a total of totals")
        if repeated := [name for name, count in Counter(self.parts).items() if count > 1]:
            raise ConfigError(f"the total {self.stream!r} has the part {repeated[0]!r} twice")


class Period(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """For each stream that matches, another that is its mean, sum or maximum over each period."""

    streams: str = "*"
    name: Name
    over: str
    step: str
    by: Literal["mean", "sum", "max"] = "mean"

    def __post_init__(self) -> None:
        about = f"the period {self.name!r}"
        if self.over not in _UNITS:
            raise ConfigError(f'{about} cannot be over {self.over!r}: write "1h", "1d", "1w" or "1mo"')
        whole, whole_ms = ("an hour", HOUR_MS) if self.unit == "hour" else ("a day", DAY_MS)
        step_ms = duration_ms(self.step)
        if step_ms <= 0 or whole_ms % step_ms:
            raise ConfigError(f"{about} has the step {self.step!r}, which does not divide {whole}")
        if (steps := _HOURS[self.unit] * HOUR_MS // step_ms) > limits.PARTS:
            problem = f"has up to {steps:,} parts, and the most is {limits.PARTS:,}"
            raise ConfigError(f"{about} {problem}: take a longer `step`, or a shorter period")

    @property
    def unit(self) -> Unit:
        return _UNITS[self.over]


class Derivations(Struct, frozen=True, omit_defaults=True):
    """All of a deployment's totals and periods."""

    totals: tuple[Total, ...] = ()
    periods: tuple[Period, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.totals or self.periods)


NO_DERIVATIONS: Final = Derivations()
