import uuid

import pytest

from tests.operations.shop import Shop


@pytest.fixture
def shop(kafka, redis_url, name, tmp_path):
    """A deployment with no topics and no worker."""
    with Shop(kafka, redis_url, name, tmp_path) as shop:
        yield shop


@pytest.fixture(scope="module")
def running(kafka, redis_url, tmp_path_factory):
    """A deployment with a worker, shared by a module's tests."""
    with Shop(kafka, redis_url, f"test-{uuid.uuid4().hex[:12]}", tmp_path_factory.mktemp("running")) as shop:
        worker = shop.create_topics(3).start_worker().wait_until_serving()
        yield shop
        assert worker.stop() == 0, worker.output()
