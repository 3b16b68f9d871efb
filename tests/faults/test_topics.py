"""Topics that are deleted, grown, misnamed or made by hand."""

import pytest
from confluent_kafka.admin import NewPartitions

from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.events.types import Outcome
from hedgerow.operations.doctor import Finding, examine
from hedgerow.operations.inbox import send_history
from hedgerow.ports import Topic
from tests.deployment import becomes, last_predictions
from tests.faults.site import STREAMS, Site

KINDS = ["advice", "outcomes", "inbox", "changelog", "predictions", "dead-letters"]


def events_logged(logs):
    return " | ".join(entry["event"] for entry in logs)


def restores(logs):
    return sum(entry["event"] == "serving" and entry["partitions"] == [0, 1] for entry in logs)


@pytest.mark.parametrize(
    ("kind", "recreated"),
    [("advice", False), ("outcomes", True), ("predictions", False), ("changelog", False), ("changelog", True)],
)
def test_a_topic_deleted_under_a_running_worker_costs_no_learning(site, logs, kind, recreated):
    worker = site.feed(3).start()
    site.assert_learned()
    before = restores(logs)
    site.delete_topics(kind)
    if recreated:
        site.recreate(kind, **({"cleanup.policy": "compact"} if kind == "changelog" else {}))
    site.until(lambda: restores(logs) > before)
    site.feed(5).assert_learned(predictions=kind != "predictions")
    if kind == "predictions":
        becomes(lambda: len(last_predictions(site.predictions())), 5 * len(STREAMS))
    worker.stop()
    site.empty_redis()
    site.feed(1).start()
    site.assert_learned(predictions=False)


def test_a_changelog_replaced_under_load_is_written_anew(site, logs):
    site.start().wait_until_serving()
    site.feed(2).assert_learned()
    site.delete_topics("changelog")
    site.recreate("changelog", **{"cleanup.policy": "compact"})
    site.feed(20).assert_learned()
    site.until(lambda: "is written anew" in events_logged(logs))


def test_new_topics_beside_an_old_redis_start_afresh_and_say_so(site, logs):
    site.feed(3).run_until_learned()
    site.delete_group()
    site.delete_topics(*KINDS)
    site.recreate("advice")
    site.recreate("outcomes")
    site.sent, site.rounds = [], 0
    site.feed(2).run_until_learned()
    assert "learning starts afresh" in events_logged(logs)


@pytest.mark.parametrize("kinds", [["advice"], KINDS])
def test_added_partitions_stop_the_worker_and_the_state_moves_to_a_new_name(site, tmp_path, kinds):
    worker = site.feed(3).start()
    site.assert_learned()
    for grown in site.admin.create_partitions([NewPartitions(f"{site.name}.{kind}", 3) for kind in kinds]).values():
        grown.result()
    assert "run `hedgerow export`, then `hedgerow import` under a new --name" in worker.last_words()

    assert (done := site.hedgerow("export", str(tmp_path / "state"))).returncode == 0, done.stderr
    with Site(site.kafka, site.redis_url, f"{site.name}-new", tmp_path) as new:
        new.create_topics(3).start().wait_until_serving()
        assert (done := new.hedgerow("import", str(tmp_path / "state"))).returncode == 0, done.stderr
        new.sent, new.rounds = site.sent, site.rounds
        new.feed(2).assert_learned(predictions=False)


def test_a_mistyped_changelog_loses_nothing_and_neither_does_mending_it(site):
    site.feed(2).run_until_learned()
    site.config.write_text(f'[topics]\nchangelog = "{site.name}.chnagelog"')
    site.feed(2).run_until_learned()
    site.config.write_text("")
    site.feed(2).run_until_learned()

    site.empty_redis()
    site.config.write_text(f'[topics]\nchangelog = "{site.name}.chnagelog"')
    assert "If [topics] names the wrong changelog, mend that" in site.start().last_words()
    site.config.write_text("")
    site.feed(2).run_until_learned()


def test_a_mistyped_input_is_taken_up_where_it_was_left(site):
    site.feed(2).run_until_learned()
    site.config.write_text(f'[topics]\noutcomes = "{site.name}.outocmes"')
    worker = site.start()
    site.until(lambda: worker.work)
    worker.stop()
    site.config.write_text("")
    assert site.feed(2).run_until_learned().total("outcomes") == 2 * len(STREAMS)


def test_another_deployments_changelog_is_left_alone(site, tmp_path):
    site.feed(2).run_until_learned()
    with Site(site.kafka, site.redis_url, f"{site.name}-other", tmp_path) as other:
        for _ in ("before it has any state", "after"):
            other.config.write_text(f'[topics]\nchangelog = "{site.name}.changelog"')
            other.recreate("advice")
            other.recreate("outcomes")
            assert (
                f"another deployment: mend [topics], or run `hedgerow run --name {site.name}`"
                in other.start().last_words()
            )
            other.config.write_text("")
            other.feed(1).run_until_learned()


def test_a_setting_that_the_broker_refuses_is_left_out_of_a_new_topic(site, logs, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.topics.LOG_SEGMENT_BYTES", 1)  # Every Kafka refuses this.
    site.feed(1).run_until_learned()

    assert [(entry["topic"], entry["settings"]) for entry in logs if "settings" in entry] == [
        (f"{site.name}.changelog", ["segment.bytes"])
    ]
    assert KafkaView.connected(site.load_config()).settings()[Topic.CHANGELOG]["max.message.bytes"] == "4000000"


def test_a_topic_that_the_broker_refuses_with_any_settings_is_no_outage(site, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.admin.REPLICAS", 0)
    assert (
        f"create {site.name}.inbox yourself, with 2 partitions and cleanup.policy=delete" in site.start().last_words()
    )


def test_inputs_that_the_broker_stamps_are_refused_until_they_are_mended(site):
    for kind in ("advice", "outcomes"):
        site.configure(kind, message_timestamp_type="LogAppendTime")
    for kind in ("advice", "outcomes"):
        refusal = site.start().last_words()
        assert f"--topic {site.name}.{kind} --add-config message.timestamp.type=CreateTime`" in refusal
        assert ("topics", Finding("fail", refusal)) in examine(site.load_config())
        site.configure(kind, message_timestamp_type="CreateTime")
    site.feed(1).run_until_learned()


def test_a_wrong_cleanup_policy_is_refused_until_it_is_mended(site):
    site.create_topics(2, ["changelog"])
    site.create_topics(2, ["inbox", "dead-letters"], config={"cleanup.policy": "compact"})
    site.configure("advice", cleanup_policy="compact")
    site.configure("outcomes", cleanup_policy="compact,delete")
    for kind in ("advice", "outcomes", "inbox", "changelog", "dead-letters"):
        policy = "compact" if kind == "changelog" else "delete"
        assert f"--alter --topic {site.name}.{kind} --add-config cleanup.policy={policy}`" in site.start().last_words()
        site.configure(kind, cleanup_policy=policy)
    site.feed(1).run_until_learned()


def test_topics_with_a_small_record_limit_get_small_records_and_batches(site):
    site.create_topics(2, ["changelog"], config={"cleanup.policy": "compact", "max.message.bytes": "2000"})
    site.create_topics(2, ["predictions"], config={"max.message.bytes": "12000"})
    assert f"--topic {site.name}.changelog --add-config max.message.bytes=" in site.start().last_words()
    site.configure("changelog", max_message_bytes=12_000)
    site.feed(3, [f"s/{number}" for number in range(1000)]).run_until_learned()
    site.empty_redis()
    site.run_until_learned()


@pytest.mark.parametrize(("key", "small"), [("message.max.bytes", 20_000), ("queue.buffering.max.kbytes", 20)])
def test_a_producer_with_a_small_record_limit_gets_small_records_too(site, key, small):
    site.config.write_text(f'[kafka]\n"{key}" = {small // 4}')
    assert f"[kafka]: {key} must leave room for records of 10000 bytes" in site.start().last_words()
    site.config.write_text(f'[kafka]\n"{key}" = {small}')
    site.producer.produce(f"{site.name}.advice", b"x" * 200_000, timestamp=1)
    site.flush()
    site.feed(2, [f"s/{number}" for number in range(300)]).start()
    site.assert_learned(predictions=False)
    becomes(lambda: [letter["truncated"] for letter in site.dead_letters()], ["true"])


def test_history_reaches_an_inbox_with_a_small_record_limit(site):
    site.create_topics(2, ["inbox"], config={"max.message.bytes": "12000"})
    site.config.write_text('[kafka]\n"linger.ms" = 5000')  # So that batches fill.
    assert send_history(site.load_config(), ((0, Outcome("s", target, 1.0), False) for target in range(1000))) == 1000
