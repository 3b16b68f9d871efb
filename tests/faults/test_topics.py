"""Topics that are deleted, grown, misnamed or made by hand."""

import pytest
from confluent_kafka.admin import NewPartitions

from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.events.types import Outcome
from hedgerow.operations.doctor import Finding, examine
from hedgerow.operations.inbox import send_history
from hedgerow.ports import Topic
from tests.deployment import STREAMS, becomes, last_predictions

KINDS = ["advice", "outcomes", "inbox", "changelog", "predictions", "dead-letters", "history"]


def events_logged(logs):
    return " | ".join(entry["event"] for entry in logs)


def restores(logs):
    return sum(entry["event"] == "serving" and entry["partitions"] == [0, 1] for entry in logs)


@pytest.mark.parametrize(
    ("kind", "recreated"),
    [("advice", False), ("outcomes", True), ("predictions", False), ("changelog", False), ("changelog", True)],
)
def test_a_topic_deleted_under_a_running_worker_costs_no_learning(deployment, logs, kind, recreated):
    worker = deployment.feed(3).start_thread()
    deployment.assert_learned()
    before = restores(logs)
    deployment.delete_topics(kind)
    if recreated:
        deployment.recreate(kind, **({"cleanup.policy": "compact"} if kind == "changelog" else {}))
    deployment.until(lambda: restores(logs) > before)
    deployment.feed(5).assert_learned(predictions=kind != "predictions")
    if kind == "predictions":
        becomes(lambda: len(last_predictions(deployment.predictions())), 5 * len(STREAMS))
    worker.stop()
    deployment.empty_redis()
    deployment.feed(1).start_thread()
    deployment.assert_learned(predictions=False)


def test_a_changelog_replaced_under_load_is_written_anew(deployment, logs):
    deployment.start_thread().wait_until_serving()
    deployment.feed(2).assert_learned()
    deployment.delete_topics("changelog")
    deployment.recreate("changelog", **{"cleanup.policy": "compact"})
    deployment.feed(20).assert_learned()
    deployment.until(lambda: "is written anew" in events_logged(logs))


def test_new_topics_beside_an_old_redis_start_afresh_and_say_so(deployment, logs):
    deployment.feed(3).run_until_learned()
    deployment.delete_group()
    deployment.delete_topics(*KINDS)
    deployment.recreate("advice")
    deployment.recreate("outcomes")
    deployment.sent, deployment.rounds = [], 0
    deployment.feed(2).run_until_learned()
    assert "learning starts afresh" in events_logged(logs)


@pytest.mark.parametrize("kinds", [["advice"], KINDS])
def test_added_partitions_stop_the_worker_and_the_state_moves_to_a_new_name(deployment, tmp_path, kinds):
    worker = deployment.feed(3).start_thread()
    deployment.assert_learned()
    for grown in deployment.admin.create_partitions(
        [NewPartitions(f"{deployment.name}.{kind}", 3) for kind in kinds]
    ).values():
        grown.result()
    assert "run `hedgerow export`, then `hedgerow import` under a new --name" in worker.last_words()

    assert (done := deployment.hedgerow("export", str(tmp_path / "state"))).returncode == 0, done.stderr
    with deployment.variant(name=f"{deployment.name}-new") as new:
        new.create_topics(3).start_thread().wait_until_serving()
        assert (done := new.hedgerow("import", str(tmp_path / "state"))).returncode == 0, done.stderr
        new.sent, new.rounds = deployment.sent, deployment.rounds
        new.feed(2).assert_learned(predictions=False)


def test_a_mistyped_changelog_loses_nothing_and_neither_does_mending_it(deployment):
    deployment.feed(2).run_until_learned()
    deployment.config.write_text(f'[topics]\nchangelog = "{deployment.name}.chnagelog"')
    deployment.feed(2).run_until_learned()
    deployment.config.write_text("")
    deployment.feed(2).run_until_learned()

    deployment.empty_redis()
    deployment.config.write_text(f'[topics]\nchangelog = "{deployment.name}.chnagelog"')
    assert "If [topics] names the wrong changelog, mend that" in deployment.start_thread().last_words()
    deployment.config.write_text("")
    deployment.feed(2).run_until_learned()


def test_a_mistyped_input_is_taken_up_where_it_was_left(deployment):
    deployment.feed(2).run_until_learned()
    deployment.config.write_text(f'[topics]\noutcomes = "{deployment.name}.outocmes"')
    worker = deployment.start_thread()
    deployment.until(lambda: worker.work)
    worker.stop()
    deployment.config.write_text("")
    assert deployment.feed(2).run_until_learned().total("outcomes") == 2 * len(STREAMS)


def test_another_deployments_changelog_is_left_alone(deployment):
    deployment.feed(2).run_until_learned()
    with deployment.variant(name=f"{deployment.name}-other") as other:
        for _ in ("before it has any state", "after"):
            other.config.write_text(f'[topics]\nchangelog = "{deployment.name}.changelog"')
            other.recreate("advice")
            other.recreate("outcomes")
            assert (
                f"another deployment: mend [topics], or run `hedgerow run --name {deployment.name}`"
                in other.start_thread().last_words()
            )
            other.config.write_text("")
            other.feed(1).run_until_learned()


def test_a_setting_that_the_broker_refuses_is_left_out_of_a_new_topic(deployment, logs, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.topics.LOG_SEGMENT_BYTES", 1)  # Every Kafka refuses this.
    deployment.feed(1).run_until_learned()

    assert [(entry["topic"], entry["settings"]) for entry in logs if "settings" in entry] == [
        (f"{deployment.name}.changelog", ["segment.bytes"])
    ]
    assert KafkaView.connected(deployment.load_config()).settings()[Topic.CHANGELOG]["max.message.bytes"] == "4000000"


def test_a_topic_that_the_broker_refuses_with_any_settings_is_no_outage(deployment, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.admin.REPLICAS", 0)
    assert (
        f"create {deployment.name}.inbox yourself, with 2 partitions and cleanup.policy=delete"
        in deployment.start_thread().last_words()
    )


def test_inputs_that_the_broker_stamps_are_refused_until_they_are_mended(deployment):
    for kind in ("advice", "outcomes"):
        deployment.configure(kind, message_timestamp_type="LogAppendTime")
    for kind in ("advice", "outcomes"):
        refusal = deployment.start_thread().last_words()
        assert f"--topic {deployment.name}.{kind} --add-config message.timestamp.type=CreateTime`" in refusal
        assert ("topics", Finding("fail", refusal)) in examine(deployment.load_config())
        deployment.configure(kind, message_timestamp_type="CreateTime")
    deployment.feed(1).run_until_learned()


def test_a_wrong_cleanup_policy_is_refused_until_it_is_mended(deployment):
    deployment.create_topics(2, ["changelog"])
    deployment.create_topics(2, ["inbox", "dead-letters"], config={"cleanup.policy": "compact"})
    deployment.configure("advice", cleanup_policy="compact")
    deployment.configure("outcomes", cleanup_policy="compact,delete")
    for kind in ("advice", "outcomes", "inbox", "changelog", "dead-letters"):
        policy = "compact" if kind == "changelog" else "delete"
        assert (
            f"--alter --topic {deployment.name}.{kind} --add-config cleanup.policy={policy}`"
            in deployment.start_thread().last_words()
        )
        deployment.configure(kind, cleanup_policy=policy)
    deployment.feed(1).run_until_learned()


def test_topics_with_a_small_record_limit_get_small_records_and_batches(deployment):
    deployment.create_topics(2, ["changelog"], config={"cleanup.policy": "compact", "max.message.bytes": "2000"})
    deployment.create_topics(2, ["predictions"], config={"max.message.bytes": "12000"})
    assert (
        f"--topic {deployment.name}.changelog --add-config max.message.bytes=" in deployment.start_thread().last_words()
    )
    deployment.configure("changelog", max_message_bytes=12_000)
    deployment.feed(3, [f"s/{number}" for number in range(1000)]).run_until_learned()
    deployment.empty_redis()
    deployment.run_until_learned()


@pytest.mark.parametrize(("key", "small"), [("message.max.bytes", 20_000), ("queue.buffering.max.kbytes", 20)])
def test_a_producer_with_a_small_record_limit_gets_small_records_too(deployment, key, small):
    deployment.config.write_text(f'[kafka]\n"{key}" = {small // 4}')
    assert f"[kafka]: {key} must leave room for records of 10000 bytes" in deployment.start_thread().last_words()
    deployment.config.write_text(f'[kafka]\n"{key}" = {small}')
    deployment.producer.produce(f"{deployment.name}.advice", b"x" * 200_000, timestamp=1)
    deployment.flush()
    deployment.feed(2, [f"s/{number}" for number in range(300)]).start_thread()
    deployment.assert_learned(predictions=False)
    becomes(lambda: [letter["truncated"] for letter in deployment.dead_letters()], ["true"])


def test_history_reaches_an_inbox_with_a_small_record_limit(deployment):
    deployment.create_topics(2, ["inbox"], config={"max.message.bytes": "12000"})
    deployment.config.write_text('[kafka]\n"linger.ms" = 5000')  # So that batches fill.
    assert (
        send_history(deployment.load_config(), ((0, Outcome("s", target, 1.0), False) for target in range(1000)))
        == 1000
    )
