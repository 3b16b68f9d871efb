import pytest
from structlog.testing import capture_logs

from tests.faults.site import Site


@pytest.fixture
def logs():
    with capture_logs() as entries:
        yield entries
    print(*entries, sep="\n")


@pytest.fixture
def site(kafka, redis_url, name, tmp_path, logs):
    with Site(kafka, redis_url, name, tmp_path) as site:
        yield site.create_topics(2)
