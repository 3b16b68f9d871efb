"""Producers as they really are."""

import time

import pytest

from tests.deployment import STREAMS, eventually, last_predictions, undisturbed
from tests.driver import report_on_record

HOUR_MS = 3_600_000
MANY = [f"s/{number}" for number in range(12)]


def send_carelessly(deployment, events, keys, flush):
    """Advice is keyed by librdkafka's default hash, or not at all. Outcomes are keyed as Java would."""
    careless = deployment.new_producer(partitioner="consistent_random", **{"sticky.partitioning.linger.ms": 0})
    for stamp, event in events:
        producer = careless if "forecasts" in event or keys == "none" else deployment.producer
        deployment.send(event, producer, timestamp=stamp, **({"key": None} if keys == "none" else {}))
        if flush:
            producer.flush()
    careless.flush()
    deployment.flush()


def one_expert_an_event(events):
    for stamp, event in events:
        if "forecasts" not in event:
            yield stamp, event
        for expert, forecast in event.get("forecasts", {}).items():
            yield stamp, {"stream": event["stream"], "target": event["target"], "forecasts": {expert: forecast}}


def scored(deployment, streams):
    """For each stream, the rounds in which each expert was scored."""
    reports = map(report_on_record, deployment.learners(streams).values())
    return [[expert.rounds for expert in each.experts.values()] for each in reports]


@pytest.mark.parametrize("keys", ["crc32", "none"])
def test_live_events_on_the_wrong_partitions_are_scored_with_all_their_advice(deployment, keys):
    worker = deployment.start_worker().wait_until_serving()
    events = ((int(1000 * time.time()), event) for _, event in one_expert_an_event(deployment.events(15, MANY)))
    send_carelessly(deployment, events, keys, flush=True)

    deployment.until(lambda: scored(deployment, MANY) == [[15, 15]] * len(MANY))
    assert all(each["weights"].keys() == {"a", "b"} for each in last_predictions(deployment.predictions()).values())
    assert deployment.dead_letters() == []
    assert worker.output().count("partitioner=murmur2_random") == 1
    eventually(lambda: "hedgerow_forwarded_events_total 0.0" not in worker.get("/metrics"))
    assert "murmur2" in next(line for line in worker.get("/metrics").splitlines() if "HELP hedgerow_forwarded" in line)


@pytest.mark.parametrize("keys", ["crc32", "none"])
def test_in_a_backlog_each_event_on_the_wrong_partition_meets_one_fate(deployment, keys):
    rounds = 1000
    send_carelessly(deployment, one_expert_an_event(deployment.events(rounds, MANY)), keys, flush=False)
    worker = deployment.start_thread()
    deployment.until(lambda: worker.total("outcomes") == rounds * len(MANY) == worker.total("advice") / 2)

    def accounted_for():
        letters = deployment.dead_letters()
        assert {each["reason"] for each in letters} <= {"late_advice"}
        assert len({(each["partition"], each["offset"]) for each in letters}) == len(letters)
        return sum(map(sum, scored(deployment, MANY))) + len(letters) == 2 * rounds * len(MANY)

    deployment.until(accounted_for)
    last_predictions(deployment.predictions())
    assert worker.total("forwarded") == len(deployment.read("inbox")) > 0
    if keys == "crc32":
        assert deployment.dead_letters() == []


def test_an_aborted_transaction_teaches_nothing_and_its_retry_teaches_once(deployment):
    deployment.start_thread().wait_until_serving()
    producer = deployment.transactional_producer()
    for stamp, event in deployment.events(3):
        wrong = {**event, "value": -1.0} if "value" in event else {**event, "forecasts": {"ghost": 1.0}}
        for attempt, end in ((wrong, producer.abort_transaction), (event, producer.commit_transaction)):
            producer.begin_transaction()
            deployment.send(attempt, producer, timestamp=stamp)
            producer.flush()
            end()
    deployment.assert_learned()


def test_a_week_of_outcomes_sent_again_every_hour_is_learned_once(deployment):
    week = 7 * 24
    worker = deployment.feed(week, STREAMS[:2]).start_thread()
    deployment.assert_learned()
    for hour in range(5):
        if hour == 3:
            worker.stop()
            worker = deployment.start_thread()
        deployment.feed(1, STREAMS[:2])
        for _, event in [each for each in deployment.sent if "value" in each[1]][-2 * week :]:
            deployment.send(event)
        deployment.flush()
        sent = len(deployment.sent) // 2 + 2 * week * (hour + 1)
        deployment.until(lambda sent=sent: sum(each.total("outcomes") for each in deployment.threads) == sent)
    deployment.assert_learned()


def test_a_topic_that_is_idle_for_hours_holds_nothing_up_and_loses_nothing_across_a_restart(deployment):
    worker, events = deployment.start_thread().wait_until_serving(), [event for _, event in deployment.events(10)]
    start = int(1000 * time.time()) - 12 * HOUR_MS
    advice = [(start + event["target"] * HOUR_MS, event) for event in events if "forecasts" in event]
    outcomes = [(start + 11 * HOUR_MS, event) for event in events if "value" in event]
    for stamp, event in advice:
        deployment.send(event, timestamp=stamp)
    deployment.flush()
    deployment.until(lambda: len(deployment.predictions()) == len(advice))
    worker.stop()

    deployment.start_thread().wait_until_serving()
    for stamp, event in outcomes:
        deployment.send(event, timestamp=stamp)
    deployment.flush()
    deployment.sent = advice + outcomes
    deployment.assert_learned()


@pytest.mark.parametrize(
    ("skew_ms", "field"), [(HOUR_MS * 0.9, "forecasts"), (HOUR_MS * 0.9, "value"), (-(10**11), "forecasts")]
)
def test_a_wrong_clock_is_reported_and_changes_nothing_for_other_streams(deployment, logs, skew_ms, field):
    """Its stream shares both partitions with the others, first in a backlog and then live."""

    def feed(rounds):
        deployment.feed(rounds)
        for partition in (0, 1):
            event = {"stream": "wrong", "target": deployment.rounds, field: {"a": 1.0} if field == "forecasts" else 1.0}
            deployment.send(event, timestamp=int(1000 * time.time() + skew_ms), partition=partition)
        deployment.flush()

    def assert_unharmed():
        expected, _ = undisturbed(deployment.sent)
        deployment.assert_learned(predictions=False)
        deployment.until(lambda: last_predictions(deployment.predictions()).keys() >= expected.keys())
        assert {
            key: each for key, each in last_predictions(deployment.predictions()).items() if key[0] != "wrong"
        } == expected

    for _ in range(5):
        feed(100)
    worker = deployment.feed(10).start_thread()
    assert_unharmed()
    reported = deployment.until(lambda: worker.total("misstamped"))
    feed(2)
    feed(2)
    assert_unharmed()
    deployment.until(lambda: worker.total("misstamped") > reported > 0)
    assert [entry["mend"] for entry in logs if "stamped" in entry["event"]] == ["check the producers' clocks"]
