"""One set of input topics, and the processes that are run on them."""

import json
import os
import re
import subprocess
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from benchmarks import peers
from benchmarks.workloads import Workload
from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import load_config

CONTENDERS = ("floor", "kafka_streams", "quix", "hedgerow")
PARTITIONS = 4
PATIENCE_S = 600


def peak_kb(pid: int) -> int:
    """The most memory that a process has held, or 0 once it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


class Process:
    """A running contender, as Linux accounts for it."""

    def __init__(self, process: subprocess.Popen[bytes], log: Path) -> None:
        self._process, self._log = process, log

    def check(self) -> None:
        if self._process.poll() is not None:
            raise SystemExit(f"{self._process.args} exited: {self._log.read_text()[-2000:]}")

    def serving(self) -> dict[str, int]:
        """Wait for a worker's word that it serves, and return that line of its log."""
        for _ in range(12_000):
            self.check()
            lines = [json.loads(line) for line in self._log.read_text().split("\n")[:-1] if '"serving"' in line]
            if lines:
                return lines[-1]
            time.sleep(0.01)
        raise SystemExit("the worker does not start")

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_kb(self) -> int:
        return peak_kb(self._process.pid)

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(120)


class Track:
    def __init__(self, kafka: str, redis: str) -> None:
        self.kafka = kafka
        self.name = f"race-{uuid.uuid4().hex[:8]}"
        self.store = RedisStore(load_config(redis=redis, name=self.name))
        self._client = {"bootstrap.servers": kafka, "log_level": 2}
        self.admin = AdminClient(self._client)
        self.producer = Producer({**self._client, "partitioner": "murmur2_random", "linger.ms": 2})
        self._stamp = int(time.time() * 1000) - 6 * 3_600_000
        self.inputs = [f"{self.name}.advice", f"{self.name}.outcomes"]
        self.options = ["--kafka", kafka, "--redis", redis, "--name", self.name]

    def __enter__(self) -> "Track":
        topics = [NewTopic(topic, PARTITIONS) for topic in self.inputs]
        stamped = {"message.timestamp.type": "LogAppendTime"}
        topics += [NewTopic(self.output(contender), PARTITIONS, config=stamped) for contender in CONTENDERS]
        for created in self.admin.create_topics(topics).values():
            created.result()
        for _ in range(100):  # The controller answers before the broker leads the partitions.
            with suppress(KafkaException):
                self.written(*self.inputs)
                return self
            time.sleep(0.1)
        raise SystemExit("Kafka does not serve the new topics")

    def __exit__(self, *_: object) -> None:
        ours = [topic for topic in self.admin.list_topics(timeout=30).topics if self.name in topic]
        for deleted in self.admin.delete_topics(ours).values():
            deleted.result()
        self.store.erase(PARTITIONS)

    def output(self, contender: str) -> str:
        return f"{self.name}.{'predictions' if contender == 'hedgerow' else contender}"

    def preload(self, load: Workload, ticks: Iterable[int] | None = None) -> None:
        for step, (kind, key, value) in load.stamped(ticks):
            if step:
                self._stamp += 1
                while len(self.producer) > 50_000:
                    self.producer.poll(0.005)
                self.producer.poll(0)
            self.producer.produce(f"{self.name}.{kind}", value, key, timestamp=self._stamp)
        self.producer.flush()
        os.sync()

    @contextmanager
    def running(self, contender: str = "hedgerow", commit_s: float = 0.1, policy: str = "") -> Iterator[Process]:
        """Hedgerow runs on its defaults, but for the lines of `policy`. `commit_s` is for the peers."""
        with tempfile.TemporaryDirectory() as scratch:
            if contender == "hedgerow":
                config = Path(scratch, "hedgerow.toml")
                config.write_text(policy and f"[[policy]]\n{policy}")
                command = ["hedgerow", "run", *self.options, "--listen", "127.0.0.1:0", "--config", str(config)]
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

    def drain(self, process: Process, contender: str = "hedgerow", enough: Callable[[], bool] = lambda: False) -> None:
        """Wait until it has committed every input event, or has done `enough`."""
        sent = self.written(*self.inputs)
        deadline = time.monotonic() + PATIENCE_S
        sources = [TopicPartition(topic, p) for topic in self.inputs for p in range(PARTITIONS)]
        group = self.name if contender == "hedgerow" else self.output(contender)
        # It never joins the group. The admin client's question can crash while a new broker picks a coordinator.
        with closing(Consumer({**self._client, "group.id": group, "isolation.level": "read_uncommitted"})) as asker:
            while committed(asker, sources) < sent and not enough():
                process.check()
                if time.monotonic() > deadline:
                    raise SystemExit(f"{contender} does not drain the backlog")
                time.sleep(0.25)

    def reader(self, topic: str, **settings: bool) -> Consumer:
        quick = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 10}
        consumer = Consumer({**self._client, **quick, **settings, "group.id": "reader"})
        consumer.assign([TopicPartition(topic, p, 0) for p in range(PARTITIONS)])
        return consumer

    def read(self, topic: str) -> Iterator[Message]:
        """The committed records that the topic holds now."""
        unread = set(range(PARTITIONS))
        with closing(self.reader(topic, **{"enable.partition.eof": True})) as consumer:
            while unread:
                for message in consumer.consume(10_000, 0.05):
                    if message.error():
                        unread.discard(message.partition())
                    else:
                        yield message


def committed(asker: Consumer, sources: list[TopicPartition]) -> int:
    """How many events the group has committed."""
    try:
        return sum(max(each.offset, 0) for each in asker.committed(sources, PATIENCE_S))
    except KafkaException:  # a new broker has no coordinator for the group yet
        return 0
