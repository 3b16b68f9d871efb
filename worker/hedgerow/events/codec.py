"""Events as bytes: UTF-8 JSON, and what Confluent's serializers write."""

import struct
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import msgspec

from hedgerow.events.limits import EVENT_BYTES, NAME_LENGTH
from hedgerow.events.rejections import explain_fields, explain_json, too_large
from hedgerow.events.types import Advice, Outcome, PlainAdvice, Prediction, RejectedError
from hedgerow.ports import Message

if TYPE_CHECKING:
    from hedgerow.events.avro import Avro

Event = TypeVar("Event", Advice, Outcome, Prediction)
Plain = TypeVar("Plain")

_FRAME = struct.Struct(">xI")  # A zero byte, which starts no JSON text, and a schema's id.


class Codec:
    """Reading raises `RejectedError`. With Avro, any call may also raise `UnavailableError`."""

    def __init__(self, avro: "Avro | None" = None) -> None:
        self._avro = avro
        self._encode = msgspec.json.Encoder().encode
        self._plain_advice = msgspec.json.Decoder(PlainAdvice).decode
        self._plain_outcome = msgspec.json.Decoder(Outcome).decode
        self.advice = _Reader(Advice, avro, EVENT_BYTES).read
        self.outcome = _Reader(Outcome, avro, EVENT_BYTES).read
        self.prediction = _Reader(Prediction, avro, 2**31).read

    def plain_advice(self, messages: Sequence[Message]) -> list[PlainAdvice | None]:
        """Each message's event where it is plain JSON. For any other it gives None, and `advice` says more."""
        return _decode_all(self._plain_advice, messages)

    def plain_outcomes(self, messages: Sequence[Message]) -> list[Outcome | None]:
        return _decode_all(self._plain_outcome, messages)

    def predictions(self, predictions: list[Prediction]) -> list[bytes]:
        if predictions and self._avro and self._avro.writes_predictions:
            frame, write = _FRAME.pack(self._avro.prediction_schema_id), self._avro.write
            return [frame + write(prediction) for prediction in predictions]
        return list(map(self._encode, predictions))


def checked(plain: PlainAdvice | None) -> Advice | None:
    """The same advice, if its experts' names are sound."""
    if plain is None or "" in plain.forecasts or max(map(len, plain.forecasts), default=0) > NAME_LENGTH:
        return None
    return Advice(plain.stream, plain.target, cast(Any, plain.forecasts), plain.horizon, plain.complete)


def _decode_all(decode: Callable[[bytes], Plain], messages: Sequence[Message]) -> list[Plain | None]:
    values = [message.value() or b"" for message in messages]
    if values and max(map(len, values)) > EVENT_BYTES:
        return [None] * len(values)
    events: list[Plain | None] = []
    decoded = map(decode, values)
    while len(events) < len(values):
        try:
            events += decoded  # After an error, it goes on with the next value.
        except (ValueError, RecursionError):
            events.append(None)
    return events


def from_fields(kind: type[Event], fields: Any) -> Event:
    """An event from Python's plain values, checked as its JSON would be."""
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise explain_fields(error, kind, fields) from None


class _Reader(Generic[Event]):
    def __init__(self, kind: type[Event], avro: "Avro | None", largest_bytes: int) -> None:
        self._kind: type[Event] = kind
        self._decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(kind)
        self._avro, self._largest_bytes = avro, largest_bytes

    def read(self, value: bytes | None) -> Event:
        if not value:
            raise RejectedError("malformed", "the record has no value: send a JSON object, as tombstones mean nothing")
        if len(value) > self._largest_bytes:
            raise too_large(len(value))
        try:
            return self._decoder.decode(value)
        except (ValueError, RecursionError):
            pass  # Other formats are looked for only now, so that plain JSON does not pay for them.
        if value[0] == 0 and len(value) > _FRAME.size:
            return self._read_framed(_FRAME.unpack_from(value)[0], value[_FRAME.size :])
        return self._read_json(value.removeprefix(BOM_UTF8))

    def _read_framed(self, schema_id: int, body: bytes) -> Event:
        looks_like_json = body.lstrip().startswith(b"{")
        if looks_like_json:
            with suppress(ValueError, RecursionError):  # Sound JSON needs no registry, and does not wait for one.
                return self._decoder.decode(body)
        if self._avro is None and not looks_like_json:
            message = f"the value is not UTF-8 JSON. If it is Avro with the schema id {schema_id}, set [registry] url"
            raise RejectedError("malformed", message)
        if self._avro is None or (fields := self._avro.read(schema_id, body)) is None:
            return self._read_json(body)
        return from_fields(self._kind, fields)

    def _read_json(self, text: bytes) -> Event:
        try:
            return self._decoder.decode(text)
        except (ValueError, RecursionError) as error:
            raise explain_json(error, self._kind, text) from None
