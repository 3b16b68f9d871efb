"""The log's edge cases. Each recovers, or stops with a message whose advice mends it."""

import threading
import time

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition

from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.engine.rebuilding import report
from hedgerow.ports import Topic
from hedgerow.storage.mirror import Mirror
from tests.deployment import becomes
from tests.faults.site import STREAMS


def rounds_learned(site):
    return [report(learner).rounds for learner in site.learners().values()]


def test_a_changelog_of_one_record_restores_without_redis_or_offsets(site):
    worker = site.start().wait_until_serving()
    site.until(lambda: worker.work)
    worker.stop()
    becomes(lambda: sorted(message.partition() for message in site.read("changelog")), [0, 1])
    site.empty_redis()
    site.delete_group()
    site.feed(3).run_until_learned()


def test_expired_offsets_resume_from_a_changelog_that_ends_in_a_gap(site):
    site.feed(3).run_until_learned()
    former_owner = site.transactional_producer()
    former_owner.begin_transaction()
    for partition in (0, 1):
        former_owner.produce(f"{site.name}.changelog", b"never committed", b"1", partition)
    former_owner.flush()
    former_owner.abort_transaction()
    site.empty_redis()
    site.delete_group()

    assert site.feed(2).run_until_learned().total("advice") == 2 * len(STREAMS)


def test_a_restore_waits_for_commits_that_an_open_transaction_hides(site, logs, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.stalls.LONG_WAIT_S", 1)
    worker = site.feed(1).start().wait_until_serving()
    former_owner = site.transactional_producer()
    former_owner.begin_transaction()
    former_owner.produce(f"{site.name}.changelog", b"never committed", b"1", 0)
    former_owner.flush()
    site.feed(3).assert_learned()
    worker.stop()
    site.empty_redis()

    successor = site.start()
    time.sleep(6)
    site.until(lambda: any("find-hanging" in entry.get("cause", "") for entry in logs))
    assert successor.partitions is None
    former_owner.abort_transaction()
    site.feed(2).assert_learned()


def test_tombstones_on_input_are_dead_letters(site):
    site.feed(1)
    for kind in ("advice", "outcomes"):
        site.producer.produce(f"{site.name}.{kind}", None, STREAMS[0])
    site.flush()
    site.feed(2).start()
    site.assert_learned(predictions=False)
    site.until(lambda: [(each["reason"], each["value"]) for each in site.dead_letters()] == [("malformed", None)] * 2)


def test_offsets_moved_by_hand_stop_the_worker_until_the_group_is_deleted(site):
    site.feed(3).run_until_learned()
    rewound = [ConsumerGroupTopicPartitions(site.name, [TopicPartition(f"{site.name}.outcomes", 0, 0)])]
    site.admin.alter_consumer_group_offsets(rewound)[site.name].result()
    assert f"--delete --group {site.name}" in site.start().last_words()
    site.delete_group()
    site.feed(2).run_until_learned()


def test_input_that_retention_removed_unread_stops_the_worker_until_the_loss_is_accepted(site):
    site.feed(3).run_until_learned()
    known = len(site.sent)
    site.feed(2)
    del site.sent[known:]
    site.expire("advice")
    site.expire("outcomes")
    refusal = site.hedgerow("run", "--listen", "127.0.0.1:0")
    assert refusal.returncode == 1
    assert "retention or truncation removed input. Run `hedgerow run --accept-loss` once" in refusal.stderr

    site.feed(2)
    accepting = site.start_worker("--accept-loss").wait_until_serving()
    site.assert_learned()
    assert accepting.stop() == 0
    site.feed(1).run_until_learned()


def test_a_loss_is_accepted_in_partitions_that_a_later_rebalance_brings_but_only_once(site, monkeypatch):
    site.feed(1).run_until_learned()
    known = len(site.sent)
    site.feed(1)
    del site.sent[known:]
    site.expire("advice")
    site.expire("outcomes")
    other = Consumer({**site.client, "group.id": site.name, "enable.auto.commit": False, "heartbeat.interval.ms": 200})
    other.subscribe([f"{site.name}.{kind}" for kind in ("advice", "outcomes", "inbox")])
    site.until(lambda: (other.poll(0), other.assignment())[1])
    worker = site.start(accept_loss=True)
    site.until(lambda: (other.poll(0), worker.work)[1])
    assert len(worker.partitions) == 1
    other.close()
    site.feed(2).assert_learned()

    deaf = threading.Event()

    def poll_nothing(self, timeout_s):
        self.read_from({})
        deaf.set()
        time.sleep(timeout_s)
        return []

    with monkeypatch.context() as patch:
        patch.setattr(KafkaBroker, "poll", poll_nothing)
        site.until(deaf.is_set)
        site.feed(1).expire("advice")
    site.delete_topics("dead-letters")  # Any restore will do.
    assert "--accept-loss" in worker.last_words()


def test_retention_of_input_that_was_read_is_no_loss_though_it_ended_in_control_records(site):
    worker, producer = site.start().wait_until_serving(), site.transactional_producer()
    site.feed(2).assert_learned()
    producer.begin_transaction()
    site.send({"stream": STREAMS[0], "target": 9, "value": 1.0}, producer)
    producer.flush()
    producer.abort_transaction()
    past_the_marker = 2 * len(STREAMS) + 2  # The outcomes, the aborted record, and its marker.
    site.until(lambda: sum(site.committed_offsets("outcomes")) == past_the_marker)
    worker.stop()
    site.expire("outcomes")
    site.feed(1).run_until_learned()


def test_a_full_producer_queue_only_slows_a_commit(site):
    site.config.write_text('[kafka]\n"queue.buffering.max.messages" = 5')
    site.feed(100).run_until_learned()


def test_a_producer_that_hangs_is_fenced_and_replaced(site, monkeypatch):
    hung, released = [], threading.Event()

    class HangsOnce(Producer):
        def send_offsets_to_transaction(self, *arguments):
            if not hung:
                hung.append(self)
                released.wait()
            return super().send_offsets_to_transaction(*arguments)

    monkeypatch.setattr("hedgerow.adapters.kafka.transactions.Producer", HangsOnce)
    site.config.write_text('[kafka]\n"transaction.timeout.ms" = 3000')
    site.feed(3).start()
    site.assert_learned()
    released.set()
    site.feed(1).assert_learned()
    assert hung


def test_a_rebalance_while_paused_leaves_nothing_paused(site, monkeypatch):
    paused, pause, poll = [], KafkaBroker.pause, KafkaBroker.poll
    monkeypatch.setattr("hedgerow.service.worker.QUEUED_BYTES", 1000)
    monkeypatch.setattr("hedgerow.service.worker.LEAST_QUEUED_BYTES", 1000)
    monkeypatch.setattr(KafkaBroker, "pause", lambda self, source: (paused.append(source), pause(self, source)))

    def poll_without_outcomes(*arguments):
        """While one worker has everything, so that its advice piles up."""
        fetches = poll(*arguments)
        return [each for each in fetches if each.source[0] is Topic.ADVICE or site.threads[0].partitions != [0, 1]]

    with monkeypatch.context() as patch:
        patch.setattr(KafkaBroker, "poll", poll_without_outcomes)
        first = site.feed(200).start()
        site.until(lambda: len(paused) == 2)
        second = site.start()
        site.until(lambda: len(first.partitions or ()) == len(second.partitions or ()) == 1)
    second.stop()
    site.feed(2).assert_learned()


def test_a_worker_with_no_partitions_is_ready_and_takes_over(site):
    workers = [site.start() for _ in range(3)]
    site.until(lambda: sorted((each.partitions for each in workers), key=str) == [[0], [1], []])
    site.feed(2).assert_learned()
    for worker in [each for each in workers if each.partitions]:
        worker.stop()
    site.feed(2).assert_learned()


@pytest.mark.parametrize("redis_has", ["an older copy", "nothing"])
def test_a_lost_changelog_with_no_current_copy_stops_the_worker_until_the_loss_is_accepted(
    site, monkeypatch, redis_has
):
    site.feed(3).run_until_learned()
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "start", lambda *_: None)
        worker = site.feed(2).start()
        site.until(lambda: worker.total("outcomes") == 2 * len(STREAMS))
        worker.stop()
    site.delete_topics("changelog")
    if redis_has == "nothing":
        site.empty_redis()
    effect, kept = ("to start these streams afresh", 0) if redis_has == "nothing" else ("from the older copy", 3)
    message = site.start().last_words()
    assert "--accept-loss" in message
    assert effect in message

    worker = site.feed(4).start(accept_loss=True)
    site.until(lambda: rounds_learned(site) == [kept + 4] * len(STREAMS))
    worker.stop()
    site.empty_redis()
    site.start()
    site.until(lambda: rounds_learned(site) == [kept + 4] * len(STREAMS))


def test_a_damaged_record_in_redis_is_mended_from_the_changelog(site):
    site.feed(3).run_until_learned()
    for key in site.redis.scan_iter(f"{site.name}:*:state", 10_000):
        site.redis.hset(key, "stray", "not a record")
    site.feed(1).run_until_learned()


def test_a_long_wait_names_its_partition_and_skips_nothing(site, logs, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.stalls.LONG_WAIT_S", 2)
    site.start().wait_until_serving()
    producer = site.transactional_producer()
    producer.begin_transaction()
    producer.produce(f"{site.name}.advice", b"hidden for a while", partition=1)
    producer.flush()

    [wait] = site.until(lambda: [entry for entry in logs if entry["event"] == "waiting for a partition"])
    assert (wait["topic"], wait["partition"], wait["offset"]) == (f"{site.name}.advice", 1, 0)
    assert "a transaction is open" in wait["cause"]
    producer.commit_transaction()
    assert [letter["value"] for letter in site.until(site.dead_letters)] == [b"hidden for a while"]


def test_reading_a_topic_waits_for_the_predictions_that_a_dead_workers_transaction_hides(site):
    """Tests that kill a worker rely on it, since Kafka takes up to 20 s to abort what the worker left open."""
    site.feed(1).run_until_learned()
    dead_worker = site.transactional_producer()
    dead_worker.begin_transaction()
    for partition in site.admin.list_topics().topics[f"{site.name}.predictions"].partitions:
        dead_worker.produce(f"{site.name}.predictions", b"never committed", partition=partition)
    dead_worker.flush()
    site.feed(2).start()
    site.assert_learned(predictions=False)

    threading.Timer(3, dead_worker.abort_transaction).start()
    assert len(site.predictions()) == 3 * len(STREAMS)
