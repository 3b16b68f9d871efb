"""Avro records, under schemas that a registry holds."""

import json
from datetime import date
from functools import cached_property, lru_cache
from io import BytesIO
from typing import Any, cast

import fastavro
import msgspec
from cachetools import TTLCache

from hedgerow.events.avro_bounds import check_bounded
from hedgerow.events.avro_schemas import avro_schema
from hedgerow.events.types import Prediction, RejectedError
from hedgerow.ports import SchemaRegistry

_REMEMBERED_SCHEMAS = 1024
_REFUSED_FOR_S = 5  # An id that is unknown now may be given to the next schema.


class Avro:
    def __init__(self, registry: SchemaRegistry, predictions_topic: str, writes_predictions: bool) -> None:
        self.writes_predictions = writes_predictions
        self._registry, self._subject = registry, f"{predictions_topic}-value"
        self._prediction_schema = fastavro.parse_schema(avro_schema(Prediction))
        self._schema = lru_cache(_REMEMBERED_SCHEMAS)(self._find_schema)
        self._refusals: TTLCache[int, str] = TTLCache(_REMEMBERED_SCHEMAS, _REFUSED_FOR_S)

    @cached_property
    def prediction_schema_id(self) -> int:
        return self._registry.register(self._subject, json.dumps(avro_schema(Prediction)))

    def write(self, prediction: Prediction) -> bytes:
        """With its frame: a zero byte, and the schema's id."""
        body = BytesIO()
        body.write(self.prediction_schema_id.to_bytes(5))
        fields = msgspec.structs.asdict(prediction)
        if prediction.override is not None:
            fields["override"] = msgspec.structs.asdict(prediction.override)
        fastavro.schemaless_writer(body, self._prediction_schema, fields)
        return body.getvalue()

    def read(self, schema_id: int, body: bytes) -> dict[str, Any] | None:
        """The record's fields as JSON would hold them, or None where the schema is a JSON Schema."""
        if (schema := self._schema(schema_id)) is None:
            return None
        reader = BytesIO(body)
        try:
            fields: Any = fastavro.schemaless_reader(reader, schema)
        except Exception:  # Bytes that do not fit raise EOFError, IndexError, OverflowError and others.
            fields = None
        if fields is None or reader.read(1):
            message = f"the value is not one Avro record of the schema {schema_id}"
            raise RejectedError("malformed", f"{message}: check that its producer uses the worker's registry")
        if "target" in fields:
            fields["target"] = _spelled(fields["target"])
        if isinstance(fields.get("targets"), list):
            fields["targets"] = [_spelled(target) for target in fields["targets"]]
        for flag in ("complete", "withdraw"):
            if fields.get(flag) is None:  # An optional field is null in Avro where JSON would leave it out.
                fields.pop(flag, None)
        return cast("dict[str, Any]", fields)

    def _find_schema(self, schema_id: int) -> Any:
        if refusal := self._refusals.get(schema_id):
            raise RejectedError("malformed", refusal)
        try:
            return self._fetch(schema_id)
        except RejectedError as error:
            self._refusals[schema_id] = str(error)
            raise

    def _fetch(self, schema_id: int) -> Any:
        if (schemas := self._registry.schemas(schema_id)) is None:
            message = f"the registry has no schema {schema_id}: send UTF-8 JSON, or Avro through the worker's registry"
            raise RejectedError("malformed", message)
        if schemas[-1].schema_type == "JSON":
            return None
        try:
            if schemas[-1].schema_type not in (None, "AVRO"):
                raise ValueError(f"it is {schemas[-1].schema_type}, so send JSON or Avro")
            return _parse([schema.schema_str or "" for schema in schemas])
        except Exception as error:  # fastavro's errors share no narrower base.
            raise RejectedError("malformed", f"the schema {schema_id} cannot be used: {str(error)[:200]}") from None


def _spelled(target: Any) -> Any:
    return target.isoformat() if isinstance(target, date) else target


def _parse(texts: list[str]) -> Any:
    named: dict[str, Any] = {}
    parsed: list[Any] = [fastavro.parse_schema(json.loads(text, object_hook=_without_decimal), named) for text in texts]
    *referred, schema = parsed
    if isinstance(schema, list):  # fastavro reads a union's branches only where they are spelled out.
        records = {each["name"]: each for each in referred if _is_record(each)}
        schema = [records.get(branch) if isinstance(branch, str) else branch for branch in schema]
    if not all(map(_is_record, schema if isinstance(schema, list) else [schema])):
        raise ValueError("it must be a record with the event's fields, or a union of such records")
    check_bounded(schema, named)
    return schema


def _is_record(schema: Any) -> bool:
    return isinstance(schema, dict) and schema["type"] == "record"


def _without_decimal(node: dict[str, Any]) -> dict[str, Any]:
    """Decimals stay bytes, since converting one takes time that grows with the square of its length."""
    return {**node, "logicalType": None} if node.get("logicalType") == "decimal" else node
