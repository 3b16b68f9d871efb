"""The log's edge cases. Each recovers, or stops with a message whose advice mends it."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition

from hedgerow.adapters.kafka.broker import KafkaBroker
from hedgerow.adapters.kafka.clients import TIMEOUT_S
from hedgerow.ports import Topic
from hedgerow.storage.mirror import Mirror
from tests.deployment import STREAMS, becomes, stays
from tests.driver import report_on_record


def rounds_learned(deployment):
    return [report_on_record(learner).rounds for learner in deployment.learners().values()]


def test_a_changelog_of_one_record_restores_without_redis_or_offsets(deployment):
    worker = deployment.start_thread().wait_until_serving()
    deployment.until(lambda: worker.work)
    worker.stop()
    becomes(lambda: sorted(message.partition() for message in deployment.read("changelog")), [0, 1])
    deployment.empty_redis()
    deployment.delete_group()
    deployment.feed(3).run_until_learned()


def test_expired_offsets_resume_from_a_changelog_that_ends_in_a_gap(deployment):
    deployment.feed(3).run_until_learned()
    former_owner = deployment.transactional_producer()
    former_owner.begin_transaction()
    for partition in (0, 1):
        former_owner.produce(f"{deployment.name}.changelog", b"never committed", b"1", partition)
    former_owner.flush()
    former_owner.abort_transaction()
    deployment.empty_redis()
    deployment.delete_group()

    assert deployment.feed(2).run_until_learned().total("advice") == 2 * len(STREAMS)


def test_a_restore_waits_for_commits_that_an_open_transaction_hides(deployment, logs, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.stalls.LONG_WAIT_S", TIMEOUT_S + 1)  # It outlasts any request.
    worker = deployment.feed(1).start_thread().wait_until_serving()
    former_owner = deployment.transactional_producer()
    former_owner.begin_transaction()
    former_owner.produce(f"{deployment.name}.changelog", b"never committed", b"1", 0)
    former_owner.flush()
    deployment.feed(3).assert_learned()
    worker.stop()
    deployment.empty_redis()

    successor = deployment.start_thread()
    deployment.until(lambda: any("find-hanging" in entry.get("cause", "") for entry in logs))
    assert successor.partitions is None
    former_owner.abort_transaction()
    deployment.feed(2).assert_learned()


def test_tombstones_on_input_are_dead_letters(deployment):
    deployment.feed(1)
    for kind in ("advice", "outcomes"):
        deployment.producer.produce(f"{deployment.name}.{kind}", None, STREAMS[0])
    deployment.flush()
    deployment.feed(2).start_thread()
    deployment.assert_learned(predictions=False)
    deployment.until(
        lambda: [(each["reason"], each["value"]) for each in deployment.dead_letters()] == [("malformed", None)] * 2
    )


def test_offsets_moved_by_hand_stop_the_worker_until_the_group_is_deleted(deployment):
    deployment.feed(3).run_until_learned()
    rewound = [ConsumerGroupTopicPartitions(deployment.name, [TopicPartition(f"{deployment.name}.outcomes", 0, 0)])]
    deployment.admin.alter_consumer_group_offsets(rewound)[deployment.name].result()
    assert f"--delete --group {deployment.name}" in deployment.start_thread().last_words()
    deployment.delete_group()
    deployment.feed(2).run_until_learned()


def test_input_that_retention_removed_unread_stops_the_worker_until_the_loss_is_accepted(deployment):
    deployment.feed(3).run_until_learned()
    known = len(deployment.sent)
    deployment.feed(2)
    del deployment.sent[known:]
    deployment.expire("advice")
    deployment.expire("outcomes")
    refusal = deployment.hedgerow("run", "--listen", "127.0.0.1:0")
    assert refusal.returncode == 1
    assert "retention or truncation removed input. Run `hedgerow run --accept-loss` once" in refusal.stderr

    deployment.feed(2)
    accepting = deployment.start_worker("--accept-loss").wait_until_serving()
    deployment.assert_learned()
    assert accepting.stop() == 0
    deployment.feed(1).run_until_learned()


def test_a_loss_is_accepted_in_partitions_that_a_later_rebalance_brings_but_only_once(deployment, monkeypatch):
    deployment.feed(1).run_until_learned()
    known = len(deployment.sent)
    deployment.feed(1)
    del deployment.sent[known:]
    deployment.expire("advice")
    deployment.expire("outcomes")
    other = Consumer(
        {**deployment.client, "group.id": deployment.name, "enable.auto.commit": False, "heartbeat.interval.ms": 200}
    )
    other.subscribe([f"{deployment.name}.{kind}" for kind in ("advice", "outcomes", "inbox")])
    deployment.until(lambda: (other.poll(0), other.assignment())[1])
    worker = deployment.start_thread(accept_loss=True)
    deployment.until(lambda: (other.poll(0), worker.work)[1])
    assert len(worker.partitions) == 1
    other.close()
    deployment.feed(2).assert_learned()

    deaf = threading.Event()

    def poll_nothing(self, timeout_s):
        self.read_from({})
        deaf.set()
        time.sleep(timeout_s)
        return []

    with monkeypatch.context() as patch:
        patch.setattr(KafkaBroker, "poll", poll_nothing)
        deployment.until(deaf.is_set)
        deployment.feed(1).expire("advice")
    deployment.delete_topics("dead-letters")  # Any restore will do.
    assert "--accept-loss" in worker.last_words()


def test_retention_of_input_that_was_read_is_no_loss_though_it_ended_in_control_records(deployment):
    worker, producer = deployment.start_thread().wait_until_serving(), deployment.transactional_producer()
    deployment.feed(2).assert_learned()
    producer.begin_transaction()
    deployment.send({"stream": STREAMS[0], "target": 9, "value": 1.0}, producer)
    producer.flush()
    producer.abort_transaction()
    past_the_marker = 2 * len(STREAMS) + 2  # The outcomes, the aborted record, and its marker.
    deployment.until(lambda: sum(deployment.committed_offsets("outcomes")) == past_the_marker)
    worker.stop()
    deployment.expire("outcomes")
    deployment.feed(1).run_until_learned()


def test_a_full_producer_queue_only_slows_a_commit(deployment):
    deployment.config.write_text('[kafka]\n"queue.buffering.max.messages" = 5')
    deployment.feed(100).run_until_learned()


def test_a_producer_that_hangs_is_fenced_and_replaced(deployment, monkeypatch):
    hung, released = [], threading.Event()

    class HangsOnce(Producer):
        def send_offsets_to_transaction(self, *arguments):
            if not hung:
                hung.append(self)
                released.wait()
            return super().send_offsets_to_transaction(*arguments)

    monkeypatch.setattr("hedgerow.adapters.kafka.transactions.Producer", HangsOnce)
    deployment.config.write_text('[kafka]\n"transaction.timeout.ms" = 3000')
    deployment.feed(3).start_thread()
    deployment.assert_learned()
    released.set()
    deployment.feed(1).assert_learned()
    assert hung


def test_a_rebalance_while_paused_leaves_nothing_paused(deployment, monkeypatch):
    paused, pause, poll = [], KafkaBroker.pause, KafkaBroker.poll
    monkeypatch.setattr("hedgerow.service.worker.QUEUED_BYTES", 1000)
    monkeypatch.setattr("hedgerow.service.worker.LEAST_QUEUED_BYTES", 1000)
    monkeypatch.setattr(KafkaBroker, "pause", lambda self, source: (paused.append(source), pause(self, source)))

    def poll_without_outcomes(*arguments):
        """While one worker has everything, so that its advice piles up."""
        fetches = poll(*arguments)
        return [
            each for each in fetches if each.source[0] is Topic.ADVICE or deployment.threads[0].partitions != [0, 1]
        ]

    with monkeypatch.context() as patch:
        patch.setattr(KafkaBroker, "poll", poll_without_outcomes)
        first = deployment.feed(200).start_thread()
        deployment.until(lambda: len(paused) == 2)
        second = deployment.start_thread()
        deployment.until(lambda: len(first.partitions or ()) == len(second.partitions or ()) == 1)
    second.stop()
    deployment.feed(2).assert_learned()


def test_a_worker_with_no_partitions_is_ready_and_takes_over(deployment):
    workers = [deployment.start_thread() for _ in range(3)]
    deployment.until(lambda: sorted((each.partitions for each in workers), key=str) == [[0], [1], []])
    deployment.feed(2).assert_learned()
    for worker in [each for each in workers if each.partitions]:
        worker.stop()
    deployment.feed(2).assert_learned()


@pytest.mark.parametrize("redis_has", ["an older copy", "nothing"])
def test_a_lost_changelog_with_no_current_copy_stops_the_worker_until_the_loss_is_accepted(
    deployment, monkeypatch, redis_has
):
    deployment.feed(3).run_until_learned()
    with monkeypatch.context() as patch:
        patch.setattr(Mirror, "start", lambda *_: None)
        worker = deployment.feed(2).start_thread()
        deployment.until(lambda: worker.total("outcomes") == 2 * len(STREAMS))
        worker.stop()
    deployment.delete_topics("changelog")
    if redis_has == "nothing":
        deployment.empty_redis()
    effect, kept = ("to start these streams afresh", 0) if redis_has == "nothing" else ("from the older copy", 3)
    message = deployment.start_thread().last_words()
    assert "--accept-loss" in message
    assert effect in message

    worker = deployment.feed(4).start_thread(accept_loss=True)
    deployment.until(lambda: rounds_learned(deployment) == [kept + 4] * len(STREAMS))
    worker.stop()
    deployment.empty_redis()
    deployment.start_thread()
    deployment.until(lambda: rounds_learned(deployment) == [kept + 4] * len(STREAMS))


def test_a_damaged_record_in_redis_is_mended_from_the_changelog(deployment):
    deployment.feed(3).run_until_learned()
    for key in deployment.redis.scan_iter(f"{deployment.name}:*:state", 10_000):
        deployment.redis.hset(key, "stray", "not a record")
    deployment.feed(1).run_until_learned()


def test_a_long_wait_names_its_partition_and_skips_nothing(deployment, logs, monkeypatch):
    monkeypatch.setattr("hedgerow.adapters.kafka.stalls.LONG_WAIT_S", 2)
    deployment.start_thread().wait_until_serving()
    producer = deployment.transactional_producer()
    producer.begin_transaction()
    producer.produce(f"{deployment.name}.advice", b"hidden for a while", partition=1)
    producer.flush()

    [wait] = deployment.until(lambda: [entry for entry in logs if entry["event"] == "waiting for a partition"])
    assert (wait["topic"], wait["partition"], wait["offset"]) == (f"{deployment.name}.advice", 1, 0)
    assert "a transaction is open" in wait["cause"]
    producer.commit_transaction()
    assert [letter["value"] for letter in deployment.until(deployment.dead_letters)] == [b"hidden for a while"]


def test_reading_a_topic_waits_for_the_predictions_that_a_dead_workers_transaction_hides(deployment):
    """Tests that kill a worker rely on it, since Kafka takes up to 20 s to abort what the worker left open."""
    deployment.feed(1).run_until_learned()
    dead_worker = deployment.transactional_producer()
    dead_worker.begin_transaction()
    for partition in deployment.admin.list_topics().topics[f"{deployment.name}.predictions"].partitions:
        dead_worker.produce(f"{deployment.name}.predictions", b"never committed", partition=partition)
    dead_worker.flush()
    deployment.feed(2).start_thread()
    deployment.assert_learned(predictions=False)

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(deployment.predictions)
        stays(lambda: not reading.done(), 3)
        dead_worker.abort_transaction()
        assert len(reading.result()) == 3 * len(STREAMS)
