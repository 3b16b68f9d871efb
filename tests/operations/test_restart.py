"""A policy changes across the restart of a real worker."""

import pytest
import redis

from hedgerow.adapters.kafka.view import KafkaView
from hedgerow.config import load_config
from hedgerow.ports import Topic
from tests.deployment import PATIENCE_S, Deployment, eventually
from tests.events import advice, outcome, rounds

HEDGE = '[[policy]]\nstreams = "{}"\nrule = "hedge"\neta = {}\n'


def test_the_worker_says_what_it_kept_and_says_it_once(deployment):
    deployment.config.write_text(HEDGE.format("*", 5))
    worker = deployment.create_topics(1).start_worker()
    for stream in ("kept", "afresh"):
        deployment.play([*rounds(range(10), stream=stream), advice(10, stream=stream)])
    eventually(lambda: len(deployment.predictions()) == 22)
    assert worker.stop() == 0

    deployment.config.write_text(HEDGE.format("kept", 9) + '[[policy]]\nrule = "ml_poly"\n')
    worker = deployment.start_worker("--accept-policy-change").wait_until_serving()
    deployment.play([outcome(10, stream="kept"), outcome(10, stream="afresh")])
    [published] = [
        each["value"] for each in deployment.predictions() if (each["stream"], each["target"]) == ("afresh", 10)
    ]

    assert deployment.wait_for("kept", 11)["experts"]["a"]["rounds"] == 11
    assert deployment.wait_for("afresh", 1)["loss"] == pytest.approx((published - outcome(10)["value"]) ** 2)
    assert "`eta` changed from 5.0 to 9.0: what was learned is kept" in worker.output()
    assert "`rule` changed from hedge to ml_poly" in worker.output()
    assert worker.stop() == 0
    assert "the policy changed" not in deployment.start_worker().wait_until_serving().output()


def everything(deployment):
    kafka = KafkaView.connected(load_config(kafka=deployment.kafka, name=deployment.name))
    store = redis.Redis.from_url(deployment.redis_url)
    hashes = {key: store.hgetall(key) for key in store.scan_iter(f"{deployment.name}:*:state")}
    return [kafka.ranges(topic) for topic in Topic], kafka.committed(), hashes


def test_a_worker_without_the_file_writes_nothing_and_disturbs_nobody(deployment, name, tmp_path_factory):
    worker = deployment.create_topics(4).start_worker()
    deployment.play([*rounds(range(3)), advice(3)])
    deployment.wait_for("s", 3)

    with Deployment(deployment.kafka, deployment.redis_url, name, tmp_path_factory.mktemp("stray")) as careless:
        change = "In 's': `rule` changed from ml_poly to auto"
        assert change in careless.run("doctor", status=1).stdout
        stray = careless.start_worker()
        assert stray.process.wait(PATIENCE_S) == 1
        assert change in stray.output()
        assert "--accept-policy-change" in stray.output()
        assert worker.output().count('"serving"') == 1

        assert worker.stop() == 0
        before = everything(deployment)
        deployment.admin.delete_consumer_groups([name])[name].result()  # As when its offsets expire.
        assert careless.start_worker().process.wait(PATIENCE_S) == 1
        assert everything(deployment) == (before[0], {}, before[2])


def test_an_import_that_would_lose_its_learning_needs_the_flag(deployment):
    worker = deployment.create_topics(1).start_worker()
    deployment.play(rounds(range(3)))
    deployment.wait_for("s", 3)
    deployment.run("export", file := deployment.folder / "export")
    assert worker.stop() == 0
    deployment.config.write_text('[[policy]]\nrule = "mean"\n')
    deployment.start_worker("--accept-policy-change").wait_until_serving()

    assert "`rule` changed from ml_poly to mean" in deployment.run("import", file, status=1).stderr
    assert "Imported 1 stream" in deployment.run("import", file, "--accept-policy-change").stdout
