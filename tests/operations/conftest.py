import pytest

from tests.deployment import Deployment, unique_name

POLICY = {"rule": "ml_poly"}
CONFIG = '[[policy]]\nrule = "ml_poly"\n'


@pytest.fixture
def deployment(deployment):
    """Here it starts under `POLICY`."""
    deployment.config.write_text(CONFIG)
    return deployment


@pytest.fixture(scope="module")
def running(kafka, redis_url, tmp_path_factory):
    """A deployment with a worker, shared by a module's tests."""
    with Deployment(kafka, redis_url, unique_name(), tmp_path_factory.mktemp("running"), CONFIG) as deployment:
        worker = deployment.create_topics(3).start_worker().wait_until_serving()
        yield deployment
        assert worker.stop() == 0, worker.output()
