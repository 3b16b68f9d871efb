"""Export from deployments that are busy, or whose Redis or topics were damaged."""

import threading

import msgspec
import redis
from confluent_kafka.admin import NewPartitions

from deploy.stack import free_port
from hedgerow.engine.rebuilding import by_stream
from hedgerow.engine.records import FORMAT, LearnerRecord, PageRecord, RoundRecord
from hedgerow.operations import archive
from hedgerow.storage.formats import decode_stream
from tests.deployment import eventually
from tests.operations.engines import advice, engine_for, feed, outcome, records_of, rounds
from tests.operations.shop import POLICY, Shop

STREAMS = [f"s/{number}" for number in range(8)]


def history(targets, streams=STREAMS):
    return [event(target, stream=stream) for target in targets for event in (advice, outcome) for stream in streams]


def exported(shop, *options):
    shop.run("export", file := shop.folder / "state.jsonl", *options)
    return {entry.stream: decode_stream(entry.records, FORMAT) for entry in archive.read(file)}


def states(streams):
    return {r.stream: r.state for records in streams.values() for r in records if isinstance(r, LearnerRecord)}


def expected_states(events):
    engine = engine_for(POLICY)
    feed(engine, events)
    return states(by_stream(records_of(engine)))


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
        settled = sum(len(record.entries) // 16 for record in records if isinstance(record, PageRecord))
        assert [record.target for record in records if isinstance(record, RoundRecord)] in ([], [settled])
        assert not settled or [record.state for record in records if isinstance(record, LearnerRecord)] == [
            after[settled]
        ]
    assert states(exports[0]) != states(exports[-1])


def test_state_outlives_damage_and_moves_to_a_deployment_with_other_partitions(shop, name):
    store, file = redis.Redis.from_url(shop.redis_url), shop.folder / "state.jsonl"
    worker, key = shop.create_topics(2).start_worker().wait_until_serving(), f"{name}:{{0}}:state"
    shop.play(history(range(5)))
    for stream in STREAMS:
        shop.wait_for(stream, 5)
    old = store.hgetall(key)
    shop.play([*history(range(5, 10)), *(advice(10, stream=stream) for stream in STREAMS)])
    eventually(lambda: len(shop.predictions()) == 11 * len(STREAMS))
    assert worker.stop() == 0
    current, expected = store.hgetall(key), expected_states(history(range(10)))

    def plant(fields):
        store.delete(key)
        store.hset(key, mapping=fields)

    # The changelog makes up for a Redis that is behind, halfway through a write, empty, damaged or away.
    torn = old | dict(list(current.items())[::2]) | {b"position": old[b"position"].replace(b'"}', b'+"}')}
    for fields in (old, torn, {b"position": b""}, current | {b"stray": b"\xc1"}):
        plant(fields)
        assert states(exported(shop)) == expected
    with Shop(shop.kafka, f"redis://127.0.0.1:{free_port()}/0", name, shop.folder) as without_redis:
        assert states(exported(without_redis)) == expected

    # Without the changelog, only a Redis that is current will do.
    shop.admin.create_partitions([NewPartitions(f"{name}.advice", 5)])[f"{name}.advice"].result()
    assert states(exported(shop)) == expected
    shop.delete_topics("changelog")
    good = file.read_bytes()
    plant(old)
    assert "partition 0: Redis's copy is not at the last commit" in shop.run("export", file, status=1).stderr
    assert file.read_bytes() == good
    assert "incomplete" in shop.run("export", file, "--allow-incomplete").stderr
    assert archive.verify(file).incomplete
    plant(torn)
    assert 0 < len(exported(shop, "--allow-incomplete")) < len(STREAMS)
    plant(current)
    assert states(exported(shop)) == expected
    findings = shop.run("doctor", status=1).stdout
    assert f"{name}.advice has 5" in findings
    assert f"{name}.changelog was deleted" in findings
    assert f"{name}.changelog" not in shop.admin.list_topics().topics

    # Events that reach the new deployment before its first worker build on the import.
    with Shop(shop.kafka, shop.redis_url, f"{name}-new", shop.folder).create_topics(3) as new:
        new.play([*(outcome(10, stream=stream) for stream in STREAMS), *history([11])])
        assert "waits in the inbox" in new.run("import", file).stdout
        new.start_worker()
        engine = engine_for(POLICY)
        feed(engine, history(range(12)))
        for report in engine.reports():
            assert new.wait_for(report.stream, 12) == msgspec.to_builtins(report)
        assert new.dead_letters() == []


def test_a_changelog_that_has_rotated_gives_the_same_state_as_redis(shop, monkeypatch):
    worker = shop.create_topics(1).start_worker()
    wide = {f"{expert:0200}": 0.5 for expert in range(1000)}
    shop.play(advice(target) | {"forecasts": wide} for target in range(25))
    for target in range(3):  # A commit each.
        shop.play([outcome(target)])
        shop.wait_for("s", target + 1)
    eventually(lambda: None in [message.value() for message in shop.read("changelog")])
    assert worker.stop() == 0
    from_redis = states(exported(shop))
    monkeypatch.setattr(shop, "redis_url", f"redis://127.0.0.1:{free_port()}/0")

    assert states(exported(shop)) == from_redis != {}
