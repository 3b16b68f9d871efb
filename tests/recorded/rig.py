"""A worker on the in-memory adapters, which writes down all that it puts out.

This is the only file of the recorded runs that imports more than the public API.
"""

from collections import Counter
from contextlib import nullcontext
from dataclasses import fields
from unittest import mock
from urllib.parse import urlencode

import msgspec
from structlog.testing import capture_logs

from hedgerow import HedgerowError, NotFoundError
from hedgerow.adapters.memory import MemoryBroker
from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.adapters.memory.store import MemoryStore
from hedgerow.config import MetricsConfig
from hedgerow.engine.policy import Plans, Policy
from hedgerow.events import limits
from hedgerow.events.codec import Codec
from hedgerow.events.envelope import Envelope, home_of
from hedgerow.monitoring.lookups import LookUps
from hedgerow.monitoring.monitor import Monitor
from hedgerow.observer import Observer
from hedgerow.ports import INPUTS, Output, Topic
from hedgerow.service import commands
from hedgerow.service.embedded import InlineExecutor
from hedgerow.service.partition import Equipment
from hedgerow.service.worker import Worker

START_MS = 1_767_225_600_000  # The first moment of 2026.
CHECKSUM_BYTES = 8  # They precede each record in the store.
MOST_TURNS = 200


def lowered(**values):
    """Lower limits for a `with` block, so that a short run reaches them."""
    return mock.patch.multiple(limits, **values) if values else nullcontext()


class Rig(Observer):
    """Also the worker's clock, which moves only in `wait`, and its observer."""

    def __init__(self, tape, policies, partitions=1):
        super().__init__()
        self.tape = tape
        self.time_ms = START_MS
        self._cluster, self._store = Cluster(partitions), MemoryStore()
        self._read = Counter()  # How far each output partition has been written down.
        self._stored = {}
        self._tally = Counter()
        self._start(policies, may_discard=False)

    def now_ms(self):
        return self.time_ms

    def sleep(self, seconds):
        pass

    def committed(self, work, took_s):
        for each in work:
            for field in fields(each.tally):
                counts = getattr(each.tally, field.name)
                self._tally.update({f"{field.name} {key}": count for key, count in counts.items()})

    def send(self, event, stamp, stray=None):
        """A `stray` event goes to the wrong partition ("astray"), or to its own without a key ("keyless")."""
        topic = Topic.ADVICE if "forecasts" in event else Topic.OUTCOMES
        partition = (self._home(event["stream"]) + (stray == "astray")) % self._cluster.partitions
        key = None if stray == "keyless" else event["stream"].encode()
        self._cluster.produce([Output(topic, partition, key, msgspec.json.encode(event))], stamp)

    def replay(self, event, stamp, quiet):
        envelope = Envelope("advice" if "forecasts" in event else "outcome", stamp, quiet=quiet, replay=1)
        self._post(event["stream"], envelope, msgspec.json.encode(event))

    def command(self, kind, stream):
        self._post(stream, Envelope(kind, self.time_ms), stream.encode())

    def export(self, stream):
        """The stream's stored records, each as a list of its fields."""
        self.commit()
        records = [msgspec.msgpack.decode(body) for _, body in sorted(self._stored.items())]
        return [record for record in records if record[1] == stream]

    def import_(self, stream, records, may_discard=False, is_clone=False, lose_part=None):
        """Send a stream's records, in several parts. If `is_clone`, they are those of the stream's model."""
        with mock.patch.object(commands, "PART_CHARACTERS", 8000):
            data = msgspec.msgpack.encode(records)
            parts = list(commands.parts_of(data, may_discard=may_discard, clone=stream if is_clone else None))
        for number, part in enumerate(parts):
            if number != lose_part:
                self._post(stream, Envelope("clone" if is_clone else "import", self.time_ms), part)

    def wait(self, ms):
        self.commit()
        self.time_ms += ms
        self._worker.turn()
        self.commit()

    def commit(self):
        """Let the worker take all that was sent, and write down what came of it."""
        for _ in range(MOST_TURNS):
            self._worker.turn()
            if self._is_caught_up():
                break
        else:
            raise AssertionError("the worker does not catch up")
        for partition in self._worker.partitions.values():
            partition.mirror.flush(self.time_ms, 0)
        self._write_down()

    def restart(self, policies=None, lose_store=False):
        """Start a new worker from the store or, if that is lost, from the changelog."""
        self.commit()
        self._worker.run(lambda: True)
        if lose_store:
            self._store = MemoryStore()
        policies = policies or self.policies
        try:
            self._start(policies, may_discard=False)
        except HedgerowError as refusal:
            self.tape.add("policy_changes", str(refusal))
            self._worker.run(lambda: True)
            self._start(policies, may_discard=True)

    def look_up(self, what, stream, **query):
        """Ask the store, as the worker's port would for "forecasts", "rounds" or "streams"."""
        self.commit()
        ask = getattr(LookUps(self._store, Monitor(MetricsConfig())), what)
        with self.tape.noting_errors("lookups"):
            try:
                answer = ask(stream, urlencode(query))
            except NotFoundError as error:  # Release 0.2 had other words for an unknown stream.
                raise NotFoundError(str(error).replace("has no state for it", "has no learner for it")) from None
            del answer["age_seconds"]  # Release 0.2 gave none.
            self.tape.add("lookups", what, stream, query, answer)

    def report(self):
        """Write down every learner's report, and what monitoring reads of every stream."""
        self.commit()
        for _, partition in sorted(self._worker.partitions.items()):
            engine = partition.engine
            for report in sorted(engine.state.reports(), key=lambda each: (each.stream, each.horizon or "")):
                self.tape.add("reports", report)
            for name in sorted(engine.state.stream_names()):
                status = engine.view(name)
                self.tape.add(
                    "statuses", name, status.plan.policy.streams, status.open_rounds, status.waiting_since_ms()
                )
                for each in status.learners():
                    regrets = each.regret(), each.recent_regret()
                    scores = each.intervals(), each.thresholds()
                    self.tape.add("statuses", each.horizon, list(each.weights()), regrets, each.silent(), scores)
        self.commit()

    def _start(self, policies, may_discard):
        self.policies = policies
        plans = Plans(msgspec.convert(policies, list[Policy]))
        equipment = Equipment(plans, Codec(), self._store, InlineExecutor(), InlineExecutor(), may_discard)
        self._worker = Worker(MemoryBroker(self._cluster, self), equipment, self, self)
        with capture_logs() as lines:
            self.commit()
        said = [(line["consequence"], line["learners"]) for line in lines if "consequence" in line]
        for consequence in sorted(said):
            self.tape.add("policy_changes", *consequence)

    def _home(self, stream):
        return home_of(stream, self._cluster.partitions)

    def _post(self, stream, envelope, value):
        output = Output(Topic.INBOX, self._home(stream), stream.encode(), value, envelope.headers())
        self._cluster.produce([output], self.time_ms)

    def _is_caught_up(self):
        cluster, partitions = self._cluster, self._worker.partitions
        if len(partitions) < cluster.partitions or any(each.has_work for each in partitions.values()):
            return False
        sources = [(topic, partition) for topic in INPUTS for partition in partitions]
        return not any(cluster.logs[source].read(cluster.offsets[source].offset, 1)[0] for source in sources)

    def _new(self, topic):
        for partition in range(self._cluster.partitions):
            source = topic, partition
            messages, self._read[source] = self._cluster.logs[source].read(self._read[source])
            yield from messages

    def _write_down(self):
        for message in self._new(Topic.PREDICTIONS):
            self.tape.add("predictions", message.value().decode())
        for message in self._new(Topic.DEAD_LETTERS):
            said = [text.decode() for name, text in message.headers() if name in ("reason", "message", "left_out")]
            self.tape.add("dead_letters", *said, message.value()[:200].decode())
        for message in self._new(Topic.INBOX):
            if b'"receipt"' in message.headers()[0][1]:
                self.tape.add("tallies", message.value().decode())
        if self._tally:
            self.tape.add("tallies", sorted(self._tally.items()))
            self._tally.clear()
        stored = {
            (partition, field): value[CHECKSUM_BYTES:]
            for partition in range(self._cluster.partitions)
            for chunk in self._store.scan(partition)
            for field, value in chunk.items()
        }
        for key in sorted({key for key, _ in stored.items() ^ self._stored.items()}):
            self.tape.add("stored", key[1].decode(), stored.get(key))
        self._stored = stored
