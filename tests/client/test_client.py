"""The client on real Kafka."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest
from confluent_kafka import Producer

from deploy.stack import free_port
from hedgerow.client import Client, DeliveryError
from hedgerow.errors import HedgerowError
from hedgerow.events.envelope import home_of
from hedgerow.ports import UnavailableError


def publish(producer, deployment, stream, target):
    fields = {"stream": stream, "target": target, "revision": 0, "value": 1, "weights": {}, "bias": 0, "complete": True}
    producer.produce(f"{deployment.name}.predictions", json.dumps(fields), stream)
    producer.flush()


def test_events_from_many_threads_go_to_their_streams_partitions(client, deployment):
    def send(stream):
        client.advise(stream, 1, {"a": 1.0})
        client.observe(stream, 1, 2.0)

    streams = [f"é/{i}" for i in range(40)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(send, streams))
    for kind in ("advice", "outcomes"):
        places = [(message.key().decode(), message.partition()) for message in deployment.read(kind)]
        assert sorted(places) == sorted((stream, home_of(stream, 4)) for stream in streams)


def test_a_batch_is_merged_in_the_order_in_which_it_was_sent(client, deployment):
    with client.batch():
        for target in range(200):
            client.advise("s", target, {"a": 1.0})
            client.observe("s", target, 1.0)
    merged = sorted(
        (message.timestamp()[1], is_outcome, json.loads(message.value())["target"])
        for is_outcome, kind in enumerate(["advice", "outcomes"])
        for message in deployment.read(kind)
    )
    assert [event[1:] for event in merged] == [(is_outcome, target) for target in range(200) for is_outcome in (0, 1)]


def test_an_error_in_a_batch_loses_none_of_the_events_before_it(client, deployment):
    slow = Client(deployment.kafka, name=deployment.name, settings={"linger.ms": 20_000})
    with pytest.raises(HedgerowError, match="`value` must"), slow.batch():
        slow.observe("s", 1, 1.0)
        slow.observe("s", 2, [])
    assert len(deployment.read("outcomes")) == 1


def test_an_event_that_the_broker_refuses_raises_and_the_client_carries_on(deployment):
    deployment.create_topics(1, config={"max.message.bytes": "500"})
    client, large = Client(deployment.kafka, name=deployment.name), {f"e{i}": 1.0 for i in range(100)}
    with pytest.raises(DeliveryError, match=r"did not confirm the event.*too large"):
        client.advise("s", 1, large)
    with pytest.raises(DeliveryError, match="1 of 2 events"), client.batch():
        client.advise("s", 1, large)
        client.observe("s", 1, 1.0)
    with pytest.raises(DeliveryError, match=r"has 1,\d+ bytes: split its targets.*max\.message\.bytes"):
        client.observe_curve("s", range(200), [1.0] * 200)
    client.advise("s", 2, {"a": 1.0})
    assert [json.loads(message.value())["target"] for message in deployment.read("advice")] == [2]


def test_missing_topics_are_named_and_waited_for(deployment):
    hasty = Client(deployment.kafka, name=deployment.name, timeout=1)
    for call in (lambda: hasty.observe("s", 1, 1.0), hasty.predictions):
        with pytest.raises(HedgerowError, match=rf"no topic {deployment.name}\.\w+: start a worker"):
            call()
    (creation := threading.Timer(0.5, deployment.create_topics)).start()
    Client(deployment.kafka, name=deployment.name).observe("s", 1, 1.0)
    creation.join()
    assert len(deployment.read("outcomes")) == 1


def test_a_broker_that_is_not_there_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(HedgerowError, match=f"cannot reach Kafka at {address}.*refused"):
        Client(address, timeout=0.5).observe("s", 1, 1.0)


def test_security_settings_reach_librdkafka_and_the_password_no_error(client, deployment):
    sasl = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN", "sasl.username": "me"}
    secured = Client(deployment.kafka, name=deployment.name, settings={**sasl, "sasl.password": "hunter2"})
    with pytest.raises(HedgerowError, match="SASL") as raised:  # This listener has no SASL.
        secured.observe("s", 1, 1.0)
    assert "hunter2" not in f"{raised.value} {vars(secured)}"


def test_only_committed_predictions_are_read(client, deployment):
    producer = Producer({**deployment.client, "transactional.id": deployment.name})
    producer.init_transactions()
    for target, end in enumerate([producer.abort_transaction, producer.commit_transaction]):
        producer.begin_transaction()
        publish(producer, deployment, "s", target)
        end()
    assert next(client.predictions()).target == 1


@pytest.fixture
def dead_worker(client, deployment):
    """Its open transaction hides the second of two committed predictions."""
    producer = Producer({**deployment.client, "transactional.id": deployment.name, "partitioner": "murmur2_random"})
    producer.init_transactions()
    publish(deployment.producer, deployment, "s", 0)
    producer.begin_transaction()
    publish(producer, deployment, "s", 99)
    publish(deployment.producer, deployment, "s", 1)
    return producer


def test_reading_to_the_end_waits_for_what_an_open_transaction_hides(client, dead_worker):
    predictions = client.predictions(idle=0)
    assert next(predictions).target == 0
    threading.Timer(2, dead_worker.abort_transaction).start()
    assert [each.target for each in predictions] == [1]


def test_a_transaction_that_hangs_fails_a_read_to_the_end_and_only_delays_an_endless_one(
    client, dead_worker, monkeypatch
):
    monkeypatch.setattr("hedgerow.client.reader.LONG_WAIT_S", 0.5)
    with pytest.raises(UnavailableError, match="a transaction is open"):
        list(client.predictions(idle=0))
    threading.Timer(2, dead_worker.abort_transaction).start()
    assert [each.target for each in islice(client.predictions(), 2)] == [0, 1]


def test_reading_starts_at_the_oldest_or_at_the_call_and_can_keep_to_a_stream(client, deployment):
    publish(deployment.producer, deployment, "s", 0)
    new = client.predictions(only_new=True)
    for stream in ("s", "a", "d"):
        publish(deployment.producer, deployment, stream, 1)
    assert sorted((each.stream, each.target) for each in islice(new, 3)) == [
        ("a", 1),
        ("d", 1),
        ("s", 1),
    ]
    assert [each.target for each in client.predictions("s", idle=0)] == [0, 1]
