import pytest

from hedgerow.client import Client


@pytest.fixture
def client(deployment):
    """The client of a deployment that has topics and no worker."""
    deployment.create_topics(4, ["advice", "outcomes", "predictions"])
    return Client(deployment.kafka, name=deployment.name)
