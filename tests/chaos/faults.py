"""The faults. Each method is one episode, which ends with what it broke running again."""

import os
import signal
import threading
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from http.client import HTTPException

from confluent_kafka.admin import AdminClient

from tests.chaos.traffic import PARTITIONS, STREAMS
from tests.cluster import Cluster
from tests.deployment import PATIENCE_S, eventually, stays

WORKERS = 3


class Faults:
    def __init__(self, deployment, traffic, kafka, redis, rng):
        self._deployment, self._traffic, self._kafka, self._redis, self._rng = deployment, traffic, kafka, redis, rng
        self.workers, self.counts, self.recoveries_s = [], Counter(), defaultdict(list)
        self._redis_lock, self._dumps = threading.Lock(), []

    def settle(self):
        """Wait until three workers share the partitions and every stream is served."""
        while len(self.workers) < WORKERS:
            self._start()
        self._until(lambda: self._members() == WORKERS and all(map(_is_ready, self.workers)))
        self._served(time.monotonic())

    # Workers and the broker. These come one at a time, so that each recovery can be timed.

    def stop_worker(self):
        self.workers.remove(worker := self._rng.choice(self.workers))
        with self._timed("SIGTERM"):
            worker.process.terminate()
            eventually(lambda: not _is_ready(worker))  # From here on, only the others can serve.
        assert worker.process.wait(PATIENCE_S) == 0, worker.output()

    def kill_worker(self):
        with self._timed("SIGKILL"):
            self._kill(self._rng.choice(self.workers))

    def freeze_worker(self):
        worker = self._rng.choice(self.workers)
        with self._timed("SIGSTOP"):
            worker.process.send_signal(signal.SIGSTOP)
        self._until(lambda: self._members() == WORKERS - 1)  # It wakes up to find that the group has moved on.
        worker.process.send_signal(signal.SIGCONT)

    def come_and_go_during_a_restore(self):
        with self._redis_lock, self._changelog_blocked():
            self._redis.kill()
            self.counts["Redis killed"] += 1
            newcomer = self._start()
            self.counts["worker joins"] += 1
            self._until(lambda: self._members() == WORKERS + 1)
            stays(lambda: '"serving"' not in newcomer.output(), 1)  # Its restore is held up.
            if self.counts["worker joins"] % 2 == 0:
                self._start()
                self.counts["worker joins during a restore"] += 1
                self._until(lambda: self._members() == WORKERS + 2)
            while len(self.workers) > WORKERS:
                self._stop(self._rng.choice(self.workers))
                self.counts["worker leaves during a restore"] += 1
            self._redis.start()

    def restart_broker(self):
        if isinstance(self._kafka, Cluster):
            self._fail_over()
            return
        kill = self.counts["broker stopped"] >= self.counts["broker killed"]
        with self._timed("broker killed" if kill else "broker stopped"):
            if kill:
                self._deployment.crash(self._kafka)
            else:
                self._kafka.stop()
            self._kafka.start()

    def _fail_over(self):
        """The other brokers must carry on while it is away, whatever it was in the middle of."""
        broker = self._rng.choice(self._kafka.brokers)
        harms = {
            "broker killed": broker.kill,
            "broker stopped": broker.stop,
            "broker frozen": lambda: os.kill(broker.pid, signal.SIGSTOP),  # As if cut off: nothing tells its clients.
        }
        fault = min(harms, key=self.counts.__getitem__)
        with self._timed(fault):
            harms[fault]()
        if broker.pid:
            os.kill(broker.pid, signal.SIGCONT)
        else:
            broker.start()
        self._kafka.heal()

    def serve_without_redis(self):
        """Predictions must go on while it is away, and it must be refilled when it is back."""
        with self._redis_lock:
            self._redis.kill()
            self.counts["Redis killed"] += 1
            self._served(time.monotonic() + 2)
            (self._redis.folder / "dump.rdb").unlink(missing_ok=True)
            self._redis.start()
            started = time.monotonic()
            self._deployment.until(lambda: len(self._deployment.learners(STREAMS)) == len(STREAMS))
            self.recoveries_s["Redis refilled"].append(time.monotonic() - started)

    # Redis. These come on another thread, on top of the others.

    def harm_redis(self, fault):
        with self._redis_lock:
            self._deployment.redis.connection_pool.disconnect()
            self._deployment.redis.save()
            self._dumps.append((self._redis.folder / "dump.rdb").read_bytes())
            time.sleep(1)  # The dump grows out of date, unless another fault holds the workers up.
            self.counts[fault(self)] += 1

    def kill_redis(self):
        self._redis.kill()
        time.sleep(self._rng.uniform(0, 3))
        self._redis.start()
        return "Redis killed"

    def roll_redis_back(self):
        self._redis.kill()
        (self._redis.folder / "dump.rdb").write_bytes(self._rng.choice(self._dumps))
        self._redis.start()
        return "Redis restarted from an old dump"

    def flush_redis(self):
        self._deployment.redis.flushall()
        return "Redis flushed"

    def fill_redis(self):
        self._deployment.redis.config_set("maxmemory", 1)
        time.sleep(self._rng.uniform(1, 3))
        self._deployment.redis.config_set("maxmemory", 0)
        return "Redis full"

    @contextmanager
    def _timed(self, fault):
        """From the start of the block until all streams have predictions for advice that was sent after its end."""
        started = time.monotonic()
        yield
        self.counts[fault] += 1
        self.recoveries_s[fault].append(self._served(time.monotonic()) - started)

    @contextmanager
    def _changelog_blocked(self):
        """As by a dead owner's open transaction. A restore without Redis waits for it to end."""
        producer = self._deployment.transactional_producer()
        producer.begin_transaction()
        for partition in range(PARTITIONS):
            producer.produce(f"{self._deployment.name}.changelog", b"never committed", b"1", partition)
        producer.flush()
        self._served(time.monotonic())
        yield
        producer.abort_transaction()

    def _start(self):
        self.workers.append(worker := self._deployment.start_worker())
        return worker

    def _stop(self, worker):
        self.workers.remove(worker)
        assert worker.stop() == 0, worker.output()

    def _kill(self, worker):
        self.workers.remove(worker)
        worker.kill()

    def _served(self, since):
        return self._until(lambda: self._traffic.served_at(since))

    def _until(self, look):
        def look_at_all():
            for worker in self.workers:
                assert worker.process.poll() is None, f"a worker exited by itself:\n{worker.output()[-3000:]}"
            return look()

        return eventually(look_at_all)

    def _members(self):
        """How many the group has, unless it is rebalancing."""
        admin = AdminClient(
            self._deployment.client
        )  # An old one may not find the coordinator after a broker's restart.
        [answer] = admin.describe_consumer_groups([self._deployment.name], request_timeout=5).values()
        return not answer.exception() and answer.result().state.name == "STABLE" and len(answer.result().members)


def _is_ready(worker):
    try:
        return worker.get("/readyz")
    except (OSError, HTTPException):
        return False


EPISODES = [
    Faults.stop_worker,
    Faults.kill_worker,
    Faults.freeze_worker,
    Faults.come_and_go_during_a_restore,
    Faults.restart_broker,
    Faults.serve_without_redis,
]
REDIS_FAULTS = [Faults.kill_redis, Faults.roll_redis_back, Faults.flush_redis, Faults.fill_redis]
