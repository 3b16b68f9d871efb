"""Events from the values that forecasting code has at hand: Python's, numpy's and pandas'."""

import math
import sys
from datetime import date
from decimal import Decimal
from typing import Any

from hedgerow.events.codec import from_fields, with_one_meaning, with_sound_names
from hedgerow.events.targets import parse_time
from hedgerow.events.types import Advice, Outcome, RejectedError


def advice(stream: Any, target: Any, forecasts: Any, horizon: Any, complete: Any) -> Advice:
    fields = {**_round(stream, target), "horizon": _label(horizon), "complete": _scalar(complete)}
    fields["forecasts"] = _numbers(forecasts, depth=2)
    return with_sound_names(from_fields(Advice, fields))


def outcome(stream: Any, target: Any, value: Any, withdraw: Any = False) -> Outcome:
    fields = {**_round(stream, target), "value": _number(value), "withdraw": _scalar(withdraw)}
    return with_one_meaning(from_fields(Outcome, fields))


def _round(stream: Any, target: Any) -> dict[str, Any]:
    if isinstance(target := _label(target), str):
        parse_time(target[:65], "UTC")  # Only for its error. The worker knows the policy's timezone.
    return {"stream": _name(stream), "target": target}


def _numbers(value: Any, depth: int) -> Any:
    """A number, or numbers by name in mappings that are nested up to this deep."""
    if isinstance(value, float) or not depth or not hasattr(value, "items"):
        return _number(value)
    converted: dict[Any, Any] = {}
    for key, item in value.items():
        if (name := _name(key)) in converted:
            raise RejectedError("malformed", f"the name {name!r} is given twice: keep one value for it")
        converted[name] = _numbers(item, depth - 1)
    return converted


def _name(value: Any) -> Any:
    """Streams, classes and levels may be given as numbers. The class 1, 1.0 or True is "1", as its outcome is."""
    if type(value) is str:
        return value
    name = _label(_number(value))
    if isinstance(name, float):
        return str(value)  # A float32 prints as 0.1, and converts to 0.10000000149.
    return str(name) if isinstance(name, int) else name


def _number(value: Any) -> Any:
    value = _scalar(value)
    return int(value) if isinstance(value, bool) else value


def _label(value: Any) -> Any:
    """pandas turns integers into floats when they share a row with floats, or a column with a gap."""
    value = _scalar(value)
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value


def _scalar(value: Any) -> Any:
    """As JSON would hold it. What has no such form is left for the event's check to name."""
    if isinstance(value, (float, Decimal)):
        return None if math.isnan(value) else float(value)
    if isinstance(value, str):
        return str.__str__(value)  # Also the text of an enum's member, and of a numpy string.
    # Nobody holds a value from a library that has not been imported.
    if (pd := sys.modules.get("pandas")) and (value is pd.NA or value is pd.NaT):
        return None
    if isinstance(value, date):
        return value.isoformat()
    if (np := sys.modules.get("numpy")) and isinstance(value, (np.ndarray, np.generic)) and value.size == 1:
        return _from_numpy(np, value)
    return value


def _from_numpy(np: Any, value: Any) -> Any:
    if np.ma.is_masked(value):
        return None
    match value.dtype.kind:
        case "M":  # `item` would give nanoseconds as an integer, which is another kind of target.
            return None if np.isnat(value).all() else str(value.flat[0])
        case "m" | "c":
            return value
        case "f":
            return _scalar(float(value.item()))
    return _scalar(value.item())
