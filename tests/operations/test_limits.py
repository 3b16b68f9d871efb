"""What an operator sees of a real worker's limits and odd outcomes."""

import json

from tests.deployment import eventually
from tests.events import advice, outcome, rounds

CONFIG = '[[policy]]\nstreams = "brief"\nexpire = "1s"\n[[policy]]\nrule = "mean"\nopen_rounds = 2\n'


def test_drops_odd_outcomes_and_expiry_show_in_the_log_the_metrics_status_and_doctor(deployment):
    deployment.config.write_text(CONFIG)
    deployment.create_topics(1)
    deployment.play([*rounds(range(350), stream="old"), outcome(-1, stream="old"), outcome(10**9, stream="old")])
    deployment.play([outcome(0, stream="local") | {"target": "2999-01-01T00:00"}, advice(0, stream="brief")])
    deployment.play([advice(target, stream="full") for target in range(5)])
    worker = deployment.start_worker().wait_until_serving()

    eventually(lambda: 'hedgerow_expired_total{what="stream"} 1.0' in worker.get("/metrics"))
    metrics = worker.get("/metrics")
    assert 'hedgerow_dropped_total{what="round"} 3.0' in metrics
    for kind in ("stale", "early", "far"):
        assert f"hedgerow_{kind}_outcomes_total 1.0" in metrics
    assert worker.stop() == 0
    for cause in ("raise the policy's `open_rounds`", "sent again", "local time is sent as UTC", "milliseconds"):
        assert cause in worker.output()

    status = json.loads(deployment.run("status", "--json").stdout)
    assert [(each["stream"], each["dropped"]) for each in status["drops"]] == [("full", {"round": 3})]
    assert status["partitions"][0]["streams"] == 3
    assert "full: 3 rounds, the last at" in deployment.run("status").stdout
    assert "such as 'full', dropped" in deployment.run("doctor").stdout
