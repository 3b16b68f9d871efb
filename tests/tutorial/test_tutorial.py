"""The tutorial, followed from its first block to its last on real Kafka and Redis."""

from pathlib import Path

import pytest

from deploy.stack import free_port
from tests.deployment import Deployment
from tests.pages import Block
from tests.tutorial.reader import Reader

PAGE = "start/tutorial.md"


@pytest.fixture
def reader(kafka, redis_url, name, tmp_path, monkeypatch):
    """One whose services, deployment and port are this test's own."""
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("HEDGEROW_NAME", raising=False)
    monkeypatch.setenv("HEDGEROW_KAFKA", kafka)
    monkeypatch.setenv("HEDGEROW_REDIS", redis_url)
    monkeypatch.setenv("HEDGEROW_LISTEN", address)
    with Reader(PAGE, {"desk-": f"{name}-", "localhost:9092": kafka}) as reader:
        yield reader


def test_the_tutorial_shows_what_happens(reader, kafka, redis_url, name, tmp_path):
    reader.follow_page()

    # The rest is what the page says and does not show.
    assert all("last_week" in Path(f"{month}.html").read_text("utf-8") for month in ("november", "december"))

    daily_job = reader.variables["daily_job"]
    assert daily_job("2014-12-26").equals(daily_job("2014-12-26"))

    live = Deployment(kafka, redis_url, f"{name}-live", tmp_path)
    assert ["last_week" in each["weights"] for each in live.predictions()] == [False] * 24 + [True] * 4 * 24
    assert [letter["reason"] for letter in live.dead_letters()] == ["late_advice"]


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("pycon", ">>> 1 + 1\n3\n"),
        ("pycon", "print('this has no prompt')\n"),
        ("console", "$ echo 2\n3\n"),
        ("console", "$ false\n"),
        ("console", "echo this has no prompt\n"),
    ],
)
def test_a_block_that_is_wrong_or_would_not_run_fails(language, text):
    with Reader(PAGE, {"desk-": "test-"}) as reader, pytest.raises(AssertionError):
        reader.follow(Block(language, text, 1))
