"""Events as bytes: UTF-8 JSON, and what Confluent's serializers write."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, Generic, TypeVar, final

import msgspec
from librt.strings import read_u32_be

from hedgerow.events import rejections
from hedgerow.events.limits import CURVE_TARGETS, EVENT_BYTES, NAME_LENGTH
from hedgerow.events.types import Advice, AdviceCurve, Curve, Outcome, OutcomeCurve, Prediction, RejectedError

if TYPE_CHECKING:
    from hedgerow.events.avro import Avro

Event = TypeVar("Event")

_BOM: Final = BOM_UTF8
_FRAME_BYTES: Final = 5  # A zero byte, which starts no JSON text, and a schema's id.


@final
class Codec:
    """Reading raises `RejectedError`. With Avro, any call may also raise `UnavailableError`."""

    def __init__(self, avro: "Avro | None" = None) -> None:
        self._advice = _Reader(Advice, avro, EVENT_BYTES)
        self._outcome = _Reader(Outcome, avro, EVENT_BYTES)
        self._prediction = _Reader(Prediction, avro, 2**31)
        self._encode: Callable[[Prediction], bytes] = msgspec.json.Encoder().encode
        if avro is not None and avro.writes_predictions:
            self._encode = avro.write

    def advice(self, value: bytes | None) -> Advice:
        return sound_advice(self._advice.read(value))

    def outcome(self, value: bytes | None) -> Outcome:
        return sound_outcome(self._outcome.read(value))

    def prediction(self, value: bytes | None) -> Prediction:
        return self._prediction.read(value)

    def encode(self, prediction: Prediction) -> bytes:
        return self._encode(prediction)


def from_fields(kind: type[Event], fields: Any) -> Event:
    """An event from Python's plain values, checked as its JSON would be."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise rejections.explain_fields(error, kind, fields) from None


def sound_advice(advice: Advice) -> Advice:
    """This and the next three check what no field's type can say."""
    _check_names(advice.forecasts)
    return advice


def sound_outcome(outcome: Outcome) -> Outcome:
    if outcome.withdraw and outcome.value is not None:
        raise rejections.valued_withdrawal()
    return outcome


def sound_advice_curve(curve: AdviceCurve) -> AdviceCurve:
    count = _count_targets(curve)
    _check_names(curve.forecasts)
    for expert, forecasts in curve.forecasts.items():
        if len(forecasts) != count:
            raise rejections.wrong_forecast_count(expert, len(forecasts), count)
    if curve.horizons is not None and curve.horizon is not None:
        raise rejections.two_kinds_of_horizon()
    if curve.horizons is not None and len(curve.horizons) != count:
        raise rejections.wrong_length("`horizons`", len(curve.horizons), count)
    return curve


def sound_outcome_curve(curve: OutcomeCurve) -> OutcomeCurve:
    count = _count_targets(curve)
    if len(curve.values) != count:
        raise rejections.wrong_length("`values`", len(curve.values), count)
    if curve.withdraw and curve.values.count(None) < count:
        raise rejections.valued_withdrawal()
    return curve


def _check_names(forecasts: dict[str, Any]) -> None:
    for expert in forecasts:
        if not 0 < len(expert) <= NAME_LENGTH:
            raise rejections.bad_expert_name(expert)


def _count_targets(curve: Curve) -> int:
    if len(curve.targets) > CURVE_TARGETS:
        raise rejections.too_many_targets()
    return len(curve.targets)


@final
class _Reader(Generic[Event]):
    def __init__(self, kind: type[Event], avro: "Avro | None", largest_bytes: int) -> None:
        self._kind = kind
        self._decode: Callable[[bytes], Event] = msgspec.json.Decoder(kind).decode
        self._avro = avro
        self._largest_bytes = largest_bytes

    def read(self, value: bytes | None) -> Event:
        if value is None or not len(value):
            raise RejectedError("malformed", "the record has no value: send a JSON object, as tombstones mean nothing")
        if len(value) > self._largest_bytes:
            raise rejections.too_large(len(value))
        if value[0] == 0 and len(value) > _FRAME_BYTES:
            return self._read_framed(read_u32_be(value, 1), value[_FRAME_BYTES:])
        return self._read_json(value[len(_BOM) :] if value.startswith(_BOM) else value)

    def _read_framed(self, schema_id: int, body: bytes) -> Event:
        looks_like_json = body.lstrip().startswith(b"{")
        if looks_like_json:
            try:
                return self._decode(body)  # Sound JSON needs no registry, and does not wait for one.
            except (ValueError, RecursionError):
                pass
        if self._avro is None and not looks_like_json:
            message = f"the value is not UTF-8 JSON. If it is Avro with the schema id {schema_id}, set [registry] url"
            raise RejectedError("malformed", message)
        fields = None if self._avro is None else self._avro.read(schema_id, body)
        return self._read_json(body) if fields is None else from_fields(self._kind, fields)

    def _read_json(self, text: bytes) -> Event:
        try:
            return self._decode(text)
        except (ValueError, RecursionError) as error:
            raise rejections.explain_json(error, self._kind, text) from None
