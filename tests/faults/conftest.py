import pytest
from structlog.testing import capture_logs


@pytest.fixture
def logs():
    """What worker threads log."""
    with capture_logs() as entries:
        yield entries
    print(*entries, sep="\n")


@pytest.fixture
def deployment(logs, deployment):
    """Here it starts with its two input topics."""
    return deployment.create_topics(2)
