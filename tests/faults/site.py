"""A deployment on real services whose workers are threads, which start far quicker than processes."""

import json
import random
import threading
import time
import uuid
from contextlib import suppress

import msgspec
import redis
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import load_config
from hedgerow.engine.engine import Engine
from hedgerow.engine.plans import Plans
from hedgerow.errors import HedgerowError
from hedgerow.observer import Observer
from hedgerow.ports import UnavailableError
from hedgerow.service.serve import serve
from hedgerow.storage.redis_copy import read_learners
from tests.deployment import PATIENCE_S, Deployment, eventually, last_predictions
from tests.operations.engines import decoded, take_whole

STREAMS = [f"s/{number}" for number in range(6)]


class WorkerThread(Observer):
    def __init__(self, config, accept_loss):
        super().__init__()
        self.partitions, self.work, self.error = None, [], None
        self.rewinds = 0
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, args=(config, accept_loss), daemon=True)
        self._thread.start()

    def _run(self, config, accept_loss):
        try:
            serve(config, self, self._stopping.is_set, accept_loss)
        except Exception as error:
            self.error = error

    def serving(self, engines):
        self.partitions = None if engines is None else sorted(engines)

    def committed(self, work, took_s):
        self.work += work

    def rewound(self):
        self.rewinds += 1

    def is_alive(self):
        return self._thread.is_alive()

    def total(self, name):
        return sum(getattr(work, name) for work in self.work)

    def wait_until_serving(self):
        eventually(lambda: self.partitions is not None or self.error)
        assert self.error is None, repr(self.error)
        return self

    def last_words(self):
        """The message with which it stops by itself."""
        self._thread.join(PATIENCE_S)
        assert isinstance(self.error, HedgerowError), repr(self.error)
        message, self.error = str(self.error), None
        return message

    def stop(self):
        self._stopping.set()
        self._thread.join(PATIENCE_S)
        assert not self._thread.is_alive(), "the worker hangs"
        assert self.error is None, repr(self.error)


class Site(Deployment):
    """It remembers what it sends, so that it knows what an undisturbed engine would have made of it."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.threads, self.sent, self.rounds = [], [], 0
        self.producer = self.new_producer()  # Without idempotence, a retry on a new topic reorders events.
        self.redis = redis.Redis.from_url(self.redis_url)
        self._rng, self._stamp = random.Random(0), int(1000 * time.time()) - 86_400_000

    def load_config(self):
        return load_config(self.config, kafka=self.kafka, redis=self.redis_url, name=self.name)

    def start(self, accept_loss=False):
        self.threads.append(worker := WorkerThread(self.load_config(), accept_loss))
        self.callback(worker.stop)
        return worker

    def events(self, rounds, streams=STREAMS):
        """The next rounds' advice and outcomes, each with its stamp."""
        for target in range(self.rounds, self.rounds + rounds):
            for stream in streams:
                forecasts = {"a": self._rng.gauss(50, 1), "b": self._rng.gauss(50, 5)}
                for fields in ({"forecasts": forecasts, "complete": True}, {"value": self._rng.gauss(50, 1)}):
                    self._stamp += 1
                    self.sent.append((self._stamp, {"stream": stream, "target": target, **fields}))
                    yield self.sent[-1]
        self.rounds += rounds

    def feed(self, rounds, streams=STREAMS):
        """A running worker gets the events one by one, so that they become visible in stamp order."""
        live = any(each.is_alive() for each in self.threads) or any(
            each.process.poll() is None for each in self.workers
        )
        producer = self.new_producer()
        for stamp, event in self.events(rounds, streams):
            self.send(event, producer, timestamp=stamp)
            if live:
                assert producer.flush(PATIENCE_S) == 0
        assert producer.flush(PATIENCE_S) == 0
        return self

    def new_producer(self, **settings):
        return Producer(
            {**self.client, "partitioner": "murmur2_random", "linger.ms": 1, "enable.idempotence": True, **settings}
        )

    def transactional_producer(self):
        """Its transactions stay open until the test ends them, however slowly that runs."""
        settings = {"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": 600_000, "retry.backoff.ms": 2}
        producer = self.new_producer(**settings)
        producer.init_transactions()
        return producer

    def run_until_learned(self):
        worker = self.start().wait_until_serving()
        self.assert_learned()
        worker.stop()
        return worker

    def learners(self, streams=STREAMS):
        store = RedisStore(self.load_config())
        return {stream: learners[0] for stream in streams if (learners := read_learners(store, stream))}

    def until(self, look):
        """Like `eventually`, but a worker that stops ends the wait."""

        def look_at_all():
            assert not any(worker.error for worker in self.threads), [worker.error for worker in self.threads]
            with suppress(UnavailableError):
                return look()

        return eventually(look_at_all)

    def assert_learned(self, predictions=True):
        """Redis holds what was sent, learned once each, and each round was predicted once."""
        expected, states = undisturbed(self.sent)
        self.until(lambda: {stream: each.state for stream, each in self.learners(states).items()} == states)
        if predictions:
            self.until(lambda: len(self.predictions()) >= len(expected))
            assert last_predictions(self.predictions()) == expected
            assert (len(self.predictions()), self.dead_letters()) == (len(expected), [])

    def empty_redis(self):
        self.redis.delete(*self.redis.scan_iter(f"{self.name}:*", 10_000))

    def committed_offsets(self, kind):
        """The group's, in each partition of an input."""
        [answer] = self.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(self.name)]).values()
        return [each.offset for each in answer.result().topic_partitions if each.topic == f"{self.name}.{kind}"]

    def delete_group(self):
        self.admin.delete_consumer_groups([self.name])[self.name].result()

    def recreate(self, kind, **settings):
        """A running worker may be quicker."""

        def exists():
            with suppress(KafkaException):
                self.create_topics(2, [kind], config=settings)
            return self.is_served(f"{self.name}.{kind}")

        eventually(exists)

    def expire(self, kind, partitions=2):
        """Remove all that the topic holds, as retention would."""
        every = [TopicPartition(f"{self.name}.{kind}", partition, -1) for partition in range(partitions)]
        for deleted in self.admin.delete_records(every).values():
            deleted.result()

    def configure(self, kind, **settings):
        entries = [
            ConfigEntry(key.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
            for key, value in settings.items()
        ]
        topic = ConfigResource("topic", f"{self.name}.{kind}", incremental_configs=entries)
        self.admin.incremental_alter_configs([topic])[topic].result()

        def applied():
            found = self.admin.describe_configs([topic])[topic].result()
            return all(found[entry.name].value == entry.value for entry in entries)

        eventually(applied)


def undisturbed(stamped_events, policies=()):
    """Each round's last prediction and each stream's learner, from the bare engine."""
    engine = Engine(Plans(policies))
    for stamp, event in stamped_events:
        take_whole(engine, decoded(event), stamp)
    engine.finish()
    predictions = last_predictions(json.loads(msgspec.json.encode(engine.take_predictions())))
    return predictions, {
        name: stream.horizons[""].record().state for name, stream in engine.streams.items() if stream.horizons
    }
