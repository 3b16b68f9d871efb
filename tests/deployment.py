"""A deployment as its users meet it: worker processes, and plain confluent-kafka clients that speak JSON."""

import json
import signal
import subprocess
import time
import urllib.request
from contextlib import ExitStack
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from deploy.stack import free_port

PATIENCE_S = 120


def eventually(look, patience_s=PATIENCE_S):
    """The first true value that `look` returns."""
    deadline = time.monotonic() + patience_s
    while not (found := look()):
        assert time.monotonic() < deadline, f"still false after {patience_s} s: {look}"
        time.sleep(0.1)
    return found


def becomes(look, expected):
    """Wait until `look` returns what is expected. A failure shows what it returned instead."""
    deadline = time.monotonic() + PATIENCE_S
    while (found := look()) != expected:
        assert time.monotonic() < deadline, f"after {PATIENCE_S} s it is {found!r:.2000}, and not {expected!r:.2000}"
        time.sleep(0.1)


def crash(broker, workers):
    """Kill it with transactions open, but none half committed: a lone broker can lose those.

    See docs/reference/guarantees.md.
    """
    for worker in workers:
        worker.process.send_signal(signal.SIGSTOP)
    time.sleep(2)
    broker.kill()
    for worker in workers:
        worker.process.send_signal(signal.SIGCONT)


class WorkerProcess:
    def __init__(self, command, log):
        self.log, self.address = log, f"127.0.0.1:{free_port()}"
        with log.open("w") as output:
            self.process = subprocess.Popen([*command, "--listen", self.address], stdout=output, stderr=output)

    def output(self):
        return self.log.read_text()

    def wait_until_serving(self):
        eventually(lambda: '"serving"' in self.output() or self.process.poll() is not None)
        assert self.process.poll() is None, self.output()
        return self

    def get(self, path):
        with urllib.request.urlopen(f"http://{self.address}{path}", timeout=30) as response:
            return response.read().decode()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Deployment(ExitStack):
    """Use it in a `with`, which ends its workers."""

    def __init__(self, kafka, redis_url, name, folder, config=""):
        super().__init__()
        self.kafka, self.redis_url, self.name, self.folder = kafka, redis_url, name, Path(folder)
        self.config = self.folder / f"{name}.toml"
        self.config.write_text(config)
        self.client = {"bootstrap.servers": kafka, "log_level": 2}
        self.admin = AdminClient(self.client)
        self.producer = Producer({**self.client, "partitioner": "murmur2_random", "enable.idempotence": True})
        self.workers = []

    @property
    def options(self):
        return ["--kafka", self.kafka, "--redis", self.redis_url, "--name", self.name, "--config", str(self.config)]

    def create_topics(self, partitions=2, kinds=("advice", "outcomes"), config=None, **settings):
        """The controller answers before the broker has heard, and a producer that is turned away may reorder."""
        names = [f"{self.name}.{kind}" for kind in kinds]
        # Retention goes by the stamps, so it could remove a record with an old one before a worker has read it.
        config = {"retention.ms": "-1", **(config or {})}
        new = [NewTopic(name, partitions, config=config, **settings) for name in names]
        for created in self.admin.create_topics(new).values():
            created.result()
        eventually(lambda: all(map(self.is_served, names)))
        return self

    def is_served(self, topic):
        """Whether the broker lists the topic, and leads each of its partitions."""
        listed = self.admin.list_topics(timeout=PATIENCE_S).topics.get(topic)
        if not (listed and listed.partitions):
            return False
        asked = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in listed.partitions}
        return not any(end.exception() for end in self.admin.list_offsets(asked, request_timeout=5).values())

    def delete_topics(self, *kinds):
        """Returns once the broker has forgotten them. A running worker may have created new ones by then."""
        names = [f"{self.name}.{kind}" for kind in kinds]
        old = eventually(lambda: len(ids := self._topic_ids(names)) == len(names) and ids)
        for deleted in self.admin.delete_topics(names).values():
            deleted.result()
        eventually(lambda: old.isdisjoint(self._topic_ids(names)))

    def _topic_ids(self, names):
        answers = self.admin.describe_topics(TopicCollection(names), request_timeout=PATIENCE_S).values()
        return {str(answer.result().topic_id) for answer in answers if not answer.exception()}

    def start_worker(self, *options):
        log = self.folder / f"{self.name}-{len(self.workers)}.log"
        worker = WorkerProcess(["hedgerow", "run", *self.options, *options], log)
        self.workers.append(worker)
        self.callback(worker.kill)
        return worker

    def hedgerow(self, *arguments, **options):
        command = ["hedgerow", *arguments, *self.options]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)

    def inspect(self, stream, *options):
        """The learner, or an empty dictionary while Redis has none."""
        result = self.hedgerow("inspect", stream, "--json", *options)
        return json.loads(result.stdout) if result.returncode == 0 else {}

    def send(self, event, producer=None, **options):
        """Advice or an outcome, keyed by its stream unless `key` says otherwise."""
        topic = f"{self.name}.{'advice' if 'forecasts' in event else 'outcomes'}"
        producer = self.producer if producer is None else producer
        producer.produce(topic, json.dumps(event), **{"key": event["stream"], **options})

    def flush(self):
        assert self.producer.flush(PATIENCE_S) == 0

    def read(self, kind):
        """Every committed record that the topic holds now. An open transaction, which hides some, is waited for."""
        topic = f"{self.name}.{kind}"
        partitions = self.admin.list_topics(topic, timeout=PATIENCE_S).topics[topic].partitions
        settings = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        consumer, messages, unread = Consumer({**self.client, **settings, "fetch.wait.max.ms": 10}), [], set(partitions)
        consumer.assign([TopicPartition(topic, partition, -2) for partition in partitions])
        ends = {}
        while unread:
            message = consumer.poll(PATIENCE_S)
            assert message is not None, f"{topic} does not end"
            if message.error() is None:
                messages.append(message)
            elif message.error().code() == KafkaError._PARTITION_EOF:
                # A reader of committed records is also told of an end where an open transaction starts.
                _, high = consumer.get_watermark_offsets(TopicPartition(topic, message.partition()), cached=True)
                if message.offset() >= ends.setdefault(message.partition(), high):
                    unread.discard(message.partition())
        consumer.close()
        return messages

    def predictions(self):
        return [json.loads(message.value()) for message in self.read("predictions")]

    def dead_letters(self):
        """Each one's headers, with its `key` and `value`."""
        return [
            {name: text.decode() for name, text in message.headers()} | {"key": message.key(), "value": message.value()}
            for message in self.read("dead-letters")
        ]


def round_of(prediction):
    return prediction["stream"], prediction.get("horizon"), prediction["target"]


def last_predictions(predictions):
    """Each round's last prediction without its revision, having checked that revisions count up from 0."""
    last, revisions = {}, {}
    for prediction in predictions:
        round_ = round_of(prediction)
        assert prediction["revision"] == revisions.get(round_, 0), f"{prediction} repeats or skips a revision"
        revisions[round_] = prediction["revision"] + 1
        last[round_] = {name: value for name, value in prediction.items() if name != "revision"}
    return last
