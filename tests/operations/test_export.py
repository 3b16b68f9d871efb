"""Export from deployments that are busy, or whose Redis or topics were damaged."""

import threading

import msgspec
import redis
from confluent_kafka.admin import NewPartitions

from deploy.stack import free_port
from hedgerow.engine.records import FORMAT, FingerprintsRecord, LearnerRecord, RoundRecord
from hedgerow.operations import archive
from hedgerow.storage.formats import decode_stream
from tests.deployment import eventually
from tests.driver import Driver
from tests.events import advice, outcome, rounds
from tests.operations.conftest import POLICY

STREAMS = [f"s/{number}" for number in range(8)]


def history(targets, streams=STREAMS):
    return [event(target, stream=stream) for target in targets for event in (advice, outcome) for stream in streams]


def exported(deployment, *options):
    deployment.run("export", file := deployment.folder / "state.jsonl", *options)
    return {entry.stream: decode_stream(entry.records, FORMAT) for entry in archive.read(file)}


def states(streams):
    return {r.stream: r.state for records in streams.values() for r in records if isinstance(r, LearnerRecord)}


def expected_states(events):
    driver = Driver(POLICY)
    driver.feed(events)
    return {learner.stream: learner.state for learner in driver.records(LearnerRecord)}


def test_every_export_under_load_is_a_state_that_was_committed(running):
    streams, stop = [f"busy/{number}" for number in range(600)], threading.Event()

    def load():
        for target in range(100):
            running.play(history([target], streams))
            if stop.wait(0.1):
                return

    (loader := threading.Thread(target=load)).start()
    try:
        eventually(lambda: running.inspect(streams[0]))
        exports = [exported(running) for _ in range(3)]
        while states(exports[0]) == states(exports[-1]) and loader.is_alive():
            exports.append(exported(running))
    finally:
        stop.set()
        loader.join()

    after = [expected_states(rounds(range(count), stream="s")).get("s") for count in range(101)]
    for records in (records for export in exports for records in export.values()):
        settled = sum(len(record.entries) // 16 for record in records if isinstance(record, FingerprintsRecord))
        assert [record.target for record in records if isinstance(record, RoundRecord)] in ([], [settled])
        assert not settled or [record.state for record in records if isinstance(record, LearnerRecord)] == [
            after[settled]
        ]
    assert states(exports[0]) != states(exports[-1])


def test_state_outlives_damage_and_moves_to_a_deployment_with_other_partitions(deployment, name):
    store, file = redis.Redis.from_url(deployment.redis_url), deployment.folder / "state.jsonl"
    worker, key = deployment.create_topics(2).start_worker().wait_until_serving(), f"{name}:{{0}}:state"
    deployment.play(history(range(5)))
    for stream in STREAMS:
        deployment.wait_for(stream, 5)
    old = store.hgetall(key)
    deployment.play([*history(range(5, 10)), *(advice(10, stream=stream) for stream in STREAMS)])
    eventually(lambda: len(deployment.predictions()) == 11 * len(STREAMS))
    assert worker.stop() == 0
    current, expected = store.hgetall(key), expected_states(history(range(10)))

    def plant(fields):
        store.delete(key)
        store.hset(key, mapping=fields)

    # The changelog makes up for a Redis that is behind, halfway through a write, empty, damaged or away.
    torn = old | dict(list(current.items())[::2]) | {b"position": old[b"position"].replace(b'"}', b'+"}')}
    for fields in (old, torn, {b"position": b""}, current | {b"stray": b"\xc1"}):
        plant(fields)
        assert states(exported(deployment)) == expected
    with deployment.variant(redis_url=f"redis://127.0.0.1:{free_port()}/0") as without_redis:
        assert states(exported(without_redis)) == expected

    # Without the changelog, only a Redis that is current will do.
    deployment.admin.create_partitions([NewPartitions(f"{name}.advice", 5)])[f"{name}.advice"].result()
    assert states(exported(deployment)) == expected
    deployment.delete_topics("changelog")
    good = file.read_bytes()
    plant(old)
    assert "partition 0: Redis's copy is not at the last commit" in deployment.run("export", file, status=1).stderr
    assert file.read_bytes() == good
    assert "incomplete" in deployment.run("export", file, "--allow-incomplete").stderr
    assert archive.verify(file).incomplete
    plant(torn)
    assert 0 < len(exported(deployment, "--allow-incomplete")) < len(STREAMS)
    plant(current)
    assert states(exported(deployment)) == expected
    findings = deployment.run("doctor", status=1).stdout
    assert f"{name}.advice has 5" in findings
    assert f"{name}.changelog was deleted" in findings
    assert f"{name}.changelog" not in deployment.admin.list_topics().topics

    # Events that reach the new deployment before its first worker build on the import.
    with deployment.variant(name=f"{name}-new").create_topics(3) as new:
        new.play([*(outcome(10, stream=stream) for stream in STREAMS), *history([11])])
        assert "Queued. Start a worker." in new.run("import", file).stdout
        new.start_worker()
        driver = Driver(POLICY)
        driver.feed(history(range(12)))
        for report in driver.reports():
            assert new.wait_for(report.stream, 12) == msgspec.to_builtins(report)
        assert new.dead_letters() == []


def test_a_changelog_that_has_rotated_gives_the_same_state_as_redis(deployment, monkeypatch):
    worker = deployment.create_topics(1).start_worker()
    wide = {f"{expert:0200}": 0.5 for expert in range(1000)}
    deployment.play(advice(target) | {"forecasts": wide} for target in range(25))
    for target in range(3):  # A commit each.
        deployment.play([outcome(target)])
        deployment.wait_for("s", target + 1)
    eventually(lambda: None in [message.value() for message in deployment.read("changelog")])
    assert worker.stop() == 0
    from_redis = states(exported(deployment))
    monkeypatch.setattr(deployment, "redis_url", f"redis://127.0.0.1:{free_port()}/0")

    assert states(exported(deployment)) == from_redis != {}
