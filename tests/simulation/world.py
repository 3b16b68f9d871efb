"""One seeded run: producers, workers, the services' own housekeeping, and faults."""

import copy
import json
import random
from collections import Counter, defaultdict
from typing import NamedTuple

from hedgerow.adapters.memory import Cluster, MemoryStore
from hedgerow.engine import archived_rounds, stored_rounds
from hedgerow.engine.records import by_stream
from hedgerow.ports import INPUTS, Topic
from hedgerow.storage.encoding import encode_field
from hedgerow.storage.history import read_history
from hedgerow.storage.redis_copy import read_learners
from tests.deployment import last_predictions
from tests.driver import Driver
from tests.simulation.oracle import Oracle, canonical, records_of, segment_of
from tests.simulation.process import Process
from tests.simulation.scheduler import Scheduler
from tests.simulation.workload import EXPIRING, PARTITIONS, STREAMS

SESSION_MS = 600
PATIENCE_MS = 60_000


class Ending(NamedTuple):
    predictions: dict
    learners: dict
    dead_letters: list
    forwarded: list
    history: dict  # Every round that is in the topic or in the state, by stream, horizon and target.


class World:
    def __init__(self, seed, plans, sends, faulty=True, trace=lambda *_: None):
        self.rng, self.plans, self.faulty, self._sends, self._trace = random.Random(seed), plans, faulty, sends, trace
        self.scheduler, self.cluster, self.store = Scheduler(), Cluster(PARTITIONS), MemoryStore()
        self.oracle, self.processes, self.seen = Oracle(self.cluster), [], Counter()
        self._written, self._began_ms, self._dumps = defaultdict(list), {}, []
        self._sent = self._ended = False
        self._redis_back_ms = 0
        # Each seed has its own mix, since a fault that is always there hides what needs it to be absent.
        self._transaction_ms = self.rng.choice([300, 1500, 5000]) if faulty else 5000
        self._strike_rate, self._loss_rate = self.rng.choice([0.002, 0.005, 0.01]), self.rng.choice([0, 0.003, 0.02])
        self._registry_rate = self.rng.choice([0, 0, 0.01])
        faults = [self._crash, self._stall, self._stop, self._join, self._expire_offsets, self._compact]
        faults += [self._roll_redis_back, self._empty_redis, self._take_redis_away]
        self._faults = self.rng.sample(faults, self.rng.randint(3, len(faults)))

    def run(self):
        for task in (self._produce, self._keep_house, self._direct):
            self.scheduler.spawn(task)
        try:
            self.scheduler.run(until=lambda: self._ended)
        finally:
            for process in self.processes:
                process.dead = True
            self.scheduler.close()
        return self._ending()

    def note(self, what, *details):
        self.seen[what] += 1
        self._trace(self.scheduler.time_ms, what, *details)

    @property
    def _live(self):
        return [process for process in self.processes if not process.dead and not process.stopping]

    # The story.

    def _direct(self):
        for _ in range(self.rng.randint(1, 3)):
            self._join()
        while not self._sent:
            self.scheduler.sleep(0.2)
            if len(self._live) < self.rng.randint(1, 2):
                self._join()
        self.faulty = False
        self._await_rest()
        # Retention takes all the input, which has been read. A successor must find nothing amiss, and change nothing.
        for process in self._live:
            process.stopping = True
        self._await(lambda: all(process.dead for process in self.processes), "a worker does not stop")
        for source in self._sources():
            self.cluster.logs[source].delete_before(self.cluster.logs[source].end)
        self._compact()
        self.store.hashes.clear()
        self._await_rest()
        self._ended = True

    def _await_rest(self):
        if not self._live:
            self._join()
        self._await(self._is_at_rest, "the workers never catch up, or Redis never does")

    def _await(self, condition, complaint):
        deadline_ms = self.scheduler.time_ms + PATIENCE_MS
        while not condition():
            assert self.scheduler.time_ms < deadline_ms, complaint
            self.scheduler.sleep(0.2)

    def _is_at_rest(self):
        owners = {number: each for process in self._live for number, each in process.worker.partitions.items()}
        if self.cluster.open or len(owners) < PARTITIONS:
            return False
        if not all(
            each.dead or (each.is_serving and each.broker in self.cluster.group.members) for each in self.processes
        ):
            return False
        offsets, logs = self.cluster.offsets, self.cluster.logs
        if any(source not in offsets or offsets[source].offset < logs[source].end for source in self._sources()):
            return False
        for number, partition in owners.items():
            driver = Driver.around(partition.engine)
            memory = {encode_field(record.key): canonical(record) for record in driver.records()}
            stored = records_of(self.store.hashes.get((number, None)))
            if driver.has_timers_due() or not memory == stored == self.oracle.state(number):
                return False
        return self.store.partitions() == PARTITIONS

    def _sources(self):
        return [(topic, partition) for topic in INPUTS for partition in range(PARTITIONS)]

    def _produce(self):
        for after_ms, output, commits, timestamp in self._sends:
            self.scheduler.sleep(after_ms / 1000)
            transaction = None if commits is None else self.cluster.begin()
            self.cluster.produce([output], timestamp, transaction)
            if transaction:
                (self.cluster.commit if commits else self.cluster.abort)(transaction)
        self._sent = True

    def _keep_house(self):
        while not self._ended:
            self.scheduler.sleep(0.1)
            now_ms = self.scheduler.time_ms
            for process in self.processes:
                if process.broker in self.cluster.group.members and self._is_silent(process, now_ms):
                    self.note("session timeout", process)
                    self.cluster.leave(process.broker)
            for transaction in list(self.cluster.open):
                if now_ms > self._began_ms.setdefault(transaction, now_ms) + self._transaction_ms:
                    self.note("transaction timeout")
                    self.cluster.abort(transaction)
            if self._roll_redis_back in self._faults and self.rng.random() < 0.1:
                self._dumps.append(copy.deepcopy(self.store.hashes))

    def _is_silent(self, process, now_ms):
        return process.silent_since_ms is not None and now_ms > process.silent_since_ms + SESSION_MS

    def _ending(self):
        learners = {stream: read_learners(self.store, stream) for stream in set(STREAMS) - EXPIRING}
        return Ending(
            last_predictions(json.loads(record.value()) for record in self.cluster.read(Topic.PREDICTIONS)),
            learners,
            sorted((record.value(), record.headers()) for record in self.cluster.read(Topic.DEAD_LETTERS)),
            sorted(self._forwarded()),
            self._history(),
        )

    def _history(self):
        archive = read_history(self.cluster.read(Topic.HISTORY))
        rounds = [each for _, record in archive for each in archived_rounds(record)]
        for partition in range(PARTITIONS):
            for records in by_stream(self.oracle.records(partition)).values():
                rounds += stored_rounds(records)
        history = {(each.stream, each.horizon, each.target): each for each in rounds}
        assert len(history) == len(rounds), "a round is in the history twice"
        return history

    def _forwarded(self):
        for transaction, outputs in self._written.items():
            if transaction.committed:
                inbox = [each for each in outputs if each.topic is Topic.INBOX]
                # How much news a part has depends on its revisions, and so on timing.
                yield from ((each.value, each.headers) for each in inbox if b'"parts"' not in each.headers[0][1])

    # The services.

    def serve(self, service, name, arguments):
        if service == "redis":
            return self._serve_redis(name, arguments)
        answer = getattr(self.cluster, name)(*arguments)
        if name == "produce":
            self._written[arguments[2]] += arguments[0]
        elif name == "commit":
            self.oracle.committed(self._written[arguments[0]])
        return answer

    def _serve_redis(self, name, arguments):
        if name not in ("write", "promote"):
            return getattr(self.store, name)(*arguments)
        partition, hashes = arguments[0], self.store.hashes
        before = segment_of(hashes.get((partition, None)))
        done = getattr(self.store, name)(*arguments)
        self.note(f"{name} {'done' if done else 'refused'}", partition)
        if hash_ := hashes.get((partition, None)):
            assert segment_of(hash_) >= before, "a former owner took Redis back"
            self.oracle.check(partition, hash_)
        return done

    def loses(self, service, what):
        lost = self.faulty and self.rng.random() < self._loss_rate
        if lost:
            self.note(f"lost {what}")
        return lost or (service == "redis" and self.scheduler.time_ms < self._redis_back_ms)

    def registry_fails(self):
        if fails := self.faulty and self._registry_rate and self.rng.random() < self._registry_rate:
            self.note("registry away")
        return fails

    # The faults. Each is given the process that is about to take a step.

    def maybe_strike(self, process, step):
        # Writes to Redis are few, and a stall just before one is what its fencing is for.
        if self.faulty and self.rng.random() < self._strike_rate * (10 if step == "before write" else 1):
            fault = self.rng.choice(self._faults)
            self.note(fault.__name__.strip("_"), process, step)
            fault(process)

    def _crash(self, process):
        process.dead, process.silent_since_ms = True, self.scheduler.time_ms

    def _stall(self, process):
        process.silent_since_ms = self.scheduler.time_ms
        process.stalled_until_ms = self.scheduler.time_ms + self.rng.choice([200, 900, 1500, 3000])

    def _stop(self, process):
        process.stopping = True

    def _join(self, _=None):
        if len(self._live) < 4:
            self.processes.append(Process(self, len(self.processes)))

    def _expire_offsets(self, _):
        """Kafka does so only to an empty group."""
        for process in self.processes:
            self._crash(process)
            self.cluster.leave(process.broker)
        self.cluster.offsets.clear()

    def _compact(self, _=None):
        for partition in range(PARTITIONS):
            self.cluster.logs[Topic.CHANGELOG, partition].compact(drop_tombstones=self.rng.random() < 0.5)

    def _roll_redis_back(self, _):
        self.store.hashes = copy.deepcopy(self.rng.choice(self._dumps or [{}]))

    def _empty_redis(self, _):
        self.store.hashes, self.store.count = {}, None

    def _take_redis_away(self, _):
        self._redis_back_ms = self.scheduler.time_ms + self.rng.choice([100, 1000, 3000])
