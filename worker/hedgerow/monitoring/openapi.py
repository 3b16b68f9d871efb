"""The OpenAPI document of a worker's port, made from the types of its answers."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from hedgerow.engine import Explanation, Forecasts, Learners, StreamList
from hedgerow.events import limits
from hedgerow.storage.freshness import AGE_FIELD
from hedgerow.version import VERSION

Json = dict[str, Any]

AGE_HEADER = "Hedgerow-Age-Seconds"  # An answer in CSV has no other place for its age.

_SCHEMAS = "#/components/schemas/{name}"
_SPELLING = "An ISO 8601 time or date, in the policy's timezone unless it has an offset; or an integer."
_TOKEN = {
    "type": "http",
    "scheme": "bearer",
    "description": "The worker's HEDGEROW_LOOKUP_TOKEN. A worker that has none, and listens on loopback, needs none.",
}
_AGE = {
    "description": "The answer has every commit that is older than this. Null if no worker has recorded it.",
    "type": ["number", "null"],
}


class Refusal(msgspec.Struct):
    """Why there is no answer."""

    error: Annotated[str, Meta(description="What to fix.")]


def openapi() -> Json:
    answers = Forecasts, Explanation, Learners, StreamList
    _, schemas = msgspec.json.schema_components([*answers, Refusal], ref_template=_SCHEMAS)
    for answer in answers:
        schemas[answer.__name__]["properties"][AGE_FIELD] = _AGE
        schemas[answer.__name__]["required"].append(AGE_FIELD)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Hedgerow",
            "version": VERSION,
            "description": "What each worker serves. Look-ups read Redis, so any worker answers for any stream.",
            "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
        },
        "paths": {
            "/forecasts/{stream}": _forecasts(),
            "/rounds/{stream}": _rounds(),
            "/streams": _streams(),
            "/streams/{stream}": _look_up("learners", "Errors, weights and regret by horizon.", Learners, [_stream()]),
            "/metrics": _text("metrics", "Metrics, for Prometheus.", {"200": "In the text format."}),
            "/healthz": _text("health", "Whether the loop turns.", {"200": "It does.", "503": "It has stalled."}),
            "/readyz": _text("readiness", "Whether the worker serves.", {"200": "It does.", "503": "It does not."}),
        },
        "components": {"schemas": schemas, "securitySchemes": {"token": _TOKEN}},
    }


def _forecasts() -> Json:
    parameters = [
        _stream("If no stream has this name, it is a pattern, and the answer covers each stream that matches."),
        _query("from", f"The first target. Without it, only open rounds count. {_SPELLING}"),
        _query("to", f"The last target. A date includes its whole day. {_SPELLING}"),
        _query("horizon", "Only this horizon. An empty one is that of advice with none."),
        _query("format", "With csv, a line for each prediction.") | {"schema": {"enum": ["json", "csv"]}},
    ]
    summary = f"For each of up to {limits.LOOKUP_PREDICTIONS:,} targets, the prediction that was published last."
    path = _look_up("forecasts", summary, Forecasts, parameters)
    answer = path["get"]["responses"]["200"]
    answer["content"]["text/csv"] = {"schema": {"type": "string"}}
    answer["headers"] = {AGE_HEADER: {"description": f"With CSV, its {AGE_FIELD}.", "schema": {"type": "number"}}}
    return path


def _streams() -> Json:
    parameters = [
        _query("match", "A pattern of names, as in a policy. By default, all streams."),
        _query("after", "The `next` of the page before."),
    ]
    summary = (
        f"A page of about {limits.LISTED_STREAMS:,} streams. Read on until `next` is null, even past an empty one."
    )
    return _look_up("streams", summary, StreamList, parameters)


def _rounds() -> Json:
    parameters = [
        _stream(),
        _query("target", _SPELLING) | {"required": True},
        _query("horizon", "By default, that of the last prediction. An empty one is that of advice with none."),
    ]
    return _look_up("explain", "What went into an open or kept round, and what came of it.", Explanation, parameters)


def _look_up(name: str, summary: str, answer: type, parameters: list[Json]) -> Json:
    responses = {
        "200": _json(answer, "The answer."),
        "400": _json(Refusal, "A parameter is wrong, or the answer would be past a limit."),
        "401": _json(Refusal, "The token is missing or wrong."),
        "403": _json(Refusal, "The worker listens beyond loopback, and has no token."),
        "404": _json(Refusal, "There is no such stream, horizon or round."),
        "503": _json(Refusal, "Redis is away, has no whole state or is far behind, or the worker is busy."),
    }
    operation = {"operationId": name, "summary": summary, "parameters": parameters, "responses": responses}
    return {"get": {**operation, "security": [{"token": []}]}}


def _text(name: str, summary: str, meanings: dict[str, str]) -> Json:
    content = {"text/plain": {"schema": {"type": "string"}}}
    responses = {status: {"description": meaning, "content": content} for status, meaning in meanings.items()}
    return {"get": {"operationId": name, "summary": summary, "responses": responses}}


def _stream(more: str = "") -> Json:
    description = f"Percent-encoded. A slash may stay as it is. {more}".strip()
    return _query("stream", description) | {"in": "path", "required": True}


def _query(name: str, description: str) -> Json:
    return {"name": name, "in": "query", "description": description, "schema": {"type": "string"}}


def _json(kind: type, description: str) -> Json:
    schema = {"$ref": _SCHEMAS.format(name=kind.__name__)}
    return {"description": description, "content": {"application/json": {"schema": schema}}}
