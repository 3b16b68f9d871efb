"""Events as bytes."""

import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from hedgerow.engine import limits
from hedgerow.engine.events import Advice, Forecast, Outcome, Prediction, RejectedError

Event = TypeVar("Event", Advice, Outcome)


class Codec:
    """UTF-8 JSON."""

    def __init__(self) -> None:
        self._advice, self._outcome = msgspec.json.Decoder(Advice), msgspec.json.Decoder(Outcome)
        self._encode = msgspec.json.Encoder().encode

    def advice(self, value: bytes | None) -> Advice:
        return _decode(self._advice, value)

    def outcome(self, value: bytes | None) -> Outcome:
        return _decode(self._outcome, value)

    def predictions(self, predictions: list[Prediction]) -> list[bytes]:
        return list(map(self._encode, predictions))


def _decode(decoder: msgspec.json.Decoder[Event], value: bytes | None) -> Event:
    if not value:
        raise RejectedError("malformed", "the record has no value: send a JSON object, since tombstones mean nothing")
    if len(value) > limits.EVENT_BYTES:
        raise RejectedError("limit", f"an event may have at most {limits.EVENT_BYTES} bytes: split its forecasts")
    try:
        return decoder.decode(value)
    except (ValueError, RecursionError) as error:
        raise _explain(error, value) from None


def _explain(error: Exception, value: bytes) -> RejectedError:
    problem = str(error)
    if isinstance(error, RecursionError):
        return RejectedError("malformed", "the JSON is nested too deeply")
    if isinstance(error, UnicodeDecodeError):
        return RejectedError("malformed", "the value is not valid UTF-8")
    if not isinstance(error, msgspec.ValidationError):
        if re.search(rb"[:,\[]\s*-?(NaN|nan|Infinity|inf)\b", value):
            return RejectedError("malformed", "NaN and Infinity are not JSON: send null where there is no number")
        return RejectedError("malformed", f"the value must be one JSON object in UTF-8: {problem}")
    if "$.forecasts[" in problem:
        whose = f"the forecast of {expert[:300]!r}" if (expert := _first_bad_expert(value)) else "a forecast"
        return RejectedError("invalid_value", f"{whose} is invalid (send null where there is no number): {problem}")
    return RejectedError("invalid_value" if re.search(r"\$\.(value|target)", problem) else "malformed", problem)


class _LooseAdvice(msgspec.Struct):
    forecasts: dict[str, msgspec.Raw]


def _first_bad_expert(value: bytes) -> str | None:
    """msgspec's messages leave out the keys of a dictionary."""
    with suppress(ValueError, RecursionError):
        for expert, forecast in msgspec.json.decode(value, type=_LooseAdvice).forecasts.items():
            try:
                msgspec.json.decode(forecast, type=Forecast | None)
            except msgspec.ValidationError:
                return expert
    return None
