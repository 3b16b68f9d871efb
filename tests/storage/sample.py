"""A sample of everything that Hedgerow stores, made by a real worker: `python -m tests.storage.sample`.

Once a format is released its sample never changes. A change to what is stored needs a new `FORMAT` and a new sample.
"""

import gzip
import json
import math
import tempfile
import uuid
from pathlib import Path
from typing import get_args

import click
import msgspec
import redis
from confluent_kafka import ConsumerGroupTopicPartitions

# isort: split
from hedgerow.config import load_config
from hedgerow.engine.records import FORMAT
from hedgerow.events.types import Advice, Outcome
from hedgerow.operations.inbox import send_history
from hedgerow.rules.settings import RuleName
from hedgerow.storage.formats import State
from tests import services
from tests.deployment import Deployment, eventually
from tests.driver import Driver
from tests.events import advice, correction, outcome, rounds, withdrawal

FOLDER = Path(__file__).with_name("samples")
PATH = FOLDER / f"format-{FORMAT}.json.gz"

NEEDS = {
    "aggregating": {"range": [0, 1]},
    "bayes": {"loss": "log"},
    "fixed_share": {"eta": 2.0},
    "halving": {"loss": "zero_one"},
    "hedge": {"eta": 2.0},
    "randomized_weighted_majority": {"loss": "zero_one"},
    "weighted_majority": {"loss": "zero_one"},
}
VARIANTS = {
    **{rule: {"rule": rule, **NEEDS.get(rule, {})} for rule in get_args(RuleName)},
    "auto-absolute": {"loss": "absolute"},
    "auto-brier": {"loss": "brier"},
    "auto-intervals": {"intervals": [0.5, 0.9]},
    "auto-log": {"loss": "log"},
    "auto-quantiles": {"loss": "pinball", "quantiles": [0.1, 0.5, 0.9]},
}
POLICIES = [{"streams": stream, "wait": "1d", **policy} for stream, policy in VARIANTS.items()]
POLICIES.append({"streams": "ahead", "refresh": [1], "thresholds": [0.5, 0.7], "successors": {"a2": "a"}})
POLICIES.append({"streams": "brief", "keep": 20})  # Its journal has dropped pages, and its open rounds need an index.
CLONES = {"clone": "auto", "clone-across-rules": "ml_poly"}
SETTLED = 40
MEND = "stored state means something else now: raise FORMAT, and run `python -m tests.storage.sample`"


class Sample(msgspec.Struct):
    policies: list[dict]
    redis: list[tuple[bytes, bytes]]
    changelog: list[bytes]
    offsets: list[tuple[str, int, str]]  # A topic's kind, the offset and its metadata.
    inbox: list[tuple[list[tuple[str, bytes]], bytes]]  # Headers and a value.
    export: str
    sequel: list[dict]
    expected: dict  # What an engine that was never stored makes of the sequel.


def hash_records(entries, version=FORMAT):
    """Today's records, from the fields and values of a hash in Redis."""
    state = State(version)
    state.add_hash_entries((field, value) for field, value in entries if field != b"position")
    return list(state.records().values())


def read_sample(version):
    return msgspec.json.decode(gzip.decompress((FOLDER / f"format-{version}.json.gz").read_bytes()), type=Sample)


def toml(value):
    return json.dumps(value, separators=(", ", " = "))


def config_of(policies):
    tables = ("".join(f"{key} = {toml(value)}\n" for key, value in policy.items()) for policy in policies)
    return "".join(f"[[policy]]\n{table}" for table in tables)


def results_of(driver, sequel):
    predictions = driver.feed(sequel)
    reports = sorted(driver.reports(), key=lambda report: (report.stream, report.horizon or ""))
    return json.loads(msgspec.json.encode({"predictions": predictions, "reports": reports}))


def assert_close(found, expected):
    """Reports may gain fields, and processors differ in the last digits."""
    if isinstance(expected, dict):
        for key in expected:
            assert_close(found[key], expected[key])
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    elif isinstance(expected, float):
        assert math.isclose(found, expected, rel_tol=1e-7, abs_tol=1e-10), f"{found} is not {expected}: {MEND}"
    else:
        assert found == expected, f"{found} is not {expected}: {MEND}"


def ahead(targets):
    """Each outcome refreshes the next round, and the best expert is renamed on the way."""
    for target in targets:
        event = advice(target + 1, stream="ahead")
        if target > SETTLED / 2:
            event["forecasts"]["a2"] = event["forecasts"].pop("a")
        yield from [event, outcome(target, stream="ahead")]


def history():
    """It leaves each stream with a published round, and one that waits for experts."""
    for stream, policy in VARIANTS.items():
        yield from rounds(range(SETTLED), policy, stream)
        yield from [correction(20, policy, stream), withdrawal(30, stream), advice(SETTLED, policy, stream)]
        waiting = advice(SETTLED + 1, policy, stream, complete=False)
        yield waiting | {"forecasts": {"a": waiting["forecasts"]["a"], "b": None}}
    yield from ahead(range(SETTLED))
    yield from [withdrawal(35, "ahead"), advice(SETTLED + 20, stream="ahead")]
    yield from rounds(range(2 * SETTLED), stream="brief")
    yield from (advice(target, stream="brief") for target in range(2 * SETTLED, 3 * SETTLED))
    yield advice(0, stream="timed", horizon="day-ahead") | {"target": "2026-01-05T18:00:00Z"}
    yield from [*rounds(range(3), stream="reset"), *rounds(range(3), stream="deleted")]


def sequel():
    for stream, policy in VARIANTS.items():
        yield from [outcome(target, policy, stream) for target in range(SETTLED - 1, SETTLED + 2)]
        yield from [correction(5, policy, stream), outcome(30, policy, stream)]
        yield from rounds(range(SETTLED + 2, SETTLED + 12), policy, stream)
    yield from [outcome(35, stream="ahead"), *ahead(range(SETTLED, SETTLED + 10))]
    yield from [correction(2 * SETTLED - 20, stream="brief"), *rounds([3 * SETTLED], stream="brief")]
    for stream in CLONES:
        yield from rounds(range(10), stream=stream)
    yield outcome(0, stream="timed") | {"target": "2026-01-05T19:00:00+01:00"}
    yield from [advice(7, stream="early"), outcome(7, stream="early"), *rounds([8], stream="early")]
    yield from [*rounds([3], stream="reset"), *rounds([0], stream="deleted")]


def expected():
    driver = Driver(*POLICIES)
    driver.feed(event for event in history() if event["stream"] not in ("reset", "deleted"))
    for new, source in CLONES.items():
        driver.clone(source, new)
    driver.send(outcome(7, stream="early"), stamp=1, origin=0)
    return results_of(driver, sequel())


def replay(shop, events):
    events = [msgspec.convert(event, Advice if "forecasts" in event else Outcome) for event in events]
    send_history(load_config(kafka=shop.kafka, name=shop.name), [(0, event, False) for event in events])


def record(shop):
    worker = shop.create_topics(1).start_worker()
    replay(shop, history())
    shop.play([outcome(7, stream="early") | {"value": "mistyped"}])
    eventually(lambda: shop.inspect("deleted") or worker.process.poll() is not None, patience_s=600)
    shop.resend([eventually(shop.letters)[0] | {"value": outcome(7, stream="early")}])
    for new, source in CLONES.items():
        shop.wait_for(source, SETTLED - 1)  # One is withdrawn.
        shop.run("clone", source, new)
    shop.run("reset", "reset")
    shop.run("delete", "deleted")
    shop.run("export", file := shop.folder / "export")
    shop.run("import", file)
    assert worker.stop() == 0, worker.output()
    group = shop.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(shop.name)])[shop.name].result()
    return Sample(
        policies=POLICIES,
        redis=sorted(redis.Redis.from_url(shop.redis_url).hgetall(f"{shop.name}:{{0}}:state").items()),
        changelog=[message.value() for message in shop.read("changelog")],
        offsets=[(each.topic.partition(".")[2], each.offset, each.metadata) for each in group.topic_partitions],
        inbox=[(message.headers(), message.value()) for message in shop.read("inbox")],
        export=file.read_text(),
        sequel=list(sequel()),
        expected=expected(),
    )


@click.command()
@click.option("--unreleased", is_flag=True, help="Replace the sample of a format that no release has written.")
def main(unreleased):
    """Make the sample of the current format."""
    if PATH.exists() and not unreleased:
        raise click.ClickException(f"{PATH.name} exists. If what is stored has changed, raise FORMAT.")
    config, name = config_of(POLICIES), f"sample-{uuid.uuid4().hex[:12]}"
    with (
        tempfile.TemporaryDirectory() as folder,
        services.kafka_address(Path(folder) / "kafka") as kafka,
        services.redis_address(Path(folder) / "redis") as redis_url,
        Deployment(kafka, redis_url, name, folder, config) as shop,
    ):
        PATH.parent.mkdir(exist_ok=True)
        PATH.write_bytes(gzip.compress(msgspec.json.encode(record(shop)), mtime=0))
    click.echo(f"Wrote {PATH}")


if __name__ == "__main__":
    main()
