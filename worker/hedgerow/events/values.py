"""Events from the values that forecasting code has at hand: Python's, numpy's and pandas'."""

import math
import sys
from collections.abc import Iterable, Mapping, Set
from datetime import date
from decimal import Decimal
from itertools import islice
from typing import Any

from msgspec import UNSET

from hedgerow.events.codec import from_fields, sound_advice, sound_advice_curve, sound_outcome, sound_outcome_curve
from hedgerow.events.limits import CURVE_TARGETS
from hedgerow.events.pairing import check_pairing
from hedgerow.events.rejections import too_many_targets
from hedgerow.events.targets import parse_time
from hedgerow.events.types import Advice, AdviceCurve, Outcome, OutcomeCurve, RejectedError


def advice(stream: Any, target: Any, forecasts: Any, horizon: Any, complete: Any) -> Advice:
    fields = {
        "stream": _name(stream),
        "target": _target(target),
        "forecasts": _numbers(forecasts, depth=2),
        "horizon": _label(horizon),
        "complete": _scalar(complete),
    }
    return sound_advice(from_fields(Advice, fields))


def outcome(stream: Any, target: Any, value: Any, withdraw: Any = False) -> Outcome:
    """Only a withdrawal may leave its value unset. Otherwise a forgotten one would pass for a missing reading."""
    withdraw = _scalar(withdraw)
    if value is UNSET and withdraw is not True:
        raise TypeError("`observe` needs a value, None for a missing reading, or withdraw=True")
    fields = {
        "stream": _name(stream),
        "target": _target(target),
        "value": None if value is UNSET else _number(value),
        "withdraw": withdraw,
    }
    return sound_outcome(from_fields(Outcome, fields))


def advice_curve(
    stream: Any, targets: Any, forecasts: Any, horizons: Any = None, horizon: Any = None, complete: Any = False
) -> AdviceCurve:
    """Lists, arrays and series are paired by position. `forecasts` has one for each expert, and may be a frame."""
    forecasts = _by_expert(forecasts)
    fields = {
        "stream": _name(stream),
        "targets": [_target(each) for each in _items(targets, "`targets`")],
        "forecasts": {
            expert: [_numbers(each, depth=1) for each in _items(column, _forecasts_of(expert))]
            for expert, column in forecasts.items()
        },
        "horizons": None if horizons is None else [_label(each) for each in _items(horizons, "`horizons`")],
        "horizon": _label(horizon),
        "complete": _scalar(complete),
    }
    curve = sound_advice_curve(from_fields(AdviceCurve, fields))
    columns = {_forecasts_of(expert): column for expert, column in forecasts.items()}
    check_pairing(curve.targets, targets, {**columns, "`horizons`": horizons})
    return curve


def outcome_curve(stream: Any, targets: Any, values: Any = None, withdraw: Any = False) -> OutcomeCurve:
    """A withdrawal needs no values."""
    spelled = [_target(each) for each in _items(targets, "`targets`")]
    withdraw = _scalar(withdraw)
    if values is None and withdraw is True:
        values = [None] * len(spelled)
    fields = {
        "stream": _name(stream),
        "targets": spelled,
        "values": [_number(each) for each in _items(values, "`values`")],
        "withdraw": withdraw,
    }
    curve = sound_outcome_curve(from_fields(OutcomeCurve, fields))
    check_pairing(curve.targets, targets, {"`values`": values})
    return curve


def _target(value: Any) -> Any:
    if isinstance(target := _label(value), str):
        parse_time(target[:65], "UTC")  # Only for its error. The worker knows the policy's timezone.
    return target


def _by_expert(table: Any) -> dict[Any, Any]:
    if (pl := sys.modules.get("polars")) and isinstance(table, pl.DataFrame):
        table = table.to_dict()
    if not hasattr(table, "items"):
        raise RejectedError("malformed", "`forecasts` must be a dictionary or a frame, with a column for each expert")
    columns: dict[Any, Any] = {}
    for key, column in table.items():
        columns[_new_name(key, columns)] = column
    return columns


def _forecasts_of(expert: Any) -> str:
    return f"the forecasts of {expert!r}"


def _items(column: Any, what: str) -> list[Any]:
    """Those of a list, an array, a series or an index."""
    is_table = hasattr(type(column), "columns")  # It would yield its columns, as a mapping would its keys.
    is_scalar = isinstance(column, (str, bytes)) or not isinstance(column, Iterable) or getattr(column, "ndim", 1) == 0
    if is_table or is_scalar or isinstance(column, (Mapping, Set)):
        raise RejectedError("malformed", f"{what} must be a list, an array or a series, not {type(column).__name__}")
    is_array = (np := sys.modules.get("numpy")) and isinstance(column, np.ndarray)
    if is_array and column.ndim == 1 and column.dtype.kind in "fiub":
        column = column[: CURVE_TARGETS + 1].tolist()  # Far quicker than numpy's scalars, one by one.
    items = list(islice(column, CURVE_TARGETS + 1))
    if len(items) > CURVE_TARGETS:
        raise too_many_targets()
    return items


def _numbers(value: Any, depth: int) -> Any:
    """A number, or numbers by name in mappings that are nested up to this deep."""
    if isinstance(value, float) or not depth or not hasattr(value, "items"):
        return _number(value)
    converted: dict[Any, Any] = {}
    for key, item in value.items():
        converted[_new_name(key, converted)] = _numbers(item, depth - 1)
    return converted


def _new_name(key: Any, taken: dict[Any, Any]) -> Any:
    if (name := _name(key)) in taken:
        raise RejectedError("malformed", f"the name {name!r} is given twice: keep one value for it")
    return name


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
