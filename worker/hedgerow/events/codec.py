"""Events as bytes: UTF-8 JSON, and what Confluent's serializers write."""

from codecs import BOM_UTF8
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, TypeVar, final

import msgspec
from librt.strings import read_u32_be

from hedgerow.events import rejections
from hedgerow.events.forms import Addressed, is_curve, is_curve_json
from hedgerow.events.limits import CURVE_TARGETS, EVENT_BYTES, NAME_LENGTH
from hedgerow.events.types import Advice, AdviceCurve, Curve, Outcome, OutcomeCurve, Prediction, RejectedError

if TYPE_CHECKING:
    from hedgerow.events.avro import Avro

Event = TypeVar("Event")

_BOM: Final = BOM_UTF8
_FRAME_BYTES: Final = 5  # A zero byte, which starts no JSON text, and a schema's id.

_OPENING_BRACE: Final = 123

_encode_into: Final[Callable[[Prediction, bytearray], None]] = msgspec.json.Encoder().encode_into
_decode_addressed: Final[Callable[[bytes], Addressed]] = msgspec.json.Decoder(Addressed).decode


@final
class Codec:
    """Reading raises `RejectedError`. With Avro, any call may also raise `UnavailableError`."""

    def __init__(self, avro: "Avro | None" = None) -> None:
        self._advice = _Reader(Advice, AdviceCurve, avro, EVENT_BYTES)
        self._outcome = _Reader(Outcome, OutcomeCurve, avro, EVENT_BYTES)
        self._prediction = _Reader(Prediction, None, avro, 2**31)
        self._avro_writer = avro if avro is not None and avro.writes_predictions else None
        self._buffer = bytearray()  # A new one would have to grow eight times for each prediction.

    def advice(self, value: bytes | None) -> Advice | AdviceCurve:
        event = self._advice.read(value)
        return sound_advice(event) if type(event) is Advice else sound_advice_curve(event)

    def outcome(self, value: bytes | None) -> Outcome | OutcomeCurve:
        event = self._outcome.read(value)
        return sound_outcome(event) if type(event) is Outcome else sound_outcome_curve(event)

    def prediction(self, value: bytes | None) -> Prediction:
        prediction: Prediction = self._prediction.read(value)
        return prediction

    def encode(self, prediction: Prediction) -> bytes:
        """Only one thread may call this."""
        if self._avro_writer is not None:
            return self._avro_writer.write(prediction)
        _encode_into(prediction, self._buffer)
        return bytes(self._buffer)


def peek_at_stream(value: bytes | None) -> str | None:
    """The stream of a single event in plain JSON, at a fraction of the cost of decoding it. None for anything else."""
    if value is None or not len(value) or value[0] != _OPENING_BRACE:
        return None
    try:
        return _decode_addressed(value).stream
    except (ValueError, RecursionError):
        return None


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
class _Reader:
    """Reads a topic's single events, and its curves if it has any."""

    def __init__(self, single: type[Any], curve: type[Any] | None, avro: "Avro | None", largest_bytes: int) -> None:
        self._single = single
        self._curve = curve or single
        self._decode_single: Callable[[bytes], Any] = msgspec.json.Decoder(self._single).decode
        self._decode_curve: Callable[[bytes], Any] = msgspec.json.Decoder(self._curve).decode
        self._avro = avro
        self._largest_bytes = largest_bytes

    def read(self, value: bytes | None) -> Any:
        if value is None or not len(value):
            raise RejectedError("malformed", "the record has no value: send a JSON object, as tombstones mean nothing")
        if len(value) > self._largest_bytes:
            raise rejections.too_large(len(value))
        if value[0] == _OPENING_BRACE:
            return self._read_json(value)
        if value[0] == 0 and len(value) > _FRAME_BYTES:
            return self._read_framed(read_u32_be(value, 1), value[_FRAME_BYTES:])
        return self._read_json(value[len(_BOM) :] if value.startswith(_BOM) else value)

    def _read_framed(self, schema_id: int, body: bytes) -> Any:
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
        if fields is None:
            return self._read_json(body)
        return from_fields(self._curve if is_curve(fields) else self._single, fields)

    def _read_json(self, text: bytes) -> Any:
        try:
            return self._decode(text)
        except (ValueError, RecursionError) as error:
            raise rejections.explain_json(error, self._curve if is_curve_json(text) else self._single, text) from None

    def _decode(self, text: bytes) -> Any:
        """A curve fails as a single event, so that those pay nothing to be told apart."""
        try:
            return self._decode_single(text)
        except msgspec.ValidationError:
            if not is_curve_json(text):
                raise
        return self._decode_curve(text)
