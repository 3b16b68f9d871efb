"""`hedgerow run` on real Kafka and real Redis."""

import json
import random
import time

import pytest
import redis
from confluent_kafka import Consumer, Producer, TopicPartition

from deploy.stack import QuickKafka, Redis
from tests.deployment import PATIENCE_S, Deployment, eventually, last_predictions


def history(streams, rounds):
    """Three experts who report apart, of whom `c` is sometimes absent, and outcomes two rounds late."""
    rng = random.Random(1)
    for target in range(rounds + 2):
        for stream in (f"s/{i}" for i in range(streams)):
            for expert, error in (("a", 1), ("b", 5), ("c", 9)):
                if target < rounds and (expert != "c" or rng.random() < 0.8):
                    yield {"stream": stream, "target": target, "forecasts": {expert: 50 + rng.gauss(0, error)}}
            if target >= 2:
                yield {"stream": stream, "target": target - 2, "value": 50.0}


def stamped(events):
    return list(enumerate(events, int(time.time() * 1000) - 3_600_000))


def send_all(deployment, stamped_events):
    for stamp, event in stamped_events:
        deployment.send(event, timestamp=stamp)
        while len(deployment.producer) > 50_000:
            deployment.producer.poll(0.01)
    deployment.flush()


def wait_for_rounds(deployment, streams, rounds):
    for i in range(streams):
        deployment.wait_for(f"s/{i}", rounds)


def partitions_of(worker):
    entries = map(json.loads, worker.output().splitlines())
    return [entry["partitions"] for entry in entries if entry["event"] == "serving"][-1]


def test_default_clients_get_predictions_and_the_learner_prefers_the_better_expert(deployment):
    worker = deployment.start_worker().wait_until_serving()
    producer = Producer({"bootstrap.servers": deployment.kafka})
    consumer = Consumer({"bootstrap.servers": deployment.kafka, "group.id": "user", "auto.offset.reset": "earliest"})
    consumer.subscribe([f"{deployment.name}.predictions"])
    for hour in range(20):
        round_ = {"stream": "fr/load", "target": f"2026-01-05T{hour:02}:00:00+00:00"}
        deployment.send({**round_, "forecasts": {"gam": 100 + (-1) ** hour, "ar": 120}}, producer)
        producer.flush()
        prediction = json.loads(consumer.poll(60).value())
        deployment.send({**round_, "value": 100}, producer)
        producer.flush()
        time.sleep(0.002)  # The next advice must be stamped after this outcome.
    consumer.close()

    assert (prediction["target"], prediction["revision"], prediction["complete"]) == ("2026-01-05T19:00:00Z", 0, True)
    assert prediction["value"] == pytest.approx(100, abs=3)
    eventually(lambda: deployment.inspect("fr/load").get("rounds") == 20)
    assert deployment.inspect("fr/load")["experts"]["gam"]["weight"] > 0.8
    assert "gam" in deployment.hedgerow("inspect", "fr/load").stdout
    assert worker.stop() == 0
    assert len(deployment.admin.list_topics().topics[f"{deployment.name}.changelog"].partitions) == 12


def test_a_worker_killed_mid_run_ends_where_an_undisturbed_one_does(deployment):
    """It is killed at its first prediction. The last events come later, so even a quick worker cannot be done."""
    streams, rounds, withheld = 6, 8000, 100
    events = stamped(history(streams, rounds))
    with deployment.variant(name=f"{deployment.name}-calm") as calm:
        send_all(calm.create_topics(4), events)
        send_all(deployment.create_topics(4, ["advice", "outcomes", "predictions"]), events[:-withheld])
        calm.start_worker()
        wait_for_rounds(calm, streams, rounds)

        consumer = Consumer({**deployment.client, "group.id": "first", "fetch.wait.max.ms": 10})
        consumer.assign([TopicPartition(f"{deployment.name}.predictions", partition, 0) for partition in range(4)])
        worker = deployment.start_worker()
        assert consumer.poll(PATIENCE_S) is not None, worker.output()
        worker.kill()
        consumer.close()
        assert 0 < len(last_predictions(deployment.predictions())) < streams * rounds
        send_all(deployment, events[-withheld:])
        deployment.start_worker()
        wait_for_rounds(deployment, streams, rounds)

        assert last_predictions(deployment.predictions()) == last_predictions(calm.predictions())
        assert deployment.inspect("s/0") == calm.inspect("s/0")


def test_a_malformed_event_is_a_dead_letter_and_the_next_is_served(deployment):
    deployment.create_topics(1).start_worker().wait_until_serving()
    broken = b'{"stream": "s", "target": 1, "forecasts": {"a": NaN}}'
    deployment.producer.produce(f"{deployment.name}.advice", broken, b"s")
    deployment.send({"stream": "s", "target": 1, "forecasts": {"a": 2.0}, "complete": True})
    deployment.flush()

    assert [prediction["value"] for prediction in eventually(deployment.predictions)] == [2.0]
    [letter] = eventually(deployment.dead_letters)
    assert "send null" in letter.pop("message")
    where = {"topic": f"{deployment.name}.advice", "partition": "0", "offset": "0"}
    assert letter == {"reason": "malformed", "key": b"s", "value": broken, **where}


def test_workers_share_the_partitions_and_sigterm_leaves_redis_current(deployment):
    deployment.create_topics(4)
    workers = [deployment.start_worker().wait_until_serving() for _ in range(2)]
    events = list(history(streams=12, rounds=5))
    send_all(deployment, stamped(event for event in events if "forecasts" in event))
    eventually(lambda: len(last_predictions(deployment.predictions())) == 60)
    assert sorted(map(partitions_of, workers)) == [[0, 1], [2, 3]]

    deployment.send({"stream": "s/0", "target": 9, "forecasts": {"a": 1.0}, "complete": True, "horizon": "new"})
    deployment.flush()
    eventually(lambda: len(last_predictions(deployment.predictions())) == 61)
    assert [worker.stop() for worker in workers] == [0, 0]
    assert deployment.inspect("s/0", "--horizon", "new")["rounds"] == 0
    assert "new" in [learner["horizon"] for learner in deployment.inspect("s/0")["learners"]]
    assert "unknown stream" in deployment.hedgerow("inspect", "nobody").stderr


def test_a_worker_restores_from_the_changelog_when_redis_is_empty(deployment):
    send_all(deployment.create_topics(2), stamped(history(streams=3, rounds=30)))
    worker = deployment.start_worker()
    wait_for_rounds(deployment, 3, 30)
    before = deployment.inspect("s/1")
    assert worker.stop() == 0
    store = redis.Redis.from_url(deployment.redis_url)
    store.delete(*store.scan_iter(f"{deployment.name}:*"))
    assert deployment.inspect("s/1") == {}

    deployment.start_worker()
    assert eventually(lambda: deployment.inspect("s/1")) == before


def test_mismatched_partition_counts_are_refused(deployment):
    deployment.create_topics(2, ["advice"]).create_topics(3, ["outcomes"])
    result = deployment.hedgerow("run", "--listen", "127.0.0.1:0")
    assert result.returncode == 1
    assert f"{deployment.name}.advice has 2, {deployment.name}.outcomes has 3" in result.stderr


def test_a_worker_waits_for_services_that_are_not_up_yet(name, tmp_path):
    kafka, store = QuickKafka(tmp_path / "kafka"), Redis(tmp_path / "redis")
    with Deployment(kafka.address, store.url, name, tmp_path) as deployment:
        worker = deployment.start_worker()
        eventually(lambda: "waiting for a service" in worker.output())
        with kafka:
            worker.wait_until_serving()
            deployment.send({"stream": "s", "target": 1, "forecasts": {"a": 2.0}})
            deployment.flush()
            eventually(deployment.predictions)
            with store:
                assert eventually(lambda: deployment.inspect("s"))["rounds"] == 0
                assert worker.stop() == 0
