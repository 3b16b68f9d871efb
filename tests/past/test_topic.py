"""The history topic: what a worker writes to it, and how it must be set up."""

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.adapters.memory.cluster import Cluster
from hedgerow.engine import archived_rounds
from hedgerow.engine.policy import Policy
from hedgerow.engine.records import FORMAT
from hedgerow.errors import HedgerowError
from hedgerow.events.types import Advice, Outcome
from hedgerow.operations.doctor import examine
from hedgerow.operations.snapshot import Snapshots
from hedgerow.ports import Output, Topic
from hedgerow.service.embedded import Embedded
from hedgerow.storage.encoding import pack
from hedgerow.storage.history import Slice, history_outputs, read_history


def records_in(messages):
    return [record for _, record in read_history(messages)]


def rounds_in(messages):
    return [round_ for record in records_in(messages) for round_ in archived_rounds(record)]


def played(rounds, **keys):
    embedded = Embedded([Policy(rule="mean", **keys)])
    for target in range(rounds):
        embedded.send(Advice("s", target, {"a": target, "b": target + 2}, complete=True), 2 * target)
        embedded.send(Outcome("s", target, target + 0.5), 2 * target + 1)
    embedded.catch_up()
    return embedded


@pytest.mark.parametrize(("keep", "archived"), [(0, 100), (10, 64), (200, 0)])
def test_rounds_go_to_the_topic_once_they_cannot_change(keep, archived):
    rounds = rounds_in(played(100, keep=keep).cluster.read(Topic.HISTORY))
    assert [(each.target, each.forecasts, each.prediction.value, each.outcome) for each in rounds] == [
        (target, {"a": target, "b": target + 2}, target + 1, target + 0.5) for target in range(archived)
    ]


def test_a_round_that_is_dropped_unsettled_can_be_read():
    embedded = Embedded([Policy(rule="mean", open_rounds=1)])
    for target in (1, 2):
        embedded.send(Advice("s", target, {"a": 7}, complete=True))
    embedded.catch_up()
    [dropped] = rounds_in(embedded.cluster.read(Topic.HISTORY))
    assert (dropped.target, dropped.prediction.value, dropped.outcome, dropped.valued_at) == (1, 7, None, None)


@pytest.fixture(scope="module")
def records():
    return records_in(played(6, keep=0).cluster.read(Topic.HISTORY))


@given(st.integers(50, 3000), st.randoms(), st.integers(0, 3))
def test_commits_of_any_size_are_read_whole_however_they_interleave(records, largest, random, expired):
    commits = [history_outputs(records[first : first + 3], first, 1, largest) for first in (0, 3)]
    is_cut = expired > 0
    del commits[0][:expired]
    cluster = Cluster(1)
    while waiting := [commit for commit in commits if commit]:
        output = random.choice(waiting).pop(0)
        assert len(output.value) < largest + 10
        cluster.produce([output], 0)
    read = sorted(records_in(cluster.read(Topic.HISTORY)), key=lambda record: record.page.low)
    assert read == (records[3:] if is_cut else records)


@pytest.mark.parametrize(
    ("value", "saying"),
    [
        (b"{}", "no worker wrote"),
        (None, "no worker wrote"),
        (pack(Slice(FORMAT, 0, True, b"\x91\x01")), "cannot be read"),
        (pack(Slice(FORMAT + 1, 0, True, b"")), "upgrade Hedgerow"),
    ],
)
def test_a_message_that_cannot_be_read_is_named(value, saying):
    cluster = Cluster(1)
    cluster.produce([Output(Topic.HISTORY, None, b"0/1", value)], 0)
    with pytest.raises(HedgerowError, match=saying):
        records_in(cluster.read(Topic.HISTORY))


def test_old_rounds_larger_than_the_topic_takes_arrive_whole_and_with_todays_timestamp(deployment):
    deployment.config.write_text('[[policy]]\nrule = "mean"\nkeep = 0')
    deployment.create_topics().create_topics(3, ["history"], config={"max.message.bytes": "12000"})
    today, deployment.stamp = deployment.stamp, 1000
    forecasts = {f"{number:0100}": float(number) for number in range(300)}
    deployment.play([{"stream": "s", "target": 1, "forecasts": forecasts}, {"stream": "s", "target": 1, "value": 5}])
    deployment.start_thread().wait_until_serving()
    messages = deployment.until(lambda: deployment.read("history"))
    assert len(messages) > 3
    assert all(message.timestamp()[1] > today for message in messages)
    assert [(each.forecasts, each.outcome) for each in rounds_in(messages)] == [(forecasts, 5)]


def test_an_upgrade_adds_the_topic_and_doctor_says_if_it_keeps_too_little(deployment):
    deployment.create_topics().feed(1).run_until_learned()
    deployment.delete_topics("history")  # As release 0.2 left a deployment.
    deployment.feed(1).run_until_learned()
    config = deployment.load_config()
    settings = KafkaView.connected(config).settings()[Topic.HISTORY]
    assert (settings["retention.ms"], settings["retention.bytes"]) == (str(400 * 86_400_000), "-1")

    deployment.configure("history", retention_ms=7 * 86_400_000, retention_bytes=1000, cleanup_policy="compact")
    findings = [finding for part, finding in examine(config) if part == "topics"]
    assert [finding.level for finding in findings] == ["fail", "warn", "warn"]
    for finding, saying in zip(findings, ["would drop rounds", "only 7 days", "only 1,000 bytes"], strict=True):
        assert saying in finding.text


def test_rounds_that_a_worker_archives_in_the_midst_of_a_read_come_once(deployment, monkeypatch, tmp_path):
    deployment.config.write_text('[[policy]]\nrule = "mean"\nkeep = 1')
    deployment.create_topics(1).feed(60, ["s"]).start_worker()
    deployment.wait_for("s", 60)
    take = Snapshots.take

    def take_between_commits(snapshots, partition):
        """Some rounds go to the topic just before the state is read, and some just after."""
        deployment.feed(10, ["s"]).wait_for("s", 70)
        snapshot = take(snapshots, partition)
        deployment.feed(60, ["s"]).wait_for("s", 130)
        return snapshot

    monkeypatch.setattr(Snapshots, "take", take_between_commits)
    deployment.run("history", tmp_path / "history.parquet")
    history = pd.read_parquet(tmp_path / "history.parquet")
    outcomes = [(event["target"], event["value"]) for _, event in deployment.sent if "value" in event]
    assert list(zip(history.target, history.outcome, strict=True)) == outcomes[:128]
