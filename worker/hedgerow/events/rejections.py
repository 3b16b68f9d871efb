"""Turns a decoder's error into a dead letter's reason, and a short message that says what to mend."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from hedgerow.events.limits import CURVE_TARGETS, EVENT_BYTES, LARGEST_NUMBER, NAME_LENGTH
from hedgerow.events.types import Advice, AdviceCurve, Forecast, Outcome, OutcomeCurve, Prediction, RejectedError

_NAME = f"text of 1 to {NAME_LENGTH} characters"
_NUMBER = f"a number within ±{LARGEST_NUMBER:g}"
_NO_NAN = "send null for NaN or no number"
_RULES = {
    "stream": _NAME,
    "target": 'an ISO 8601 time such as "2026-01-05T18:00:00Z", or a 64-bit integer with no decimal point',
    "forecasts": f'an object such as {{"gam": 71200.0}}, whose keys are {_NAME}',
    "horizon": f"a 64-bit integer with no decimal point, or {_NAME}",
    "complete": "true or false",
    "withdraw": "true or false",
    "value": f"{_NUMBER}, or a class as {_NAME} ({_NO_NAN})",
}
_RULES |= {f"{field}s": f"a list, each item {_RULES[field]}" for field in ("target", "horizon", "value")}
_KINDS: dict[type, str] = {
    Advice: "advice",
    AdviceCurve: "a curve of advice",
    Outcome: "each outcome",
    OutcomeCurve: "a curve of outcomes",
    Prediction: "each prediction",
}
_FORECAST = f"{_NUMBER}, or an object of such numbers by class or level ({_NO_NAN})"
_EXCERPT_BYTES = 20


class _LooseAdvice(msgspec.Struct):
    forecasts: dict[str, msgspec.Raw]


class _OneForecast(msgspec.Struct):
    """msgspec remembers how to check a struct, and would work a bare union out again for each expert."""

    forecast: Forecast | None


class _OneCurve(msgspec.Struct):
    forecast: list[Forecast | None]


def too_large(size: int) -> RejectedError:
    message = f"the event has {size} bytes, and may have at most {EVENT_BYTES}"
    return RejectedError("limit", f"{message}: leave out what Hedgerow does not read, or split its targets or experts")


def too_many_targets() -> RejectedError:
    return RejectedError("limit", f"a curve may have at most {CURVE_TARGETS:,} targets: send it in several parts")


def wrong_length(field: str, length: int, targets: int) -> RejectedError:
    message = f"{field} must have an item for each target, but has {length:,} for {targets:,}: fill gaps with null"
    return RejectedError("malformed", message)


def wrong_forecast_count(expert: str, length: int, targets: int) -> RejectedError:
    return wrong_length(f"the list of {_quoted(expert)} in `forecasts`", length, targets)


def two_kinds_of_horizon() -> RejectedError:
    return RejectedError(
        "malformed", "give `horizon` for all of a curve's targets, or `horizons` for each, but not both"
    )


def bad_expert_name(name: str) -> RejectedError:
    return RejectedError("malformed", f"`forecasts` must be {_RULES['forecasts']}: {_quoted(name)} is not")


def valued_withdrawal() -> RejectedError:
    message = "a withdrawal has no value: send null to withdraw the outcome, or leave `withdraw` out to correct it"
    return RejectedError("invalid_value", message)


def explain_json(error: Exception, kind: type[Any], text: bytes) -> RejectedError:
    if isinstance(error, RecursionError):
        return RejectedError("malformed", "the JSON is nested too deeply: leave out what Hedgerow does not read")
    if isinstance(error, UnicodeDecodeError):
        return RejectedError("malformed", "the value is not valid UTF-8: encode the JSON as UTF-8")
    if isinstance(error, msgspec.ValidationError):
        return _explain(str(error), kind, lambda: _bad_expert_in_json(text, kind))
    problem = str(error).removeprefix("JSON is malformed: ")
    at = int(found[1]) if (found := re.search(r"\(byte (\d+)\)", problem)) else len(text)
    if re.search(rb"(?i)[:,\[\s]-?(nan|inf|infinity)\b", text[max(at - 6, 0) : at + 10]):
        return RejectedError("malformed", "NaN and Infinity are not JSON: send null where there is no number")
    near = text[max(at - _EXCERPT_BYTES, 0) : at + _EXCERPT_BYTES].decode(errors="replace")
    return RejectedError("malformed", f"the value must be one JSON object in UTF-8: {problem}, near {near!r}")


def explain_fields(error: msgspec.ValidationError, kind: type[Any], fields: Any) -> RejectedError:
    return _explain(str(error), kind, lambda: _bad_expert(fields["forecasts"], _check_plain, kind))


def _explain(problem: str, kind: type[Any], bad_expert: Callable[[], str | None]) -> RejectedError:
    cause, _, place = problem.partition(" - at ")
    field = found[1] if (found := re.search(r"\$\.(\w+)", place)) else None
    if index := re.search(r"\[(\d+)\]", place):
        cause += f", at index {index[1]}"
    if "$.forecasts[" in place:
        whose = "a forecast" if (expert := bad_expert()) is None else f"the forecast of {_quoted(expert)}"
        rule = f"a list, each item {_FORECAST}" if kind is AdviceCurve else _FORECAST
        return RejectedError("invalid_value", f"{whose} must be {rule}: {cause}")
    if field in _RULES:
        message = f"`{field}` must be {_RULES[field]}: {cause}"
        is_value = field in ("value", "target") or (field in ("values", "targets") and index is not None)
        return RejectedError("invalid_value" if is_value else "malformed", message)
    required = ", ".join(f"`{each.name}`" for each in msgspec.structs.fields(kind) if each.required)
    return RejectedError("malformed", f"on this topic, {_KINDS[kind]} must be an object with {required}: {problem}")


def _bad_expert_in_json(text: bytes, kind: type[Any]) -> str | None:
    with suppress(ValueError, RecursionError):
        return _bad_expert(msgspec.json.decode(text, type=_LooseAdvice).forecasts, _check_raw, kind)
    return None


def _bad_expert(forecasts: Mapping[str, Any], check: Callable[[Any, type[Any]], object], kind: type[Any]) -> str | None:
    """msgspec's messages leave out the keys of a dictionary."""
    for expert, forecast in forecasts.items():
        try:
            check(forecast, _OneCurve if kind is AdviceCurve else _OneForecast)
        except msgspec.ValidationError:
            return expert
    return None


def _check_raw(forecast: msgspec.Raw, holder: type[Any]) -> object:
    return msgspec.json.decode(b'{"forecast":%b}' % forecast, type=holder)


def _check_plain(forecast: Any, holder: type[Any]) -> object:
    return msgspec.convert({"forecast": forecast}, holder)


def _quoted(name: str) -> str:
    quoted = repr(name)
    return quoted if len(quoted) <= 100 else f"{quoted[:100]}..."
