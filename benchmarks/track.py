"""One set of input topics, and the processes that are run on them."""

import json
import os
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks import peers
from benchmarks.workloads import Event
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import load_config

CONTENDERS = ("floor", "kafka_streams", "quix", "hedgerow")
PARTITIONS = 4


class Process:
    """A running contender, as Linux accounts for it."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process, self._log = process, log

    def check(self) -> None:
        if self._process.poll() is not None:
            raise SystemExit(f"{self._process.args} exited: {self._log.read_text()[-2000:]}")

    def serving(self, partitions: int = PARTITIONS) -> dict[str, int]:
        """Wait for a worker's word that it serves so many partitions, and return that line of its log."""
        for _ in range(12_000):
            self.check()
            lines = [json.loads(line) for line in self._log.read_text().split("\n")[:-1] if '"serving"' in line]
            if lines and len(lines[-1]["partitions"]) == partitions:
                return lines[-1]
            time.sleep(0.01)
        raise SystemExit("the worker does not start")

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_kb(self) -> int:
        return int(Path(f"/proc/{self._process.pid}/status").read_text().split("VmHWM:")[1].split()[0])

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(120)


class Track:
    def __init__(self, kafka: str, redis: str) -> None:
        self.kafka, self.redis, self.name = kafka, redis, f"race-{uuid.uuid4().hex[:8]}"
        self.store = RedisStore(load_config(redis=redis, name=self.name))
        self._client = {"bootstrap.servers": kafka, "log_level": 2}
        self.admin = AdminClient(self._client)
        self.producer = Producer({**self._client, "partitioner": "murmur2_random", "linger.ms": 2})
        self._stamp = int(time.time() * 1000) - 6 * 3_600_000
        self.inputs = [f"{self.name}.advice", f"{self.name}.outcomes"]

    def __enter__(self) -> "Track":
        topics = [NewTopic(topic, PARTITIONS) for topic in self.inputs]
        stamped = {"message.timestamp.type": "LogAppendTime"}
        topics += [NewTopic(self.output(contender), PARTITIONS, config=stamped) for contender in CONTENDERS]
        for created in self.admin.create_topics(topics).values():
            created.result()
        return self

    def __exit__(self, *_: object) -> None:
        ours = [topic for topic in self.admin.list_topics(timeout=30).topics if self.name in topic]
        for deleted in self.admin.delete_topics(ours).values():
            deleted.result()
        self.store.erase(PARTITIONS)

    def output(self, contender: str) -> str:
        return f"{self.name}.{'predictions' if contender == 'hedgerow' else contender}"

    def preload(self, events: Iterable[Event]) -> int:
        """The stamp steps with each change of topic and each thousand events, so that their order is plain."""
        previous, count = "", 0
        for count, (kind, key, value) in enumerate(events, 1):
            if kind != previous or count % 1000 == 0:
                self._stamp, previous = self._stamp + 1, kind
                while len(self.producer) > 50_000:
                    self.producer.poll(0.005)
                self.producer.poll(0)
            self.producer.produce(f"{self.name}.{kind}", value, key, timestamp=self._stamp)
        self.producer.flush()
        os.sync()
        return count

    @contextmanager
    def running(self, contender: str = "hedgerow", commit_s: float = 0.1) -> Iterator[Process]:
        """Hedgerow runs on its defaults. `commit_s` is for the peers."""
        with tempfile.TemporaryDirectory() as scratch:
            if contender == "hedgerow":
                services = ["--kafka", self.kafka, "--redis", self.redis, "--name", self.name]
                command = ["hedgerow", "run", *services, "--listen", "127.0.0.1:0"]
            else:
                arguments = [self.kafka, self.name, self.output(contender), f"{scratch}/state", str(commit_s)]
                command = [*peers.command(contender), *arguments]
            log = Path(scratch, "log")
            with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
                try:
                    yield Process(process, log)
                finally:
                    process.kill()

    def written(self, *topics: str) -> int:
        ends = {TopicPartition(topic, p): OffsetSpec.latest() for topic in topics for p in range(PARTITIONS)}
        return sum(end.result().offset for end in self.admin.list_offsets(ends).values())

    def reader(self, contender: str) -> Consumer:
        quick = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10}
        consumer = Consumer({**self._client, **quick, "group.id": "reader"})
        consumer.assign([TopicPartition(self.output(contender), p, 0) for p in range(PARTITIONS)])
        return consumer
