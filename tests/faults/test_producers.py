"""Producers as they really are."""

import time

import pytest

from hedgerow.engine.rebuilding import report
from tests.deployment import eventually, last_predictions
from tests.faults.site import STREAMS, undisturbed

HOUR_MS = 3_600_000
MANY = [f"s/{number}" for number in range(12)]


def send_carelessly(site, events, keys, flush):
    """Advice is keyed by librdkafka's default hash, or not at all. Outcomes are keyed as Java would."""
    careless = site.new_producer(partitioner="consistent_random", **{"sticky.partitioning.linger.ms": 0})
    for stamp, event in events:
        producer = careless if "forecasts" in event or keys == "none" else site.producer
        site.send(event, producer, timestamp=stamp, **({"key": None} if keys == "none" else {}))
        if flush:
            producer.flush()
    careless.flush()
    site.flush()


def one_expert_an_event(events):
    for stamp, event in events:
        if "forecasts" not in event:
            yield stamp, event
        for expert, forecast in event.get("forecasts", {}).items():
            yield stamp, {"stream": event["stream"], "target": event["target"], "forecasts": {expert: forecast}}


def scored(site, streams):
    """For each stream, the rounds in which each expert was scored."""
    reports = map(report, site.learners(streams).values())
    return [[expert.rounds for expert in each.experts.values()] for each in reports]


@pytest.mark.parametrize("keys", ["crc32", "none"])
def test_live_events_on_the_wrong_partitions_are_scored_with_all_their_advice(site, keys):
    worker = site.start_worker().wait_until_serving()
    events = ((int(1000 * time.time()), event) for _, event in one_expert_an_event(site.events(15, MANY)))
    send_carelessly(site, events, keys, flush=True)

    site.until(lambda: scored(site, MANY) == [[15, 15]] * len(MANY))
    assert all(each["weights"].keys() == {"a", "b"} for each in last_predictions(site.predictions()).values())
    assert site.dead_letters() == []
    assert worker.output().count("partitioner=murmur2_random") == 1
    eventually(lambda: "hedgerow_forwarded_events_total 0.0" not in worker.get("/metrics"))
    assert "murmur2" in next(line for line in worker.get("/metrics").splitlines() if "HELP hedgerow_forwarded" in line)


@pytest.mark.parametrize("keys", ["crc32", "none"])
def test_in_a_backlog_each_event_on_the_wrong_partition_meets_one_fate(site, keys):
    rounds = 1000
    send_carelessly(site, one_expert_an_event(site.events(rounds, MANY)), keys, flush=False)
    worker = site.start()
    site.until(lambda: worker.total("outcomes") == rounds * len(MANY) == worker.total("advice") / 2)

    def accounted_for():
        letters = site.dead_letters()
        assert {each["reason"] for each in letters} <= {"late_advice"}
        assert len({(each["partition"], each["offset"]) for each in letters}) == len(letters)
        return sum(map(sum, scored(site, MANY))) + len(letters) == 2 * rounds * len(MANY)

    site.until(accounted_for)
    last_predictions(site.predictions())
    assert worker.total("forwarded") == len(site.read("inbox")) > 0
    if keys == "crc32":
        assert site.dead_letters() == []


def test_an_aborted_transaction_teaches_nothing_and_its_retry_teaches_once(site):
    site.start().wait_until_serving()
    producer = site.transactional_producer()
    for stamp, event in site.events(3):
        wrong = {**event, "value": -1.0} if "value" in event else {**event, "forecasts": {"ghost": 1.0}}
        for attempt, end in ((wrong, producer.abort_transaction), (event, producer.commit_transaction)):
            producer.begin_transaction()
            site.send(attempt, producer, timestamp=stamp)
            producer.flush()
            end()
    site.assert_learned()


def test_a_week_of_outcomes_sent_again_every_hour_is_learned_once(site):
    week = 7 * 24
    worker = site.feed(week, STREAMS[:2]).start()
    site.assert_learned()
    for hour in range(5):
        if hour == 3:
            worker.stop()
            worker = site.start()
        site.feed(1, STREAMS[:2])
        for _, event in [each for each in site.sent if "value" in each[1]][-2 * week :]:
            site.send(event)
        site.flush()
        sent = len(site.sent) // 2 + 2 * week * (hour + 1)
        site.until(lambda sent=sent: sum(each.total("outcomes") for each in site.threads) == sent)
    site.assert_learned()


def test_a_topic_that_is_idle_for_hours_holds_nothing_up_and_loses_nothing_across_a_restart(site):
    worker, events = site.start().wait_until_serving(), [event for _, event in site.events(10)]
    start = int(1000 * time.time()) - 12 * HOUR_MS
    advice = [(start + event["target"] * HOUR_MS, event) for event in events if "forecasts" in event]
    outcomes = [(start + 11 * HOUR_MS, event) for event in events if "value" in event]
    for stamp, event in advice:
        site.send(event, timestamp=stamp)
    site.flush()
    site.until(lambda: len(site.predictions()) == len(advice))
    worker.stop()

    site.start().wait_until_serving()
    for stamp, event in outcomes:
        site.send(event, timestamp=stamp)
    site.flush()
    site.sent = advice + outcomes
    site.assert_learned()


@pytest.mark.parametrize(
    ("skew_ms", "field"), [(HOUR_MS * 0.9, "forecasts"), (HOUR_MS * 0.9, "value"), (-(10**11), "forecasts")]
)
def test_a_wrong_clock_is_reported_and_changes_nothing_for_other_streams(site, logs, skew_ms, field):
    """Its stream shares both partitions with the others, first in a backlog and then live."""

    def feed(rounds):
        site.feed(rounds)
        for partition in (0, 1):
            event = {"stream": "wrong", "target": site.rounds, field: {"a": 1.0} if field == "forecasts" else 1.0}
            site.send(event, timestamp=int(1000 * time.time() + skew_ms), partition=partition)
        site.flush()

    def assert_unharmed():
        expected, _ = undisturbed(site.sent)
        site.assert_learned(predictions=False)
        site.until(lambda: last_predictions(site.predictions()).keys() >= expected.keys())
        assert {
            key: each for key, each in last_predictions(site.predictions()).items() if key[0] != "wrong"
        } == expected

    for _ in range(5):
        feed(100)
    worker = site.feed(10).start()
    assert_unharmed()
    reported = site.until(lambda: worker.total("misstamped"))
    feed(2)
    feed(2)
    assert_unharmed()
    site.until(lambda: worker.total("misstamped") > reported > 0)
    assert [entry["mend"] for entry in logs if "stamped" in entry["event"]] == ["check the producers' clocks"]
