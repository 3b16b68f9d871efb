"""Late corrections, skewed clocks and a smaller `keep`, on a real worker."""

import json
import re
import time
from dataclasses import replace

import pytest

from hedgerow.adapters.redis.store import RedisStore
from hedgerow.service import worker as worker_module
from hedgerow.storage.history import read_history
from tests.deployment import eventually
from tests.engine.test_keep import at

HOURS = [at(60 * hour) for hour in range(300)]


def curves(stream="s"):
    forecasts = {"a": [1.0] * len(HOURS), "b": [3.0] * len(HOURS)}
    yield {"stream": stream, "targets": HOURS, "forecasts": forecasts, "complete": True}
    yield {"stream": stream, "targets": HOURS, "values": [1.0] * len(HOURS)}


def test_a_late_correction_shows_everywhere_and_a_resent_history_nowhere(deployment, tmp_path, monkeypatch):
    advice, readings = curves()
    deployment.create_topics(1).play([advice, readings, readings])
    worker = deployment.start_worker().wait_until_serving()
    eventually(lambda: 'hedgerow_repeated_events_total{kind="outcome"} 300.0' in worker.get("/metrics"))
    assert "hedgerow_late_corrections_total 0.0" in worker.get("/metrics")
    assert "too late" not in worker.output()

    deployment.play([{"stream": "s", "target": HOURS[5], "value": 2.0}])
    [late] = eventually(lambda: json.loads(deployment.run("status", "--json").stdout)["late_corrections"])
    assert (late["stream"], late["count"], late["keep"]) == ("s", 1, 'keep = "13d"')
    assert "hedgerow_late_corrections_total 1.0" in worker.get("/metrics")
    eventually(lambda: "too late" in worker.output() and "13d" in worker.output())
    assert 'needed `keep = "13d"`' in deployment.run("status").stdout
    findings = deployment.run("doctor").stdout
    assert '`keep = "13d"` would have covered' in findings
    assert re.search(r"the state will take about 0\.\d MB of Redis", findings)
    assert "maxmemory" not in findings
    monkeypatch.setattr(RedisStore, "memory_limit", lambda _: 50_000)  # The shared Redis must keep its settings.
    assert "raise it, or lower `keep`" in deployment.run("doctor").stdout

    (file := tmp_path / "history.csv").write_text(f"stream,target,outcome,a,b\ns,{HOURS[6]},2,1,3\n")
    assert '`keep = "13d"` would have covered' in deployment.run("replay", file).stdout


@pytest.mark.parametrize("is_running", [True, False])
def test_a_fast_clock_wins_whether_or_not_the_worker_was_up(deployment, is_running):
    deployment.create_topics(1)
    if is_running:
        deployment.start_thread().wait_until_serving()
    # A worker that starts later finds the fast clock's timestamp in the past.
    now_ms = int(1000 * time.time()) - (0 if is_running else 60_000)
    events = [({"forecasts": {"a": 1.0}, "complete": True}, -1000), ({"value": 10.0}, 40_000), ({"value": 20.0}, 2000)]
    for fields, skew_ms in events:
        deployment.send({"stream": "s", "target": 1, **fields}, timestamp=now_ms + skew_ms)
        deployment.flush()
    if not is_running:
        deployment.start_thread().wait_until_serving()

    [letter] = eventually(deployment.letters)
    assert (letter["reason"], json.loads(letter["value"])["value"]) == ("conflicting_outcome", 20)
    assert deployment.wait_for("s", 1)["loss"] == 81


def test_a_smaller_keep_is_committed_one_partition_at_a_time(deployment, monkeypatch):
    streams = [f"s/{number}" for number in range(4)]
    deployment.config.write_text('[[policy]]\nrule = "mean"\nkeep = "45d"\n')
    deployment.create_topics(2).play([each for stream in streams for each in curves(stream)])
    first = deployment.start_thread()
    for stream in streams:
        deployment.wait_for(stream, len(HOURS))
    first.stop()

    deployment.config.write_text('[[policy]]\nrule = "mean"\nkeep = 0\n')
    assert "--accept-policy-change" in deployment.start_thread().last_words()
    loaded, unwritten = [], []

    class Watched(worker_module.Partition):
        def __init__(self, number, restored, layout, equipment, now_ms):
            unwritten.append(sum(each.uncommitted.size() for each in loaded))
            super().__init__(number, restored, layout, replace(equipment, accept_policy_change=True), now_ms)
            assert self.uncommitted.size()
            loaded.append(self)

    monkeypatch.setattr(worker_module, "Partition", Watched)
    deployment.start_thread().wait_until_serving()
    assert unwritten == [0, 0]
    archived = [record for _, record in read_history(deployment.read("history"))]
    assert sum(record.page.count for record in archived) == len(streams) * len(HOURS)
