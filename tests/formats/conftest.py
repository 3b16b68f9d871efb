import pytest

from tests.formats.registry import RegistryStandIn


@pytest.fixture
def registry():
    with RegistryStandIn() as registry:
        yield registry
