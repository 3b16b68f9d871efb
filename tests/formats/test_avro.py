"""What Confluent's serializers write, read by the codec."""

import json
import logging
import math
import sys
from datetime import UTC, date, datetime
from io import BytesIO

import fastavro
import msgspec
import pytest
from hypothesis import given, settings

from hedgerow.adapters.codecs import codec_for
from hedgerow.config import Config, RegistryConfig
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.events.codec import Codec
from hedgerow.events.types import Advice, AdviceCurve, Outcome, OutcomeCurve, RejectedError
from hedgerow.ports import UnavailableError
from tests.formats.events import LONGEST_MESSAGE, SOUND, damaged
from tests.formats.registry import HANG_UP, SCHEMAS

EVENT = {"stream": "s", "target": 1, "forecasts": {"a": 2.0}}
ADVICE = Advice(**EVENT)
ENDLESS = b"\xfe" + b"\xff" * 7 + b"\x7f"  # A count of 2**62 - 1.


def codec_at(url):
    return codec_for(Config(registry=RegistryConfig(url=url, client={"max.retries": 0})))


def record(name="Event", **fields):
    return {"type": "record", "name": name, "fields": [{"name": name, "type": kind} for name, kind in fields.items()]}


def array(items):
    return {"type": "array", "items": items}


def doubling(levels):
    """A record of 2**levels nulls, which takes no bytes."""
    return record(f"R{levels}", a=doubling(levels - 1), b=f"R{levels - 1}") if levels else record("R0", a="null")


def test_framed_json_needs_no_registry(registry):
    value, codec = registry.serializer("advice.schema.json")(EVENT), codec_at(registry.url)
    registry.failure = HANG_UP
    assert value[0] == 0
    assert Codec().advice(value) == codec.advice(value) == ADVICE


def test_broken_json_under_a_json_schema_is_explained_as_json(registry):
    value = registry.serializer("advice.schema.json")(EVENT).replace(b"2.0", b"NaN")
    with pytest.raises(RejectedError, match="send null"):
        codec_at(registry.url).advice(value)


@pytest.mark.parametrize(
    ("kind", "target", "spelled"),
    [
        ("timestamp-millis", datetime(2026, 1, 5, 18, tzinfo=UTC), "2026-01-05T18:00:00+00:00"),
        ("local-timestamp-micros", datetime(2026, 1, 5, 18), "2026-01-05T18:00:00"),
        ("date", date(2026, 1, 5), "2026-01-05"),
    ],
)
def test_a_users_own_schema_may_have_times_other_fields_and_another_order(registry, kind, target, spelled):
    time = {"type": "int" if kind == "date" else "long", "logicalType": kind}
    schema = record(n="long", value=["null", "float"], tags=array("string"), stream="string", target=time)
    value = registry.serializer(schema)({"n": -62, "value": 1.5, "tags": ["x"], "stream": "s", "target": target})
    assert value[5:6] == b"{"
    assert codec_at(registry.url).outcome(value) == Outcome("s", spelled, 1.5)


def test_an_optional_complete_may_be_null(registry):
    schema = record(
        stream="string", target="int", forecasts={"type": "map", "values": "float"}, complete=["null", "boolean"]
    )
    assert codec_at(registry.url).advice(registry.serializer(schema)({**EVENT, "complete": None})) == ADVICE


def test_an_optional_withdraw_may_be_null_or_true_and_then_has_no_value(registry):
    serialize = registry.serializer(
        record(stream="string", target="int", value=["null", "int"], withdraw=["null", "boolean"])
    )
    codec = codec_at(registry.url)

    def read(value, withdraw):
        return codec.outcome(serialize({"stream": "s", "target": 1, "value": value, "withdraw": withdraw}))

    assert read(2, None) == Outcome("s", 1, 2.0)
    assert read(None, True) == Outcome("s", 1, None, withdraw=True)
    with pytest.raises(RejectedError, match="a withdrawal has no value"):
        read(2, True)


def test_a_curve_under_a_users_own_schema_may_have_times(registry):
    times = array({"type": "long", "logicalType": "timestamp-millis"})
    schema = record(stream="string", target=["null", "long"], targets=times, values=array(["null", "float"]))
    curve = {"stream": "s", "target": None, "targets": [datetime(2026, 1, 5, 18, tzinfo=UTC)], "values": [1.5]}
    read = codec_at(registry.url).outcome(registry.serializer(schema)(curve))
    assert read == OutcomeCurve("s", ["2026-01-05T18:00:00+00:00"], [1.5])


@pytest.mark.parametrize("by_reference", [False, True])
def test_one_schema_may_be_the_union_of_a_single_event_and_a_curve(registry, by_reference):
    union = [json.loads((SCHEMAS / f"{kind}.avsc").read_text()) for kind in ("advice", "advice-curve")]
    names = [f"hedgerow.{schema['name']}" for schema in union]
    for name, schema in zip(names, union, strict=True):
        registry.add({"schema": json.dumps(schema)}, name)
    references = [{"name": name, "subject": name, "version": 1} for name in names]
    frame = registry.frame(names, references=references) if by_reference else registry.frame(union)
    for event in (ADVICE, AdviceCurve("s", [1, 2], {"a": [2.0, None]})):
        body = BytesIO()
        fastavro.schemaless_writer(body, union, msgspec.to_builtins(event))
        assert codec_at(registry.url).advice(frame + body.getvalue()) == event


def test_a_schema_may_refer_to_others(registry):
    def reference(name):
        return {"name": name, "subject": name, "version": 1}

    registry.add({"schema": json.dumps({"type": "enum", "name": "Site", "symbols": ["north", "south"]})}, "Site")
    registry.add({"schema": json.dumps(record("Meta", site="Site")), "references": [reference("Site")]}, "Meta")
    schema = record(meta="Meta", stream="Site", target="long", value="int")
    frame = registry.frame(schema, references=[reference("Meta"), reference("Site")])
    assert codec_at(registry.url).outcome(frame + b"\0\2\2\4") == Outcome("south", 1, 2.0)


@pytest.mark.parametrize("number", [math.nan, math.inf, 1e308])
def test_avro_cannot_smuggle_in_a_number_that_json_cannot(registry, number):
    value = registry.serializer("advice.avsc")(EVENT | {"forecasts": {"a": 1.0, "b": number}})
    with pytest.raises(RejectedError, match=r"forecast of 'b'.*send null") as raised:
        codec_at(registry.url).advice(value)
    assert raised.value.reason == "invalid_value"


DECIMAL = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
HOSTILE = {
    "endless nulls": (record(x=array("null")), ENDLESS, "no bytes"),
    "endless empty records": (record(x=array(record("Empty"))), ENDLESS, "no bytes"),
    "endless empty fixeds": (record(x=array({"type": "fixed", "name": "F", "size": 0})), ENDLESS, "cannot be used"),
    "nulls in disguise": (
        record(x=record("null", n="int"), y=array({"type": "null"})),
        b"\0" + ENDLESS,
        "cannot be used",
    ),
    "wide items": (record(x=array(["int", doubling(9)])), ENDLESS + b"\2" * 900_000, "no bytes"),
    "doubling": (doubling(28), b"\0", "too large"),
    "recursive": (record(next=["null", "Event"]), b"\2" * 900_000, "recursive"),
    "endless map": (record(x={"type": "map", "values": "null"}), ENDLESS + b"\0" * 900_000, "not one Avro record"),
    "endless string": (record(stream="string"), ENDLESS, "not one Avro record"),
    "endless integer": (record(target="long"), b"\xff" * 900_000, "not one Avro record"),
    "long decimal": (record(stream="string", value=DECIMAL), b"\2s\xc0\xee\x6d" + b"\x11" * 900_000, "`value` must"),
    "bytes left over": (record(stream="string"), b"\2s\0", "not one Avro record"),
    "no record": ("string", b"\2s", "must be a record"),
    "a union with no record": ([record(stream="string"), "string"], b"\2\2s", "must be a record"),
    "no schema": ({"type": "thing"}, b"\0", "cannot be used"),
}


@pytest.mark.parametrize("case", HOSTILE)
def test_a_hostile_payload_is_rejected(registry, case):
    schema, body, hint = HOSTILE[case]
    with pytest.raises(RejectedError, match=hint) as raised:
        codec_at(registry.url).outcome(registry.frame(schema) + body)
    assert len(str(raised.value)) <= LONGEST_MESSAGE


def test_protobuf_is_named(registry):
    with pytest.raises(RejectedError, match="PROTOBUF"):
        codec_at(registry.url).advice(registry.frame("", schemaType="PROTOBUF") + b"\0")


def test_damaged_avro_is_an_event_or_a_short_rejection(registry):
    serialize, codec = registry.serializer("advice.avsc"), codec_at(registry.url)

    @settings(max_examples=150)
    @given(damaged(SOUND["advice"].map(serialize)))
    def check(value):
        try:
            assert isinstance(codec.advice(value), Advice)
        except RejectedError as error:
            assert len(str(error)) <= LONGEST_MESSAGE

    check()


@pytest.mark.parametrize("schema_id", [0, 99, 2**32 - 1])
def test_an_unknown_id_is_rejected_without_a_request_for_each_event(registry, schema_id):
    codec = codec_at(registry.url)
    for _ in range(100):
        with pytest.raises(RejectedError, match=f"has no schema {schema_id}"):
            codec.advice(b"\0" + schema_id.to_bytes(4) + b"\2s")
    assert registry.requests < 10


@pytest.mark.parametrize("failure", [HANG_UP, 200, 404, 429, 500, 503])
def test_an_outage_rejects_nothing_and_known_schemas_outlast_it(registry, failure):
    value, codec = registry.serializer("advice.avsc")(EVENT), codec_at(registry.url)
    registry.failure = failure
    with pytest.raises(UnavailableError):
        codec.advice(value)
    registry.failure = None
    assert codec.advice(value) == ADVICE
    registry.failure = failure
    assert codec.advice(value) == ADVICE


def test_the_password_reaches_the_registry_and_no_message_or_log(registry, caplog):
    value = registry.serializer("advice.avsc")(EVENT)
    registry.credentials = "me:hunter2/@"
    caplog.set_level(logging.DEBUG)
    assert codec_at(registry.url.replace("//", "//me:hunter2%2F%40@")).advice(value) == ADVICE

    with pytest.raises(HedgerowError, match=r"refuses.*401") as refused:
        codec_at(url := registry.url.replace("//", "//me:hunter2@")).advice(value)
    assert type(refused.value) is HedgerowError
    said = [str(refused.value), repr(RegistryConfig(url=url))]
    for unsound in ("me:hunter2@127.0.0.1", "http://me:hunter2/x@127.0.0.1", "http://127.0.0.1:1/hunter2@127.0.0.1"):
        with pytest.raises(ConfigError, match="percent-encoded") as raised:
            codec_at(unsound)
        said.append(str(raised.value))
    assert "/schemas/ids/1" in caplog.text
    assert "hunter2" not in "".join([*said, caplog.text])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "hedgerow.events.avro", raising=False)
    monkeypatch.setitem(sys.modules, "fastavro", None)
    with pytest.raises(ConfigError, match=r"hedgerow\[avro\]"):
        codec_at("http://127.0.0.1:1")
