import pytest

from hedgerow.client import Client
from tests.deployment import Deployment


@pytest.fixture
def deployment(kafka, redis_url, name, tmp_path):
    with Deployment(kafka, redis_url, name, tmp_path) as deployment:
        yield deployment


@pytest.fixture
def client(deployment):
    """Of a deployment that has topics and no worker."""
    deployment.create_topics(4, ["advice", "outcomes", "predictions"])
    return Client(deployment.kafka, name=deployment.name)
