import pytest

from tests.simulation.run import miniature


@pytest.fixture
def small():
    with miniature():
        yield
