"""The operator's commands on real Kafka and Redis, while a worker runs."""

import json
from datetime import UTC, datetime

import msgspec
import pytest
from confluent_kafka import TopicPartition

from hedgerow.adapters.redis.store import RedisStore
from hedgerow.config import load_config
from hedgerow.events.envelope import home_of
from hedgerow.storage.redis_copy import read_learners
from tests.deployment import eventually
from tests.driver import Driver
from tests.events import advice, correction, outcome, rounds
from tests.operations.conftest import POLICY


def send_raw(deployment, kind, key, value):
    deployment.stamp += 1
    deployment.producer.produce(f"{deployment.name}.{kind}", value, key, timestamp=deployment.stamp)
    deployment.flush()
    return deployment.stamp


def letters_of(deployment, stream, count, *options):
    def look():
        found = [letter for letter in deployment.letters(*options) if f'"{stream}"' in letter.get("value", "")]
        return len(found) == count and found

    return eventually(look)


def predictions_of(deployment, stream, count):
    return eventually(
        lambda: len(found := [p for p in deployment.predictions() if p["stream"] == stream]) == count and found
    )


def test_mended_advice_keeps_its_stamp_and_so_is_not_late(running):
    target = datetime.fromtimestamp(running.stamp / 1000 + 60, UTC).isoformat()  # An hour ago, less a minute.
    round_ = {"stream": "mended", "target": target, "complete": True}
    running.play([round_ | {"forecasts": {"a": 10}}])
    stamp = send_raw(running, "advice", "mended", json.dumps(round_ | {"forecasts": {"b": float("nan")}}))
    [letter] = letters_of(running, "mended", 1, "--reason", "malformed")
    inputs = len(running.read("advice"))

    assert (letter["stamp"], letter["topic"]) == (stamp, f"{running.name}.advice")
    assert "malformed" in running.run("dead-letters").stdout
    assert letter["message"] in running.run("dead-letters", "--reason", "malformed").stdout
    assert "mended" not in running.run("dead-letters", "--reason", "limit").stdout
    assert "took 1 event" in running.resend([letter | {"value": letter["value"].replace("NaN", "20")}]).stdout
    assert predictions_of(running, "mended", 2)[-1]["value"] == 15
    assert len(running.read("advice")) == inputs


def test_a_resent_event_that_fails_is_a_dead_letter_again_with_its_first_stamp(running):
    running.play(rounds([0], stream="again"))
    stamp = send_raw(running, "advice", None, b'{"stream": "again", broken')
    [letter] = letters_of(running, "again", 1)

    assert "malformed" in running.resend([letter], status=1).stderr
    assert "late_advice" in running.resend([letter | {"value": advice(0, stream="again")}], status=1).stderr
    assert letters_of(running, "again", 1)[0] | {"value": "", "message": ""} == letter | {
        "reason": "late_advice",
        "stamp": stamp,
        "value": "",
        "message": "",
    }
    assert len([each for each in running.dead_letters() if b'"again"' in each["value"]]) == 3


def test_a_mended_outcome_is_learned_once_however_often_it_is_sent(running):
    running.play([advice(0, stream="outcome"), outcome(0, stream="outcome") | {"value": "0,5"}])
    [letter] = letters_of(running, "outcome", 1, "--reason", "invalid_value")
    for _ in range(2):
        running.resend([letter | {"value": letter["value"].replace('"0,5"', "0.5")}])

    assert running.wait_for("outcome", 1)["last_outcome"] == 0.5


def test_any_bytes_are_listed_whole_and_cannot_drive_the_terminal(running):
    value = b"\xff\x1b[2J"
    send_raw(running, "outcomes", "bytes", value)
    [letter] = eventually(lambda: [each for each in running.letters() if "value_base64" in each])

    assert msgspec.convert(letter["value_base64"], bytes) == value
    assert "\\x1b[2J" in running.run("dead-letters", "--reason", "malformed", color=True).stdout


def test_a_letter_whose_event_retention_removed_takes_the_time_of_its_rejection(running):
    stamp = send_raw(running, "outcomes", "gone", b'["gone"]')
    [letter] = letters_of(running, "gone", 1)
    [deleted] = running.admin.delete_records(
        [TopicPartition(letter["topic"], letter["partition"], letter["offset"] + 1)]
    ).values()
    deleted.result()

    assert letters_of(running, "gone", 1)[0]["stamp"] > letter["stamp"] == stamp


@pytest.mark.parametrize(
    ("line", "problem"),
    [({"stream": "s"}, "line 2 is not"), ({"topic": "x"}, "does not read"), ({"stamp": 2**63 - 1}, "stamp")],
)
def test_nothing_is_sent_from_a_file_with_a_bad_line(running, line, problem):
    good = {"topic": f"{running.name}.advice", "partition": 0, "offset": 0, "stamp": 0, "value": advice(0)}
    before = len(running.read("inbox"))

    assert problem in running.resend([good, good | line if line.keys() <= good.keys() else line], status=1).stderr
    assert len(running.read("inbox")) == before


def test_reset_forgets_what_was_learned_and_not_what_was_settled(running):
    running.play(rounds(range(10), stream="reset") + rounds(range(10), stream="bystander"))
    running.wait_for("reset", 10)

    assert running.run("reset", "reset").stdout == "Reset 'reset'.\n"
    running.play([outcome(9, stream="reset"), *rounds(range(10, 15), stream="reset")])
    fresh = Driver(POLICY)
    fresh.feed(rounds(range(10, 15), stream="reset"))
    assert running.wait_for("reset", 5) == msgspec.to_builtins(fresh.only_report())
    running.wait_for("bystander", 10)


def test_delete_forgets_everything_and_an_unknown_stream_is_an_error(running):
    running.play(rounds(range(10), stream="deleted"))
    running.wait_for("deleted", 10)

    assert running.run("delete", "deleted").stdout == "Deleted 'deleted'.\n"
    eventually(lambda: not running.inspect("deleted"))
    for command in ("reset", "delete"):
        assert "unknown stream 'deleted'" in running.run(command, "deleted", status=1).stderr
    running.play(rounds(range(3), stream="deleted"))
    running.wait_for("deleted", 3)


def test_a_clone_starts_with_the_weights_of_a_stream_in_another_partition(running):
    new = next(name for name in map("site/{}".format, range(9)) if home_of(name, 3) != home_of("model", 3))
    config = load_config(redis=running.redis_url, name=running.name)
    running.play(rounds(range(10), stream="model"))
    running.play([correction(2, stream="model"), correction(4, stream="model"), advice(10, stream="model", horizon=2)])
    eventually(lambda: len(read_learners(RedisStore(config), "model") or []) == 2)  # Most likely before the replay.

    assert running.run("clone", "model", new).stdout == f"Started {new!r} with the weights of 'model'.\n"
    running.play(rounds(range(3), stream=new))
    driver = Driver(POLICY)
    driver.feed([*rounds(range(10), stream="model"), correction(2, stream="model"), correction(4, stream="model")])
    driver.clone("model", new)
    driver.feed(rounds(range(3), stream=new))
    assert running.wait_for(new, 3) == msgspec.to_builtins(driver.learner(stream=new))
    assert "weights of its own" in running.run("clone", "model", new, status=1).stderr
    assert "unknown stream 'nobody'" in running.run("clone", "nobody", "site", status=1).stderr
    assert "stream" in running.run("clone", "model", "", status=1).stderr


def test_import_puts_a_stream_back_whole_even_if_it_is_larger_than_a_record(running, tmp_path):
    wide = {f"{expert:0200}": expert / 1000 for expert in range(1000)}
    running.play([advice(target, stream="large") | {"forecasts": wide} for target in range(25)])
    running.play([outcome(0, stream="large")])
    before = running.wait_for("large", 1)
    running.run("export", file := tmp_path / "state.jsonl")
    running.play([outcome(1, stream="large"), advice(0, stream="large", horizon=7) | {"target": 99}])
    eventually(lambda: len(running.inspect("large").get("learners", [])) == 2)

    assert max(map(len, file.read_text().splitlines())) > 6_000_000
    assert running.run("import", file).stdout.startswith("Imported")
    assert running.wait_for("large", 1) == before
    running.play(outcome(target, stream="large") for target in range(1, 25))
    running.wait_for("large", 25)
    running.run("delete", "large")


def test_a_damaged_file_sends_nothing(running, tmp_path):
    running.run("export", file := tmp_path / "state.jsonl")
    file.write_bytes(file.read_bytes()[:-20])
    before = len(running.read("inbox"))

    assert "nothing was imported" in running.run("import", file, status=1).stderr
    assert len(running.read("inbox")) == before
