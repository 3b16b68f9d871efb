"""A light, steady load, and a reader that notes when each stream's predictions arrive."""

import json
import random
import threading
import time
from bisect import bisect_left

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

from hedgerow.events.envelope import home_of
from tests.chaos.derived import DERIVED, meter_round
from tests.chaos.desk import DESK, Desk

PARTITIONS = 6
STREAMS = [f"s/{number}" for number in range(24)]
FORWARDED = STREAMS[:4]
ROUND_S = 0.1
MOST_ROUNDS = 50_000
REVISED_WITHIN = 150  # Rounds.
# So that the recovery times are the workers', and not these clients'.
QUICK = {"reconnect.backoff.max.ms": 500, "socket.timeout.ms": 5000, "topic.metadata.refresh.interval.ms": 2000}


class Traffic:
    """Runs for the length of a `with`. A round's outcomes follow the next round's advice, and some are revised."""

    def __init__(self, deployment):
        assert {home_of(stream, PARTITIONS) for stream in STREAMS} == set(range(PARTITIONS))
        self._deployment, self._rng, self._stamp = deployment, random.Random(0), 0
        self._producer = deployment.new_producer(**QUICK)
        self.sent, self.broken, self._sent_at = [], [], []
        assert home_of(DESK, PARTITIONS) not in {home_of(stream, PARTITIONS) for stream in [*FORWARDED, *DERIVED]}
        self.desk = Desk(deployment, self._producer, self._rng, self._next_timestamp, PARTITIONS)
        self._newest = dict.fromkeys(STREAMS, -1)
        self._served_at = []  # By target, when every stream had a prediction for it or a later one.
        self._ending = threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._send, self._read)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._ending.set()
        for thread in self._threads:
            thread.join(60)

    def served_at(self, since):
        """When every stream had a prediction from advice that was sent after `since`. None until then."""
        target = bisect_left(self._sent_at, since)
        return self._served_at[target] if target < len(self._served_at) else None

    def _send(self):
        while not self._ending.wait(ROUND_S) and (target := len(self._sent_at)) < MOST_ROUNDS:
            self._sent_at.append(time.monotonic())
            self._send_together([event for stream in STREAMS for event in self._advice(stream, target)])
            if target:
                value = self._rng.gauss(50, 1)
                self._send_together([{"stream": stream, "target": target - 1, "value": value} for stream in STREAMS])
                self._send_together([self._revision(stream, target) for stream in self._rng.sample(STREAMS, 2)])
            for event in meter_round(target, self._rng):
                self._send_together([event])
            if target % 5 == 0:
                self.desk.play_a_round()
            if target % 10 == 0:
                self.broken.append(b"broken %d" % target)
                self._producer.produce(f"{self._deployment.name}.advice", self.broken[-1])
        self._producer.flush()

    def _advice(self, stream, target):
        for expert, error in (("a", 1), ("b", 4), ("c", 9)):
            if expert != "c" or self._rng.random() < 0.9:
                yield {"stream": stream, "target": target, "forecasts": {expert: self._rng.gauss(50, error)}}

    def _revision(self, stream, target):
        targets = range(max(target - REVISED_WITHIN, 0), target)
        one, day = self._rng.choice(targets), list(targets[-24:])
        return {"stream": stream} | self._rng.choice(
            [
                {"target": one, "value": self._rng.gauss(50, 5)},
                {"target": one, "value": None, "withdraw": True},
                {"targets": day, "values": [self._rng.gauss(50, 1) for _ in day]},
            ]
        )

    def _next_timestamp(self):
        self._stamp = max(self._stamp + 1, int(1000 * time.time()))
        return self._stamp

    def _send_together(self, events):
        """Each batch is visible before the next is sent, so the result does not depend on timing."""
        self._next_timestamp()
        for event in events:
            partition = (home_of(event["stream"], PARTITIONS) + (event["stream"] in FORWARDED)) % PARTITIONS
            self._deployment.send(event, self._producer, timestamp=self._stamp, partition=partition)
            self.sent.append((self._stamp, event))
        self._producer.flush()

    def _read(self):
        settings = {"group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 50}
        consumer = Consumer({**self._deployment.client, **settings, **QUICK})
        topic = f"{self._deployment.name}.predictions"
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(PARTITIONS)])
        while not self._ending.is_set():
            for message in consumer.consume(10_000, 0.05):
                if not message.error() and message.key().decode() in self._newest:
                    prediction = json.loads(message.value())
                    self._newest[prediction["stream"]] = max(self._newest[prediction["stream"]], prediction["target"])
            self._served_at += [time.monotonic()] * (min(self._newest.values()) + 1 - len(self._served_at))
        consumer.close()
