"""`hedgerow override`, `exclude` and `include`, on real Kafka and Redis."""

import json
import time

from hedgerow.service import commit_size
from tests.deployment import STREAMS, eventually, unique_name

BOTH = {"good": 100, "broken": 50}
TARGETS = ["2099-10-25T02:00:00+02:00", "2099-10-25T02:00:00+01:00"]  # The hour that Paris has twice.
CONFIG = """
[[policy]]
streams = "fixed"
exclude = ["old"]

[[policy]]
rule = "mean"
gate = "D-1 11:00"
timezone = "Europe/Paris"
"""
REASON = "[bold]strike[/bold]\x1b[2J"


def advise(deployment, stream, targets=TARGETS, forecasts=BOTH):
    deployment.stamp = int(1000 * time.time())
    deployment.play([{"stream": stream, "target": each, "forecasts": forecasts, "complete": True} for each in targets])


def await_curve(deployment, stream, values):
    def curve():
        result = deployment.run("forecast", stream, "--json", status=None)
        return not result.exit_code and [each["value"] for each in json.loads(result.stdout)["predictions"]]

    eventually(lambda: curve() == values)


def test_steering_outlives_a_killed_worker_an_emptied_redis_and_an_export(deployment, tmp_path):
    deployment.config.write_text(CONFIG)
    worker = deployment.create_topics(3).start_worker().wait_until_serving()
    advise(deployment, "load")
    await_curve(deployment, "load", [75, 75])
    assert "Excluded 'broken'" in deployment.run("exclude", "broken").stdout
    curve = "target,value\n2099-10-25 02:00,\n2099-10-25 02:00,9172\n"
    overrode = deployment.run("override", "load", "--curve", "-", "--reason", REASON, input=curve)
    assert "Overrode 1 target" in overrode.stdout
    assert "no open round" in deployment.run("override", "load", "2099-01-01", "-1", "--reason=x", status=1).stderr
    assert "still excludes 'old'" in deployment.run("include", "old", status=1).stderr

    worker.kill()
    deployment.empty_redis()
    deployment.start_thread().wait_until_serving()
    advise(deployment, "load", forecasts={"good": 110, "broken": 70})
    for stream in STREAMS:  # They start after the command, in every partition.
        advise(deployment, stream)
    await_curve(deployment, "load", [110, 9172])
    for stream in STREAMS:
        await_curve(deployment, stream, [100, 100])

    explained = deployment.run("explain", "load", TARGETS[1]).stdout
    assert "Overridden by hand: [bold]strike[/bold]\\x1b[2J" in explained and "Excluded: broken" in explained
    assert "Issued: " in explained and "clipped" not in explained
    assert "in place of 110.0: [bold]strike[/bold]\\x1b[2J" in deployment.run("forecast", "load").stdout

    deployment.run("export", tmp_path / "export")
    with deployment.variant(name=unique_name()) as heir:
        heir.create_topics(2).start_thread().wait_until_serving()
        heir.run("import", tmp_path / "export")
        advise(heir, "new")
        await_curve(heir, "new", [100, 100])
        heir.run("include", "broken", "--streams", "lo*")
        await_curve(heir, "load", [90, 9172])
        heir.run("override", "load", TARGETS[1], "--clear")
        await_curve(heir, "load", [90, 90])

    deployment.play([{"stream": "load", "target": TARGETS[0], "value": 100}])
    assert deployment.wait_for("load", 1)["experts"]["broken"]["loss"] == 900
    assert "broken (excluded)" in deployment.run("inspect", "load", env={"COLUMNS": "200"}).stdout
    published = [(each["target"], each["revision"]) for each in deployment.predictions() if each["stream"] == "load"]
    assert len(published) == len(set(published)) == 7


def test_an_exclusion_goes_on_over_several_commits(deployment, monkeypatch):
    deployment.config.write_text(CONFIG)
    for limit in ("FIRST_BYTES", "LEAST_BYTES", "MOST_BYTES"):
        monkeypatch.setattr(commit_size, limit, 1)
    deployment.create_topics(1).start_thread().wait_until_serving()
    for stream in STREAMS:
        advise(deployment, stream)
    await_curve(deployment, STREAMS[-1], [75, 75])
    deployment.run("exclude", "broken")
    assert [each["value"] for each in deployment.predictions()] == [75] * 12 + [100] * 12
