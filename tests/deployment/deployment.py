"""One named Hedgerow: its configuration, its workers, its commands and the traffic that it is sent."""

import json
import random
import signal
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import groupby
from pathlib import Path

import redis
from click.testing import CliRunner

from hedgerow.adapters.redis.store import RedisStore
from hedgerow.cli.main import main
from hedgerow.config import load_config
from hedgerow.ports import UnavailableError
from hedgerow.storage.redis_copy import read_learners
from tests.deployment.results import last_predictions, undisturbed, without_age
from tests.deployment.topics import Topics
from tests.deployment.waiting import PATIENCE_S, eventually
from tests.deployment.wire import has_transactions
from tests.deployment.workers import WorkerProcess, WorkerThread

STREAMS = [f"s/{number}" for number in range(6)]


def unique_name():
    return f"test-{uuid.uuid4().hex[:12]}"


class Deployment(Topics, ExitStack):
    """Use it in a `with`, which ends its workers. `config` is the text of its file, which a test may rewrite."""

    def __init__(self, kafka, redis_url, name, folder, config=""):
        Topics.__init__(self, kafka, name)
        ExitStack.__init__(self)
        self.kafka, self.redis_url, self.folder = kafka, redis_url, Path(folder)
        self.config = self.folder / f"{name}.toml"
        self.config.write_text(config)
        self.workers, self.threads = [], []
        self.stamp = int(1000 * time.time()) - 3_600_000  # The last timestamp that `play` or `events` gave out.
        self.sent, self.rounds = [], 0  # What `events` has made so far.
        self._rng = random.Random(0)

    def variant(self, *, kafka=None, redis_url=None, name=None):
        """Another deployment with the same configuration, and these differences."""
        places = kafka or self.kafka, redis_url or self.redis_url, name or self.name, self.folder
        return Deployment(*places, self.config.read_text())

    @property
    def options(self):
        return ["--kafka", self.kafka, "--redis", self.redis_url, "--name", self.name, "--config", str(self.config)]

    def load_config(self):
        return load_config(self.config, kafka=self.kafka, redis=self.redis_url, name=self.name)

    # Workers.

    def start_worker(self, *options):
        log = self.folder / f"{self.name}-{len(self.workers)}.log"
        worker = WorkerProcess(["hedgerow", "run", *self.options, *options], log)
        self.workers.append(worker)
        self.callback(worker.kill)
        return worker

    def start_thread(self, accept_loss=False):
        self.threads.append(worker := WorkerThread(self.load_config(), accept_loss))
        self.callback(worker.stop)
        return worker

    def crash(self, broker):
        """Kill it with transactions open, but none half committed, which a lone broker can lose."""
        for worker in self.workers:
            worker.process.send_signal(signal.SIGSTOP)
        looks = []

        def is_quiet():
            """A commit that was on its way may arrive after a look, so five in a row must find none."""
            looks.append(has_transactions(broker.address, "PrepareCommit", "PrepareAbort"))
            return looks[-5:] == [False] * 5

        eventually(is_quiet)
        broker.kill()
        for worker in self.workers:
            worker.process.send_signal(signal.SIGCONT)

    def until(self, look):
        """Like `eventually`, but a worker thread that fails ends the wait."""

        def look_at_all():
            assert not any(worker.error for worker in self.threads), [worker.error for worker in self.threads]
            with suppress(UnavailableError):
                return look()

        return eventually(look_at_all)

    # Commands.

    def run(self, *arguments, status=0, **options):
        """Run a command in this process, which saves a start-up, and check its exit status unless that is None."""
        result = CliRunner().invoke(main, [*map(str, arguments), *self.options], catch_exceptions=False, **options)
        assert status in (None, result.exit_code), result.output
        return result

    def hedgerow(self, *arguments, **options):
        """Run a command in a process of its own."""
        command = ["hedgerow", *arguments, *self.options]
        return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)

    def inspect(self, stream, *options):
        """The learner, or an empty dictionary while Redis has none."""
        result = self.run("inspect", "--json", stream, *options, status=None)
        return without_age(result.stdout) if result.exit_code == 0 else {}

    def wait_for(self, stream, rounds):
        """Return the learner once it has learned that many rounds."""
        return eventually(lambda: (learner := self.inspect(stream)).get("rounds") == rounds and learner)

    def letters(self, *options):
        """The dead letters, as `hedgerow dead-letters` lists them."""
        return [json.loads(line) for line in self.run("dead-letters", "--json", *options).stdout.splitlines()]

    def resend(self, letters, status=0):
        return self.run("dead-letters", "--resend", "-", input="\n".join(map(json.dumps, letters)), status=status)

    # Redis.

    @cached_property
    def redis(self):
        return redis.Redis.from_url(self.redis_url)

    def empty_redis(self):
        self.redis.delete(*self.redis.scan_iter(f"{self.name}:*", 10_000))

    def learners(self, streams=STREAMS):
        store = RedisStore(self.load_config())
        return {stream: learners[0] for stream in streams if (learners := read_learners(store, stream))}

    # Traffic. A test plays its own events, or feeds generated ones and checks them with `assert_learned`.

    def play(self, events):
        """Send events a millisecond apart, so that they become visible in that order on both topics."""
        for _, run in groupby(events, lambda event: "forecasts" in event):
            for event in run:
                self.stamp += 1
                self.send(event, timestamp=self.stamp)
            self.flush()

    def events(self, rounds, streams=STREAMS):
        """The next rounds' advice and outcomes, each with its stamp."""
        for target in range(self.rounds, self.rounds + rounds):
            for stream in streams:
                forecasts = {"a": self._rng.gauss(50, 1), "b": self._rng.gauss(50, 5)}
                for fields in ({"forecasts": forecasts, "complete": True}, {"value": self._rng.gauss(50, 1)}):
                    self.stamp += 1
                    self.sent.append((self.stamp, {"stream": stream, "target": target, **fields}))
                    yield self.sent[-1]
        self.rounds += rounds

    def feed(self, rounds, streams=STREAMS):
        """A running worker gets the events one by one, so that they become visible in stamp order."""
        live = any(worker.is_alive() for worker in self.threads + self.workers)
        producer = self.new_producer()
        for stamp, event in self.events(rounds, streams):
            self.send(event, producer, timestamp=stamp)
            if live:
                assert producer.flush(PATIENCE_S) == 0
        assert producer.flush(PATIENCE_S) == 0
        return self

    def assert_learned(self, predictions=True):
        """Redis holds what was sent, learned once each, and each round was predicted once."""
        expected, states = undisturbed(self.sent)
        self.until(lambda: {stream: each.state for stream, each in self.learners(states).items()} == states)
        if predictions:
            self.until(lambda: len(self.predictions()) >= len(expected))
            assert last_predictions(self.predictions()) == expected
            assert (len(self.predictions()), self.dead_letters()) == (len(expected), [])

    def run_until_learned(self):
        """Start a worker, wait until it has learned all that was fed, and return it stopped."""
        worker = self.start_thread().wait_until_serving()
        self.assert_learned()
        worker.stop()
        return worker
