"""The forecaster's and the operator's pages work as they are written.

A reader follows each page's `console`, `pycon`, `toml` and `csv` blocks in order. Other blocks are only shown, since
they need something that a test does not have, such as Docker. The page on security is followed in tests/security.
"""

import re
from pathlib import Path

import pytest
import yaml

from deploy.stack import free_port
from hedgerow.config import load_config
from tests.deployment import Deployment, eventually
from tests.pages import DOCS, blocks
from tests.tutorial.reader import Reader

NEED_NO_SERVICE = ["forecaster/backtest.md", "forecaster/daily-job.md", "forecaster/policy.md", "forecaster/totals.md"]
START_A_WORKER = ["forecaster/day-ahead.md", "operator/deploy.md"]
NEED_A_WORKER = [
    "forecaster/corrections.md",
    "forecaster/send-and-read.md",
    "operator/monitor.md",
    "operator/runbook.md",
    "operator/upgrade.md",
]


def follow(page, stand_ins):
    with Reader(page, {"worker/hedgerow/": f"{DOCS.parent}/worker/hedgerow/", **stand_ins}) as reader:
        reader.follow_page()
    for saved in Path().glob("*.toml"):
        load_config(saved)  # Also those that no command on the page uses.


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def deployment(kafka, redis_url, name, tmp_path, monkeypatch):
    """The deployment that the pages' commands reach."""
    for variable, value in {"KAFKA": kafka, "REDIS": redis_url, "NAME": name}.items():
        monkeypatch.setenv(f"HEDGEROW_{variable}", value)
    with Deployment(kafka, redis_url, name, tmp_path) as deployment:
        yield deployment.create_topics()


def stand_ins(deployment, address):
    return {
        "127.0.0.1:9464": address,
        "localhost:9092": deployment.kafka,
        "redis://localhost:6379/0": deployment.redis_url,
        "to hedgerow.": f"to {deployment.name}.",
        "of hedgerow": f"of {deployment.name}",
    }


def test_every_task_page_is_followed_and_begins_with_something_to_run():
    pages = {f"{part}/{path.name}" for part in ("forecaster", "operator") for path in (DOCS / part).iterdir()}
    assert pages == {*NEED_NO_SERVICE, *START_A_WORKER, *NEED_A_WORKER, "operator/secure.md"}
    for page in pages:
        first = blocks(page)[0]
        assert first.language in ("console", "pycon", "toml") and first.line < 10, page


@pytest.mark.parametrize("page", NEED_NO_SERVICE)
def test_a_page_that_needs_no_service(page):
    follow(page, {})


@pytest.mark.parametrize("page", START_A_WORKER)
def test_a_page_that_starts_a_worker(page, deployment, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("HEDGEROW_LISTEN", address)
    follow(page, stand_ins(deployment, address))


@pytest.mark.parametrize("page", NEED_A_WORKER)
def test_a_page_that_needs_a_worker(page, deployment):
    """The worker has learned from one round of fr/load, and has rejected one event."""
    Path("hedgerow.toml").write_text("[[policy]]\n")
    deployment.send({"stream": "fr/load", "target": 2, "forecasts": {"gam": 71200, "ar": float("nan")}})
    deployment.send({"stream": "fr/load", "target": 1, "forecasts": {"gam": 71200, "ar": 70800}, "complete": True})
    deployment.send({"stream": "fr/load", "target": 1, "value": 70950})
    deployment.flush()
    worker = deployment.start_worker().wait_until_serving()
    eventually(lambda: deployment.inspect("fr/load").get("rounds"))

    follow(page, stand_ins(deployment, worker.address))

    if page == "operator/runbook.md":
        assert "NaN" in Path("letters.jsonl").read_text()
        eventually(lambda: [each for each in deployment.predictions() if each["target"] == 2])


def test_every_alert_links_to_the_runbook_entry_that_names_it():
    _, *sections = re.split(r"^## ", (DOCS / "operator/runbook.md").read_text("utf-8"), flags=re.MULTILINE)
    entries = {section.partition("\n")[0].lower().replace(" ", "-"): section for section in sections}
    rules = yaml.safe_load((DOCS.parent / "deploy/prometheus/hedgerow.rules.yml").read_text())["groups"][0]["rules"]
    alerts = {rule["alert"]: rule["annotations"]["runbook"] for rule in rules if "alert" in rule}
    assert alerts
    for alert, advice in alerts.items():
        anchor = advice.partition("docs/operator/runbook.md#")[2]
        assert f"`{alert}`" in entries.get(anchor, ""), f"end {alert}'s `runbook` with a link to an entry that names it"


@pytest.mark.parametrize(
    "parts", [("start", "forecaster"), ("start/concepts.md", "operator")], ids=lambda parts: parts[1]
)
def test_a_reader_needs_about_seven_thousand_words(parts):
    pages = [page for part in parts for page in DOCS.rglob("*.md") if page.is_relative_to(DOCS / part)]
    words = [word for page in pages for word in page.read_text("utf-8").split() if any(map(str.isalnum, word))]
    assert 3000 < len(words) <= 7000, "move details and edge cases to the reference"
