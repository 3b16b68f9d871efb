import pytest

from tests.deployment import Deployment
from tests.formats.registry import RegistryStandIn


@pytest.fixture
def deployment(kafka, redis_url, name, tmp_path):
    with Deployment(kafka, redis_url, name, tmp_path) as deployment:
        yield deployment


@pytest.fixture
def registry():
    with RegistryStandIn() as registry:
        yield registry
