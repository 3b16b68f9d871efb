"""A real worker between confluent-kafka's serializers and its deserializer."""

import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryError
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from deploy.stack import Apicurio
from hedgerow.client import Client
from tests.deployment import eventually, last_predictions
from tests.formats.registry import HANG_UP, SCHEMAS, client_of, serializer


def advice(target, forecast=2.0):
    return {"stream": "s", "target": target, "forecasts": {"a": forecast}, "complete": True}


def curve(target):
    return {"stream": "s", "targets": [target], "forecasts": {"a": [5.0]}, "complete": True}


def send(deployment, kind, *values, key=b"s"):
    for value in values:
        deployment.producer.produce(f"{deployment.name}.{kind}", value, key)
    deployment.flush()


def start_worker(deployment, registry, predictions="json"):
    deployment.config.write_text(f'[registry]\nurl = "{registry.url}"\npredictions = "{predictions}"')
    return deployment.create_topics(2).start_worker().wait_until_serving()


def waits(worker):
    return worker.output().count("the schema registry")


def avro_predictions(deployment, registry):
    deserialize = AvroDeserializer(client_of(registry.url))
    context = SerializationContext(f"{deployment.name}.predictions", MessageField.VALUE)
    return [deserialize(message.value(), context) for message in deployment.read("predictions")]


def with_a_reference(registry, event):
    """As Avro, under a schema of the producer's own that refers to another."""
    client = client_of(registry.url)
    origin = {"type": "record", "name": "Origin", "fields": [{"name": "team", "type": "string"}]}
    client.register_schema("origin", Schema(json.dumps(origin), "AVRO"))
    types = {"stream": "string", "target": "long", "forecasts": {"type": "map", "values": "double"}, "origin": "Origin"}
    record = {
        "type": "record",
        "name": "Run",
        "fields": [{"name": name, "type": type_} for name, type_ in types.items()],
    }
    schema = Schema(json.dumps(record), "AVRO", [SchemaReference("Origin", "origin", 1)])
    serialize = AvroSerializer(schema_registry_client=client, schema_str=schema)
    return serialize(event | {"origin": {"team": "grid"}}, SerializationContext("runs", MessageField.VALUE))


def under_a_union(registry, topic, event):
    """As Avro, under the next version of a subject that has held only single advice."""
    client = client_of(registry.url)
    client.set_compatibility(f"{topic}-value", "BACKWARD")
    single, many = ((SCHEMAS / f"{kind}.avsc").read_text() for kind in ("advice", "advice-curve"))
    with pytest.raises(SchemaRegistryError, match="409"):
        client.register_schema(f"{topic}-value", Schema(many, "AVRO"))
    serialize = AvroSerializer(schema_registry_client=client, schema_str=f"[{single}, {many}]")
    return serialize(event, SerializationContext(topic, MessageField.VALUE))


def test_every_form_goes_in_and_avro_comes_out_through_a_real_registry(deployment, tmp_path):
    with Apicurio(tmp_path / "registry") as registry:
        as_avro, as_json = serializer(registry.url, "advice.avsc"), serializer(registry.url, "advice.schema.json")
        start_worker(deployment, registry, predictions="avro")
        sound = [as_json(advice(1)), as_avro(advice(2, 3.0)), with_a_reference(registry, advice(3, 4.0))]
        sound.append(serializer(registry.url, "advice-curve.schema.json")(curve(4)))
        sound.append(under_a_union(registry, "advice.avsc", curve(5)))
        send(deployment, "advice", b"\0\0\0\0\x63\2s", as_avro(advice(2))[:-3], *sound)
        send(
            deployment, "outcomes", serializer(registry.url, "outcome.avsc")({"stream": "s", "target": 1, "value": 5.0})
        )
        eventually(lambda: deployment.inspect("s").get("loss") == 9.0 and len(deployment.read("predictions")) == 5)

        predictions = avro_predictions(deployment, registry)
    assert {each["target"]: each["value"] for each in predictions} == {1: 2.0, 2: 3.0, 3: 4.0, 4: 5.0, 5: 5.0}
    unknown, cut = (letter["message"] for letter in deployment.dead_letters())
    assert "has no schema 99" in unknown
    assert "not one Avro record" in cut


def test_avro_and_framed_json_go_in_and_avro_comes_out_also_after_an_outage(deployment, registry):
    as_avro, as_json = registry.serializer("advice.avsc"), registry.serializer("advice.schema.json")
    first, worker = as_json(advice(1)), start_worker(deployment, registry, predictions="avro")
    registry.failure = 503  # The predictions' schema cannot be registered.
    send(deployment, "advice", first)
    eventually(lambda: waits(worker))
    registry.failure = None
    send(deployment, "advice", b"\0\0\0\0\x63\2s", as_avro(advice(2))[:-3], as_avro(advice(2, 3.0)))
    for key in (b"a", b"d"):  # One of these is not the stream's partition, so its event is forwarded.
        send(deployment, "advice", as_avro(advice(3, 4.0)), key=key)
    send(deployment, "outcomes", registry.serializer("outcome.avsc")({"stream": "s", "target": 1, "value": 5.0}))
    eventually(lambda: deployment.inspect("s").get("loss") == 9.0 and len(deployment.read("predictions")) == 3)

    predictions = avro_predictions(deployment, registry)
    assert sorted((each["target"], each["value"]) for each in predictions) == [(1, 2.0), (2, 3.0), (3, 4.0)]
    assert f"{deployment.name}.predictions-value" in registry.subjects
    client = Client(deployment.kafka, name=deployment.name, config=deployment.config)
    assert [each.value for each in client.predictions(idle=0)] == [each["value"] for each in predictions]
    unknown, cut = (letter["message"] for letter in deployment.dead_letters())
    assert "has no schema 99" in unknown
    assert "not one Avro record" in cut


def test_a_registry_outage_loses_nothing_and_rejects_nothing(deployment, registry):
    as_avro, as_json = registry.serializer("advice.avsc"), registry.serializer("advice.schema.json")
    values = [as_json(advice(0)), as_json(advice(1)), as_avro(advice(2)), as_json(advice(3))]
    worker = start_worker(deployment, registry)
    send(deployment, "advice", values[0])
    eventually(deployment.predictions)  # The outage now meets a worker that has nothing uncommitted.
    registry.failure = HANG_UP
    send(deployment, "advice", *values[1:])
    eventually(lambda: waits(worker))
    registry.failure = None
    send(deployment, "advice", as_json(advice(4)))

    eventually(lambda: any(prediction["target"] == 4 for prediction in deployment.predictions()))
    assert [target for _, _, target in last_predictions(deployment.predictions())] == [0, 1, 2, 3, 4]
    assert deployment.dead_letters() == []
    assert worker.stop() == 0
