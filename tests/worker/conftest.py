import pytest

from tests.deployment import Deployment


@pytest.fixture
def deployment(kafka, redis_url, name, tmp_path):
    with Deployment(kafka, redis_url, name, tmp_path) as deployment:
        yield deployment
