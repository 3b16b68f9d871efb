"""The Python client's limit: decode every event, and publish a prediction a round in transactions. It has no state."""

import sys
import time

import msgspec
from confluent_kafka import Consumer, Producer


class Event(msgspec.Struct, gc=False):
    stream: str
    target: str
    forecasts: dict[str, float | None] = {}
    value: float = 0.0


kafka, name, output, _, commit_s = sys.argv[1:]
client = {"bootstrap.servers": kafka, "retry.backoff.ms": 2, "log_level": 2}
consumer = Consumer(
    {
        **client,
        "group.id": output,
        "enable.auto.commit": False,
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": 10,
        "fetch.wait.max.ms": 10,
    }
)
producer = Producer({**client, "transactional.id": output, "queue.buffering.max.messages": 1_000_000})
producer.init_transactions()
consumer.subscribe([f"{name}.advice", f"{name}.outcomes"])
decode, encode = msgspec.json.Decoder(Event).decode, msgspec.json.Encoder().encode
weights = {f"model-{k}": (k + 1) / 55 for k in range(10)}
while True:
    if not (messages := consumer.consume(2000, 0.005)):
        continue
    producer.begin_transaction()
    deadline = time.monotonic() + float(commit_s)
    while messages:
        for message in messages:
            event = decode(message.value())
            if "model-9" in event.forecasts:
                prediction = {
                    "stream": event.stream,
                    "target": event.target,
                    "revision": 0,
                    "value": event.forecasts["model-9"],
                    "weights": weights,
                }
                producer.produce(output, encode(prediction), event.stream, message.partition())
        messages = consumer.consume(2000, 0.005) if len(messages) == 2000 and time.monotonic() < deadline else []
    producer.send_offsets_to_transaction(consumer.position(consumer.assignment()), consumer.consumer_group_metadata())
    producer.commit_transaction()
