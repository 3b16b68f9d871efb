"""What every test shares: real services, a deployment on them, and a repeatable environment."""

import os
import sys
import sysconfig

import pytest
import structlog
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

pytest.register_assert_rewrite("tests.deployment")

from hedgerow.adapters.kafka import login  # noqa: E402
from tests import side_by_side  # noqa: E402
from tests.deployment import Deployment, unique_name  # noqa: E402

# Tests run `hedgerow` by name, also where the virtual environment is not activated.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])

# Workers in threads log to the real standard error. Otherwise a line could land in the captured output of a command.
structlog.configure(logger_factory=structlog.PrintLoggerFactory(sys.__stderr__))

settings.register_profile(
    "repeatable",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")
# Hypothesis also draws the constants of whichever of our modules are loaded, and has no setting against it. A test's
# examples would then depend on the tests that ran before it, and a failure could not be repeated alone.
providers.is_local_module_file = lambda path: False


def pytest_configure(config):
    config.pluginmanager.register(side_by_side)


@pytest.fixture(autouse=True)
def no_login_yet():
    """A process remembers that Kafka once let it in. No test may depend on which others ran in its process."""
    login.has_worked.clear()


@pytest.fixture(scope="session")
def kafka(pytestconfig):
    """The "host:port" of the broker that all tests share."""
    return side_by_side.shared_service(pytestconfig, "kafka")


@pytest.fixture(scope="session")
def redis_url(pytestconfig):
    """The URL of the Redis that all tests share."""
    return side_by_side.shared_service(pytestconfig, "redis")


@pytest.fixture
def name():
    """A deployment name that no other test or run has, and with it private topics, keys and a consumer group."""
    return unique_name()


@pytest.fixture
def deployment(kafka, redis_url, name, tmp_path):
    """A deployment on the shared services, with default settings, no topics and no worker."""
    with Deployment(kafka, redis_url, name, tmp_path) as deployment:
        yield deployment
