"""The events that users send and read."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from hedgerow.errors import HedgerowError
from hedgerow.events.limits import CURVE_TARGETS, LARGEST_NUMBER, NAME_LENGTH

Name = Annotated[str, Meta(min_length=1, max_length=NAME_LENGTH)]
Number = Annotated[float, Meta(ge=-LARGEST_NUMBER, le=LARGEST_NUMBER)]
Integer = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Target = Annotated[str, Meta(max_length=64)] | Integer
Forecast = Number | dict[Name, Number]

# msgspec reuses a dictionary's keys only if it need not check them, so the codec checks the experts' names.
_BY_EXPERT = Meta(extra_json_schema={"propertyNames": {"maxLength": NAME_LENGTH, "minLength": 1}})
Targets = Annotated[
    list[Target],
    Meta(min_length=1, extra_json_schema={"maxItems": CURVE_TARGETS}),  # The codec calls one too many a limit.
    Meta(description="ISO 8601 times or dates, or 64-bit integers. The other lists have an item for each."),
]

Reason = Literal["malformed", "invalid_value", "late_advice", "conflicting_outcome", "limit"]


class Advice(Struct, gc=False, omit_defaults=True):
    """What one or more experts forecast for a stream's target."""

    stream: Annotated[Name, Meta(description="What is forecast.")]
    target: Annotated[Target, Meta(description="An ISO 8601 time or date, or a 64-bit integer.")]
    forecasts: Annotated[
        dict[str, Forecast | None],
        _BY_EXPERT,
        Meta(description="By expert: a number, class probabilities, quantiles, or null to sit the round out."),
    ]
    horizon: Annotated[Name | Integer | None, Meta(description="Each horizon has a learner of its own.")] = None
    complete: Annotated[bool, Meta(description="Publish now, without waiting for other experts.")] = False


class Outcome(Struct, gc=False, omit_defaults=True):
    """What happened. It settles the target's rounds at every horizon."""

    stream: Annotated[Name, Meta(description="What was forecast.")]
    target: Annotated[Target, Meta(description="An ISO 8601 time or date, or a 64-bit integer.")]
    value: Annotated[Number | Name | None, Meta(description="A number, a class, or null for a missing reading.")]
    withdraw: Annotated[bool, Meta(description="Take the target's outcome back. The value must be null.")] = False


class AdviceCurve(Struct, gc=False, omit_defaults=True):
    """Advice for many targets, such as a model's run. It means what its single events would, in order."""

    stream: Annotated[Name, Meta(description="What is forecast.")]
    targets: Targets
    forecasts: Annotated[
        dict[str, list[Forecast | None]],
        _BY_EXPERT,
        Meta(description="By expert: for each target a number, class probabilities, quantiles, or null."),
    ]
    horizons: Annotated[list[Name | Integer | None] | None, Meta(description="A horizon for each target.")] = None
    horizon: Annotated[Name | Integer | None, Meta(description="One horizon for all, in place of `horizons`.")] = None
    complete: Annotated[bool, Meta(description="Publish now, without waiting for other experts.")] = False


class OutcomeCurve(Struct, gc=False, omit_defaults=True):
    """The outcomes of many targets, such as a day's readings. It means what its single events would, in order."""

    stream: Annotated[Name, Meta(description="What was forecast.")]
    targets: Targets
    values: Annotated[list[Number | Name | None], Meta(description="For each target a number, a class, or null.")]
    withdraw: Annotated[bool, Meta(description="Take the targets' outcomes back. Every value must be null.")] = False


Curve = AdviceCurve | OutcomeCurve


class Overridden(Struct, gc=False):
    """What an override has replaced, and why."""

    reason: str
    combined: Annotated[float, Meta(description="What would have been published without it.")]


class Prediction(Struct, gc=False, omit_defaults=True):
    """The combined forecast of one round. The highest revision is the one that is scored."""

    stream: Name
    target: Annotated[Target, Meta(description="A time in UTC, or the advice's integer.")]
    revision: Annotated[int, Meta(ge=0, description="Counts the round's predictions from 0.")]
    value: Annotated[float | dict[str, float], Meta(description="In the shape of the forecasts.")]
    weights: Annotated[dict[str, float], Meta(description="Of every awake expert that was not set aside.")]
    bias: Annotated[float, Meta(description="Added to the weighted sum of the forecasts.")]
    complete: Annotated[bool, Meta(description="Whether the round was complete.")]
    horizon: Annotated[Name | Integer | None, Meta(description="The advice's horizon, where it has one.")] = None
    set_aside: Annotated[list[str] | None, Meta(description="The experts whose forecasts were judged absurd.")] = None
    intervals: Annotated[
        dict[str, tuple[float, float]] | None, Meta(description="Lower and upper bounds, by coverage.")
    ] = None
    exceedance: Annotated[
        dict[str, float] | None, Meta(description="By threshold, the probability that the outcome is above it.")
    ] = None
    issued: Annotated[str | None, Meta(description="The timestamp of the event that led to it, in UTC.")] = None
    missing: Annotated[list[str] | None, Meta(description="The expected experts who had not reported.")] = None
    override: Annotated[Overridden | None, Meta(description="Present where `value` was set by hand.")] = None
    parts: Annotated[
        dict[str, float] | None, Meta(description="A total's parts, moved so that they add up to `value`.")
    ] = None


class RejectedError(HedgerowError):
    """An event that cannot be used. It has changed nothing, and the worker makes it a dead letter."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[type["RejectedError"], tuple[Reason, str]]:
        """So that it can leave a process pool."""
        return type(self), (self.reason, str(self))


class SettledError(RejectedError):
    """Advice for a round that its learner may have scored already. In replayed history, it is a repeat."""


class MissedError(RejectedError):
    """Advice for a settled target, at a horizon that has no learner. Its round was never seen, and cannot be scored."""
