"""One worker process: the production `Worker`, whose every request to a service is a step that can go wrong."""

from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

from hedgerow.adapters.memory import MemoryBroker
from hedgerow.events.codec import Codec
from hedgerow.observer import Observer
from hedgerow.ports import AbortedError, UnavailableError
from hedgerow.service.partition import Equipment
from hedgerow.service.worker import Worker
from tests.simulation.workload import RegistryFormat

# Most requests are these, and little hangs on their timing, so they seldom give another task a turn.
_ROUTINE = {"fetch", "heartbeat", "sync"}


class Killed(BaseException):
    pass


class Process(Observer):
    def __init__(self, world, number):
        super().__init__()
        self.world, self.number = world, number
        self.dead = self.stopping = self.is_serving = False
        self.silent_since_ms, self.stalled_until_ms = None, 0
        self.broker = MemoryBroker(_Remote(self, "kafka"), self, fetch_records=world.rng.choice([2, 10, 1000]))
        codec = Codec(RegistryFormat(world.registry_fails))
        equipment = Equipment(world.plans, codec, _Remote(self, "redis"), Thread(self), Thread(self))
        self.worker = Worker(self.broker, equipment, self, self)
        world.scheduler.spawn(self._run)

    def __repr__(self):
        return f"worker {self.number}"

    def _run(self):
        with suppress(Killed):
            self.worker.run(lambda: self.stopping)
        self.dead, self.silent_since_ms = True, self.silent_since_ms or self.now_ms()

    def step(self, name):
        self.world.maybe_strike(self, name)
        self.sleep(self.world.rng.choice([0, 0.001, 0.002, 0.01]))

    # The worker's clock.

    def now_ms(self):
        return self.world.scheduler.time_ms

    def sleep(self, seconds):
        if not self.dead:
            self.world.scheduler.sleep(seconds)
        while not self.dead and self.now_ms() < self.stalled_until_ms:
            self.world.scheduler.sleep((self.stalled_until_ms - self.now_ms()) / 1000)
        if self.dead:
            raise Killed
        self.silent_since_ms = None

    # Its observer.

    def serving(self, engines):
        self.is_serving = engines is not None


class Thread:
    """An executor: another thread of the process."""

    def __init__(self, process):
        self._process, self._jobs = process, deque()

    def submit(self, job, *arguments):
        future = _Future()
        future.process = self._process
        self._jobs.append((future, partial(job, *arguments)))
        if len(self._jobs) == 1:
            self._process.world.scheduler.spawn(self._run_jobs)
        return future

    def _run_jobs(self):
        with suppress(Killed):
            while self._jobs:
                future, job = self._jobs[0]
                try:
                    future.set_result(job())
                except (AbortedError, UnavailableError) as error:
                    future.set_exception(error)
                self._jobs.popleft()


class _Future(Future):
    def result(self):
        while not self.done():
            self.process.sleep(0.01)
        return super().result()


def wait(futures, timeout_s):
    """`concurrent.futures.wait`, in virtual time."""
    [future] = futures
    deadline_ms = future.process.now_ms() + 1000 * timeout_s
    while not future.done() and future.process.now_ms() < deadline_ms:
        future.process.sleep(0.02)
    return SimpleNamespace(done=future.done())


class _Remote:
    """A service across a network, which can lose a request or its answer."""

    def __init__(self, process, service):
        self._process, self._service = process, service

    def __getattr__(self, name):
        call = partial(self._request, name)
        setattr(self, name, call)
        return call

    def _request(self, name, *arguments):
        process, world = self._process, self._process.world
        if process.dead:
            raise Killed
        if name in _ROUTINE and world.rng.random() < 0.9:
            return getattr(world.cluster, name)(*arguments)
        process.step(f"before {name}")
        self._maybe_lose(name, "request")
        answer = world.serve(self._service, name, arguments)
        process.step(f"after {name}")
        self._maybe_lose(name, "answer")
        return answer

    def _maybe_lose(self, name, part):
        # The client's library repeats the group's requests and fetches by itself.
        if name not in (*_ROUTINE, "join") and self._process.world.loses(self._service, f"{name} {part}"):
            raise UnavailableError(f"{self._service} did not answer")
