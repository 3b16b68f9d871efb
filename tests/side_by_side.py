"""A pytest plugin for running test files in several processes at once, with pytest-xdist.

Tests on real services spend most of their time waiting, so they overlap well. One process, the controller, hands out
whole files, longest first. It also owns the shared Kafka and Redis: a test process asks it for an address, and it
starts the service at the first request. So a run has one of each at most, and none if no test asks.
"""

import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests import services

# A long file that started late would run on alone. `--durations=30` shows what belongs here.
LONGEST_FIRST = [
    "tests/chaos/",
    "tests/faults/test_log.py",
    "tests/faults/test_topics.py",
    "tests/faults/test_outages.py",
    "tests/security/",
    "tests/worker/",
    "tests/manual/",
    "tests/tutorial/",
    "tests/faults/",
    "tests/adapters/",
    "tests/stack/",
    "tests/formats/",
    "tests/operations/",
    "tests/history/test_replay.py",
    "tests/demo/",
    "tests/simulation/",
    "tests/rules/",
    "tests/engine/",
]


class SharedServices(ExitStack):
    """Starts each service when it is first asked for, and ends them all when it is closed."""

    def __init__(self):
        super().__init__()
        self._addresses = {}
        self._lock = threading.Lock()

    def address(self, name):
        start = {"kafka": services.kafka_address, "redis": services.redis_address}[name]
        with self._lock:
            if name not in self._addresses:
                folder = self.enter_context(tempfile.TemporaryDirectory(prefix=f"hedgerow-test-{name}-"))
                self._addresses[name] = self.enter_context(start(Path(folder)))
            return self._addresses[name]


SERVICES = pytest.StashKey[SharedServices]()


def shared_service(config, name):
    """Return the address of "kafka" or "redis", in any process of the run."""
    if not hasattr(config, "workerinput"):  # The run has only this process.
        return _services_of(config).address(name)
    controller = config.workerinput["services"]
    controller.send(name)
    address, failure = controller.receive()
    if failure:
        pytest.fail(failure, pytrace=False)
    return address


def _services_of(config):
    if SERVICES not in config.stash:
        config.stash[SERVICES] = shared = SharedServices()
        config.add_cleanup(shared.close)
    return config.stash[SERVICES]


def pytest_configure_node(node):
    """In the controller: give a new test process a channel on which to ask for services."""
    shared = _services_of(node.config)
    channel = node.workerinput["services"] = node.gateway.newchannel()

    def answer(name):
        try:
            channel.send((shared.address(name), None))
        except Exception as error:
            channel.send((None, f"{name} could not be started: {error}"))

    channel.setcallback(answer)


def pytest_collection_modifyitems(config, items):
    def rank(item):
        ranks = (rank for rank, path in enumerate(LONGEST_FIRST) if item.nodeid.startswith(path))
        return next(ranks, len(LONGEST_FIRST))

    if hasattr(config, "workerinput"):
        items.sort(key=rank)
