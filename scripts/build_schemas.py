"""Writes schemas/ from the event types. Run it after changing them: python scripts/build_schemas.py"""

import json
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from hedgerow.config import Config
from hedgerow.events.avro_schemas import avro_schema
from hedgerow.events.types import Advice, Outcome, Prediction, Reason

FOLDER = Path(__file__).resolve().parents[1] / "schemas"
EVENTS: dict[str, type[msgspec.Struct]] = {"advice": Advice, "outcome": Outcome, "prediction": Prediction}

Json = dict[str, Any]
Digits = Annotated[str, Meta(pattern="^[0-9]+$")]


class DeadLetterHeaders(msgspec.Struct):
    """The headers of a dead letter, each UTF-8 text. Its key and value are those of the rejected record."""

    reason: Reason
    message: Annotated[str, Meta(description="What to mend.")]
    topic: Annotated[str, Meta(description="Where the record was sent.")]
    partition: Digits
    offset: Digits
    truncated: Annotated[Literal["true"] | UnsetType, Meta(description="The record was cut to fit.")] = UNSET


EXAMPLES: dict[str, Json] = {
    "advice": {"stream": "fr/load", "target": "2026-01-05T18:00:00Z", "forecasts": {"gam": 71200.0}},
    "outcome": {"stream": "fr/load", "target": "2026-01-05T18:00:00Z", "value": 70950.0},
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


# What the codec checks, since no field's type can say it.
_ACROSS_FIELDS: dict[type, Json] = {
    Outcome: {
        "if": {"properties": {"withdraw": {"const": True}}, "required": ["withdraw"]},
        "then": {"properties": {"value": {"type": "null"}}},
    },
}


def json_schema(kind: type[msgspec.Struct]) -> Json:
    """In draft 7, which both AsyncAPI and every version of the Schema Registry read."""
    schema = msgspec.json.schema_components([kind])[1][kind.__name__]
    schema |= _ACROSS_FIELDS.get(kind, {})
    return {"$schema": "http://json-schema.org/draft-07/schema#", **json.loads(json.dumps(schema), object_hook=_draft7)}


def _draft7(node: Json) -> Json:
    if "prefixItems" in node:  # `maxItems` already closes the tuple.
        node["items"] = node.pop("prefixItems")
    return node


def asyncapi() -> Json:
    """The worker's view: it receives advice and outcomes, and sends predictions and dead letters."""
    topics = Config().topics
    channels = {
        "advice": (topics.advice, "advice", "receive", "Forecasts from the experts."),
        "outcomes": (topics.outcomes, "outcome", "receive", "What happened."),
        "predictions": (topics.predictions, "prediction", "send", "Read with isolation.level=read_committed."),
        "deadLetters": (topics.dead_letters, "deadLetter", "send", "Read with isolation.level=read_committed."),
    }
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "Hedgerow",
            "version": version("hedgerow"),
            "description": "Combines forecasts as they stream in. The addresses are those of the default name.",
            "license": {"name": "Apache-2.0"},
        },
        "defaultContentType": "application/json",
        "servers": {"local": {"host": "localhost:9092", "protocol": "kafka"}},
        "channels": {
            name: {"address": topic, "description": note, "messages": {message: _ref(f"components/messages/{message}")}}
            for name, (topic, message, _, note) in channels.items()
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


def _ref(path: str) -> Json:
    return {"$ref": f"#/{path}"}


def files() -> dict[str, str]:
    """What schemas/ should hold, by file name."""
    documents = {"asyncapi.json": asyncapi(), "dead-letter-headers.schema.json": json_schema(DeadLetterHeaders)}
    for name, kind in EVENTS.items():
        documents |= {f"{name}.schema.json": json_schema(kind), f"{name}.avsc": avro_schema(kind)}
    return {name: json.dumps(document, indent=2) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for file_name, text in files().items():
        (FOLDER / file_name).write_text(text, "utf-8")
