"""What every test shares: real services, a deployment name, and a repeatable environment."""

import os
import sysconfig
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests import services

# Tests run `hedgerow` by name, also where the virtual environment is not activated.
os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])

settings.register_profile(
    "repeatable",
    max_examples=50,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The "host:port" of a broker that the tests share."""
    with services.kafka_address(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """The URL of a Redis that the tests share."""
    with services.redis_address(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def name():
    """A deployment name that no other test or run has, and with it private topics, keys and a consumer group."""
    return f"test-{uuid.uuid4().hex[:12]}"
