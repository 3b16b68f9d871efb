from hedgerow.engine.policy import Policy
from tests.monitoring.fleet import Fleet


def test_the_alerts_fire_when_they_should(run):
    run("promtool", "test", "rules", "deploy/prometheus/hedgerow.test.yml")


def test_the_settings_and_rules_under_compose_load(run):
    assert "rules found" in run("promtool", "check", "config", "deploy/prometheus/compose.yml")


def test_the_metrics_follow_prometheus_conventions(run):
    with Fleet(Policy(intervals=(0.9,))) as fleet:
        run("promtool", "check", "metrics", input=fleet.monitor.scrape().decode())
        fleet.play('a "stream"\\\n', {"a": 1.0, "b": 2.0}, rounds=50)
        fleet.play('a "stream"\\\n', {"a": 1.0}, rounds=3)
        run("promtool", "check", "metrics", input=fleet.text().decode())
