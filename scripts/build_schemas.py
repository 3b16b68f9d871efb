"""Writes schemas/ from the event types. Run it after changing them: python scripts/build_schemas.py"""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from hedgerow.config import Config
from hedgerow.events.avro_schemas import avro_schema
from hedgerow.events.progress import INDICES
from hedgerow.events.types import Advice, AdviceCurve, Outcome, OutcomeCurve, Prediction, Reason
from hedgerow.monitoring.openapi import openapi
from hedgerow.version import VERSION

FOLDER = Path(__file__).resolve().parents[1] / "schemas"
EVENTS: dict[str, type[msgspec.Struct]] = {
    "advice": Advice,
    "advice-curve": AdviceCurve,
    "outcome": Outcome,
    "outcome-curve": OutcomeCurve,
    "prediction": Prediction,
}

Json = dict[str, Any]
Digits = Annotated[str, Meta(pattern="^[0-9]+$")]


class DeadLetterHeaders(msgspec.Struct):
    """The headers of a dead letter, each UTF-8 text. Its key and value are those of the rejected record."""

    reason: Reason
    message: Annotated[str, Meta(description="What to fix.")]
    topic: Annotated[str, Meta(description="Where the record was sent.")]
    partition: Digits
    offset: Digits
    truncated: Annotated[Literal["true"] | UnsetType, Meta(description="The record was cut to fit.")] = UNSET
    left_out: Annotated[
        Annotated[str, Meta(pattern=INDICES)] | UnsetType,
        Meta(description="The indices of a curve's late entries, such as 0-11,17. Its other entries were used."),
    ] = UNSET


EXAMPLES: dict[str, Json] = {
    "advice": {"stream": "fr/load", "target": "2026-01-05T18:00:00Z", "forecasts": {"gam": 71200.0}},
    "outcome": {"stream": "fr/load", "target": "2026-01-05T18:00:00Z", "value": 70950.0},
    "advice-curve": {
        "stream": "fr/load",
        "targets": ["2026-01-06T00:00:00Z", "2026-01-06T00:30:00Z"],
        "horizons": [1, 2],
        "forecasts": {"gam": [61200.0, 60400.0], "ar": [60900.0, None]},
    },
    "outcome-curve": {
        "stream": "fr/load",
        "targets": ["2026-01-06T00:00:00Z", "2026-01-06T00:30:00Z"],
        "values": [61020.0, 60310.0],
    },
    "prediction": {
        "stream": "fr/load",
        "target": "2026-01-05T18:00:00Z",
        "revision": 0,
        "value": 71080.0,
        "weights": {"ar": 0.3, "gam": 0.7},
        "bias": 0.0,
        "complete": True,
    },
}


# What the codec checks, since no field's type can say it. No schema can say that a curve's lists are equally long.
_NULL = {"type": "null"}
_WITHDRAWS = {"properties": {"withdraw": {"const": True}}, "required": ["withdraw"]}
_NO_TARGET = {"properties": {"target": _NULL}}
_ONE_KIND_OF_HORIZON = {"anyOf": [{"properties": {"horizon": _NULL}}, {"properties": {"horizons": _NULL}}]}
_ACROSS_FIELDS: dict[type, Json] = {
    Outcome: {"if": _WITHDRAWS, "then": {"properties": {"value": _NULL}}},
    AdviceCurve: {"allOf": [_NO_TARGET, _ONE_KIND_OF_HORIZON]},
    OutcomeCurve: {"allOf": [_NO_TARGET, {"if": _WITHDRAWS, "then": {"properties": {"values": {"items": _NULL}}}}]},
}


def json_schema(kind: type[msgspec.Struct]) -> Json:
    """In draft 7, which both AsyncAPI and every version of the Schema Registry read."""
    parts = msgspec.json.schema_components([kind], ref_template="{name}")[1]
    schema = json.dumps(parts[kind.__name__] | _ACROSS_FIELDS.get(kind, {}))
    draft7 = json.loads(schema, object_hook=lambda node: _draft7(node, parts))
    return {"$schema": "http://json-schema.org/draft-07/schema#", **draft7}


def _draft7(node: Json, parts: dict[str, Json]) -> Json:
    if "$ref" in node:  # Spelled out, the schema can be embedded anywhere.
        return parts[node["$ref"]]
    if "prefixItems" in node:  # `maxItems` already closes the tuple.
        node["items"] = node.pop("prefixItems")
    return node


def asyncapi() -> Json:
    """The worker's view: it receives advice and outcomes, and sends predictions and dead letters."""
    topics = Config().topics
    channels = {
        "advice": (topics.advice, ["advice", "advice-curve"], "receive", "Forecasts from the experts."),
        "outcomes": (topics.outcomes, ["outcome", "outcome-curve"], "receive", "What happened."),
        "predictions": (topics.predictions, ["prediction"], "send", "Read with isolation.level=read_committed."),
        "deadLetters": (topics.dead_letters, ["deadLetter"], "send", "Read with isolation.level=read_committed."),
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Hedgerow",
            "version": VERSION,
            "description": "Combines forecasts as they stream in. The addresses are those of the default name.",
            "license": {"name": "Apache-2.0"},
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "localhost:9092", "protocol": "kafka"}},
        "channels": {
            name: {"address": topic, "description": note, "messages": _message_refs(messages)}
            for name, (topic, messages, _, note) in channels.items()
        },
        "operations": {
            f"{action}{name[0].upper()}{name[1:]}": {"action": action, "channel": _ref(f"channels/{name}")}
            for name, (_, _, action, _) in channels.items()
        },
        "components": {"messages": {name: _message(name) for name in EVENTS} | {"deadLetter": _dead_letter()}},
    }


def _message(name: str) -> Json:
    key = {"type": "string", "description": "The stream, hashed with murmur2. On input, any key or none is accepted."}
    return {
        "name": EVENTS[name].__name__,
        "payload": json_schema(EVENTS[name]),
        "bindings": {"kafka": {"key": key, "bindingVersion": "0.5.0"}},
        "examples": [{"payload": EXAMPLES[name]}],
    }


def _dead_letter() -> Json:
    return {
        "name": "DeadLetter",
        "contentType": "application/octet-stream",
        "headers": json_schema(DeadLetterHeaders),
        "payload": {"description": "The rejected record's value, whatever it was."},
    }


def _message_refs(names: list[str]) -> Json:
    return {name: _ref(f"components/messages/{name}") for name in names}


def _ref(path: str) -> Json:
    return {"$ref": f"#/{path}"}


def files() -> dict[str, str]:
    """What schemas/ should hold, by file name."""
    documents = {"asyncapi.json": asyncapi(), "dead-letter-headers.schema.json": json_schema(DeadLetterHeaders)}
    documents["openapi.json"] = openapi()
    for name, kind in EVENTS.items():
        documents |= {f"{name}.schema.json": json_schema(kind), f"{name}.avsc": avro_schema(kind)}
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for file_name, text in files().items():
        (FOLDER / file_name).write_text(text, "utf-8")
