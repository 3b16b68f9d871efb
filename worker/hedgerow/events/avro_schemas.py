"""Avro schemas for the events, derived from their types."""

from typing import Any

import msgspec
from msgspec import inspect

_PRIMITIVES = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
}


def avro_schema(kind: type[msgspec.Struct]) -> dict[str, Any]:
    fields = [_field(field) for field in msgspec.structs.fields(kind)]
    return {"type": "record", "name": kind.__name__, "namespace": "hedgerow", "doc": kind.__doc__, "fields": fields}


def _field(field: msgspec.structs.FieldInfo) -> dict[str, Any]:
    info = inspect.type_info(field.type)
    described = {"name": field.name, "type": _avro_type(info)}
    if isinstance(info, inspect.Metadata) and info.extra_json_schema:
        described["doc"] = info.extra_json_schema["description"]
    return described if field.required else {**described, "default": field.default}


def _avro_type(info: inspect.Type) -> Any:
    match info:
        case inspect.Metadata():
            return _avro_type(info.type)
        case inspect.UnionType():  # A default must be of a union's first type.
            return sorted(map(_avro_type, info.types), key=lambda branch: branch != "null")
        case inspect.StructType():
            return avro_schema(info.cls)
        case inspect.DictType():
            return {"type": "map", "values": _avro_type(info.value_type)}
        case inspect.ListType(item_type=item) | inspect.TupleType(item_types=[item, *_]):
            return {"type": "array", "items": _avro_type(item)}
    return _PRIMITIVES[type(info)]
