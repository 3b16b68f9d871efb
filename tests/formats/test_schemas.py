"""schemas/ says what the code does."""

import json
import os
import re
import subprocess
from functools import reduce
from io import BytesIO
from pathlib import Path
from typing import get_args

import fastavro
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from deploy.stack.programs import install_once, program
from hedgerow.engine.policy import Policy
from hedgerow.events.codec import Codec, from_fields
from hedgerow.events.types import Advice, Outcome, Prediction, Reason, RejectedError
from scripts.build_schemas import EVENTS, EXAMPLES, files
from tests.driver import Driver
from tests.formats.events import EDGES, SOUND, decoder, nearly_sound, validator
from tests.formats.registry import SCHEMAS

ASYNCAPI_SPECS = "6.11.1"

CODEC = Codec()


def check_agreement(kind, event):
    """JSON Schema calls 1.0 an integer, and cannot compare the lengths of lists. The docs say so."""
    try:
        decodes = isinstance(decoder(kind)(json.dumps(event).encode()), EVENTS[kind])
    except RejectedError as error:
        if "an item for each target" in str(error):
            return
        decodes = False
    fields = [event.get(name) for name in EVENTS[kind].__struct_fields__ if name.startswith(("target", "horizon"))]
    labels = [label for field in fields for label in (field if isinstance(field, list) else [field])]
    assert decodes == (validator(kind).is_valid(event) and float not in map(type, labels)), event


def through_avro(kind, fields):
    schema, body = json.loads((SCHEMAS / f"{kind}.avsc").read_text()), BytesIO()
    fastavro.schemaless_writer(body, schema, fields)
    return from_fields(EVENTS[kind], fastavro.schemaless_reader(BytesIO(body.getvalue()), schema))


def test_the_committed_files_are_what_the_types_generate():
    committed = {path.name: path.read_text() for path in SCHEMAS.iterdir() if path.suffix in (".json", ".avsc")}
    assert committed == files(), "run: python scripts/build_schemas.py"


@pytest.mark.parametrize("kind", SOUND)
@settings(max_examples=200)
@given(data=st.data())
def test_the_schema_and_the_decoder_accept_the_same_events(kind, data):
    check_agreement(kind, data.draw(nearly_sound(kind)))


@pytest.mark.parametrize("kind", SOUND)
def test_the_schema_and_the_decoder_agree_at_every_limit(kind):
    names = [edge for edge in EDGES if isinstance(edge, str)]
    values = [*EDGES, *({name: 1} for name in names)]
    values += [{"H": edge} for edge in EDGES]
    values += [[value, value] for value in values if kind.endswith("curve")]
    for field in EVENTS[kind].__struct_fields__:
        for value in [*values, *({"a": value} for value in values)]:
            check_agreement(kind, EXAMPLES[kind] | {field: value})


@pytest.mark.parametrize("kind", SOUND)
@given(data=st.data())
def test_a_sound_event_validates_and_is_the_same_in_avro(kind, data):
    event = data.draw(SOUND[kind])
    validator(kind).validate(event)
    assert through_avro(kind, event) == decoder(kind)(json.dumps(event).encode())


def real_predictions():
    quantiles = Policy(streams="quantiles", loss="pinball", quantiles=(0.1, 0.9))
    policies = Policy(streams="classes", loss="log"), quantiles, Policy(intervals=(0.9,), thresholds=(10.5,))
    driver = Driver(*policies, derived={"totals": [{"stream": "total", "parts": ["numbers"]}]})
    for day in range(1, 29):
        noise = day % 3
        rounds = {
            "numbers": ({"a": 10.0 + noise, "b": 12.0, "c": 1e30 if day == 28 else 9.0}, 11.0 - noise),
            "classes": ({"a": {"H": 0.5, "A": 0.5}, "b": {"H": 1.0}}, "HA"[day % 2]),
            "quantiles": ({"a": {"0.1": 1.0, "0.9": 5.0}, "b": {"0.1": 2.0, "0.9": 3.0}}, 2.0 + noise),
        }
        for (stream, (forecasts, value)), horizon in zip(rounds.items(), (None, 1, "day-ahead"), strict=True):
            target = day if stream == "classes" else f"2026-02-{day:02}"
            driver.send(Advice(stream, target, forecasts, horizon), 0)
            driver.send(Outcome(stream, target, value), 0)
    driver.set_clock(1).advise("2026-03-01", {"a": 10.0}, "numbers", complete=True).override(
        "2026-03-01", 9.0, stream="numbers"
    )
    return driver.published()


def test_the_engines_predictions_validate_and_survive_both_formats():
    predictions, seen = real_predictions(), set()
    for prediction, value in zip(predictions, map(CODEC.encode, predictions), strict=True):
        validator("prediction").validate(fields := json.loads(value))
        assert CODEC.prediction(value) == through_avro("prediction", fields) == prediction
        seen |= fields.keys()
    assert seen == set(Prediction.__struct_fields__)
    assert not validator("prediction").is_valid(EXAMPLES["prediction"] | {"intervals": {"0.9": [1, 2, 3]}})


@pytest.mark.parametrize(
    ("kind", "added", "value"), [("prediction", "exceedance", {"10.5": 0.5}), ("outcome", "withdraw", True)]
)
def test_records_pass_either_way_between_this_schema_and_one_without_its_newest_field(kind, added, value):
    new = json.loads((SCHEMAS / f"{kind}.avsc").read_text())
    old = new | {"fields": [field for field in new["fields"] if field["name"] != added]}
    for writer, reader in ((old, new), (new, old)):
        body = BytesIO()
        fastavro.schemaless_writer(body, writer, EXAMPLES[kind] | {added: value})
        read = fastavro.schemaless_reader(BytesIO(body.getvalue()), writer, reader)
        assert from_fields(EVENTS[kind], read) == from_fields(EVENTS[kind], EXAMPLES[kind])


@pytest.fixture(scope="module")
def official():
    """The AsyncAPI Initiative's own JSON Schema, which it publishes on npm."""

    def fetch(folder):
        npm = program("npm", "nodejs")
        environment = os.environ | {"PATH": os.pathsep.join([str(Path(npm).parent), *os.get_exec_path()])}
        command = [npm, "install", "--ignore-scripts", "--no-audit", "--prefix", folder]
        subprocess.run([*command, f"@asyncapi/specs@{ASYNCAPI_SPECS}"], check=True, env=environment)

    schemas = install_once(f"asyncapi-specs-{ASYNCAPI_SPECS}", fetch) / "node_modules/@asyncapi/specs/schemas"
    return Draft7Validator(json.loads((schemas / "3.0.0-without-$id.json").read_text()))


def test_the_asyncapi_document_is_valid(official):
    document = json.loads(text := (SCHEMAS / "asyncapi.json").read_text())
    official.validate(document)
    for path in re.findall(r'"\$ref": "#/(.*)"', text):
        assert reduce(dict.get, path.split("/"), document)
    for kind in EVENTS:
        message = document["components"]["messages"][kind]
        Draft7Validator(message["payload"]).validate(message["examples"][0]["payload"])
    document["components"]["messages"]["advice"]["payload"]["type"] = "thing"
    assert not official.is_valid(document)


def test_the_page_on_events_names_every_field_and_reason():
    page = (SCHEMAS.parent / "docs/reference/events.md").read_text()
    words = [*get_args(Reason), *(field for kind in EVENTS.values() for field in kind.__struct_fields__)]
    assert [word for word in words if f"| `{word}` |" not in page] == []
