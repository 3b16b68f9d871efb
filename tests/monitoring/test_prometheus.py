"""A real Prometheus, with the shipped rules, scrapes a worker on real Kafka and Redis.

A scrape that takes over a second fails, and hides every series until the next. So each answer is waited for.
"""

import json
import re
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from deploy.grafana.__main__ import files
from deploy.stack import Prometheus
from hedgerow.monitoring.catalogue import SECTIONS
from tests.deployment import Deployment, becomes, eventually, unique_name, without_age

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
RULES = DEPLOY / "prometheus" / "hedgerow.rules.yml"
STREAM = 'fr/load "peak" (kW) \\ é'
ODD_STREAM = "line\nbreak\r\0 {}"
OFFERED = {"namespace": set(), "job": {"hedgerow"}, "policy": {"*"}, "stream": {STREAM, ODD_STREAM}, "horizon": set()}
METRICS = {metric.name for section in SECTIONS.values() for metric in section}


class Watched:
    def __init__(self, deployment, worker, prometheus):
        self.deployment, self.worker, self.prometheus, self._target = deployment, worker, prometheus, 0

    def play(self, rounds, experts):
        for target in range(self._target, self._target + rounds):
            forecasts = {expert: 100.0 + error for expert, error in experts.items()}
            for stream in (STREAM, ODD_STREAM):
                advice = {"stream": stream, "target": target, "forecasts": forecasts, "complete": True}
                self.deployment.play([advice, {"stream": stream, "target": target, "value": 97.0 + target * 5 % 7}])
        self._target += rounds

    def ask(self, path, **parameters):
        with urllib.request.urlopen(f"{self.prometheus.url}/api/v1/{path}?{urlencode(parameters)}") as response:
            return json.load(response)["data"]

    def query(self, expression, by="stream"):
        result = self.ask("query", query=expression)["result"]
        return {series["metric"].get(by): float(series["value"][1]) for series in result}


@pytest.fixture(scope="module")
def watched(kafka, redis_url, tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("watched"), "[[policy]]\nintervals = [0.9]\nthresholds = [101]\n"
    with Deployment(kafka, redis_url, unique_name(), folder, config) as deployment:
        worker = deployment.create_topics().start_worker().wait_until_serving()
        with Prometheus(folder / "prometheus", targets=[worker.address], rule_files=[RULES]) as prometheus:
            watched = Watched(deployment, worker, prometheus)
            eventually(lambda: watched.query("hedgerow_ready"))
            watched.play(60, {"good": 0.5, "poor": 9.0})
            watched.play(3, {"good": 0.5})
            deployment.producer.produce(f"{deployment.name}.advice", b"{broken")
            deployment.flush()
            eventually(lambda: watched.query("hedgerow_scored_rounds") == {STREAM: 63, ODD_STREAM: 63})
            yield watched


@pytest.fixture(scope="module")
def steered(watched):
    """Then an open round lacks an expert, and is overridden, and another expert is excluded."""
    deployment = watched.deployment
    deployment.play([{"stream": STREAM, "target": 63, "forecasts": {"new": 100.0}, "complete": True}])
    eventually(lambda: watched.query("hedgerow_expert_missing_rounds"))
    deployment.run("override", STREAM, 63, 90, "--reason", "strike")
    deployment.run("exclude", "broken")
    return watched


def test_it_scrapes_the_regret_and_weights_that_redis_holds(watched):
    held = eventually(lambda: (found := watched.deployment.inspect(STREAM)).get("rounds") == 63 and found)
    becomes(lambda: watched.query("hedgerow_regret").get(STREAM, "absent"), held["regret"])
    becomes(lambda: watched.query("hedgerow_regret_bound").get(STREAM, "absent"), held["regret_bound"])
    weights = {name: expert["weight"] for name, expert in held["experts"].items()}
    becomes(lambda: watched.query(f"hedgerow_expert_weight{{stream={json.dumps(STREAM)}}}", "expert"), weights)
    assert weights["good"] > weights["poor"]
    assert without_age(watched.worker.get(f"/streams/{urllib.parse.quote(STREAM)}")) == {"learners": [held]}


def test_it_counts_the_events_and_raises_the_alerts(watched):
    eventually(lambda: watched.query("hedgerow_events_total", "kind") == {"advice": 127, "outcome": 126})
    becomes(lambda: watched.query("hedgerow_predictions_total"), {None: 126})
    becomes(lambda: watched.query("hedgerow_dead_letters_total > 0", "reason"), {"malformed": 1})
    eventually(lambda: watched.query('ALERTS{alertname="HedgerowExpertSilent"}', "expert") == {"poor": 1})
    eventually(lambda: watched.query('ALERTS{alertname="HedgerowDeadLetters", alertstate="firing"}'))
    becomes(lambda: {rule["health"] for group in watched.ask("rules")["groups"] for rule in group["rules"]}, {"ok"})


def interpolate(query):
    """As Grafana does, with one stream chosen and All of the rest."""
    query = query.replace("${stream:regex}", re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", STREAM))
    return re.sub(r"\$\{\w+:regex\}", ".*", query).replace("$__rate_interval", "10m").replace("$__range", "30m")


def options(watched, variable):
    """As Grafana makes them: it writes each series as a line, with its labels unescaped, and applies the regex."""
    query = re.fullmatch(r"query_result\((.+)\)", interpolate(variable["query"]))[1]
    lines = []
    for series in watched.ask("query", query=query)["result"]:
        labels = ",".join(f'{name}="{value}"' for name, value in series["metric"].items())
        seconds, value = series["value"]
        lines.append(f"{{{labels}}} {value} {1000 * seconds}")
    return lines, {found[1] for line in lines if (found := re.search(variable["regex"].strip("/"), line))}


def test_a_missing_feed_shows_everywhere_before_any_outcome(steered):
    deployment = steered.deployment
    becomes(lambda: steered.query('ALERTS{alertname="HedgerowForecastMissing"}', "expert"), {"good": 1})
    line = {"last_target": 63, "last_outcome_target": 62, "open_rounds": 1, "missing": ["good"], "excluded": ["broken"]}
    page = {"streams": [{"stream": STREAM, **line}], "next": None}
    becomes(lambda: without_age(steered.worker.get("/streams?match=fr/*")), page)
    assert f"Missing feeds: good in {STREAM}\nExcluded: broken in" in deployment.run("status").stdout
    assert re.search(r"warn +feeds\W+good' is missing", deployment.run("doctor").stdout)


def test_the_desks_rmse_is_that_of_the_reports(steered):
    panels = json.loads((DEPLOY / "grafana" / "dashboards" / "desk.json").read_text())["panels"]
    [query] = [panel["targets"][0]["expr"] for panel in panels if panel["title"] == "RMSE over the time range"]
    held = steered.deployment.wait_for(STREAM, 63)
    rmse = {name: (expert["loss"] / expert["rounds"]) ** 0.5 for name, expert in held["experts"].items()}
    rmse["(combination)"] = held["published"]["lifetime"]["rmse"]
    becomes(lambda: steered.query(interpolate(query), "expert"), pytest.approx(rmse))


@pytest.mark.parametrize("name", ["desk", "fleet", "stream"])
def test_every_panel_and_variable_has_data(steered, name):
    watched = steered
    dashboard = json.loads((DEPLOY / "grafana" / "dashboards" / f"{name}.json").read_text())
    queries = [(panel["title"], target["expr"]) for panel in dashboard["panels"] for target in panel.get("targets", ())]
    assert len(queries) >= len([panel for panel in dashboard["panels"] if panel["type"] != "row"]) > 10

    def has_numbers(query):
        return any(value == value for value in watched.query(interpolate(query)).values())

    becomes(lambda: [(title, query) for title, query in queries if not has_numbers(query)], [])
    for variable in dashboard["templating"]["list"][1:]:
        _, offered = eventually(lambda variable=variable: (found := options(watched, variable))[0] and found)
        assert offered == OFFERED[variable["name"]]


def test_a_link_keeps_every_variable_that_both_dashboards_have():
    _, fleet, stream = map(json.loads, files().values())
    shared = set.intersection(*({each["name"] for each in board["templating"]["list"]} for board in (fleet, stream)))
    urls = re.findall(r'"url": "(/d/[^"]+)"', "".join(files().values()))
    assert urls and all(set(re.findall(r"\$\{(\w+):queryparam\}", url)) == shared for url in urls)
    assert all(link["includeVars"] for board in (fleet, stream) for link in board["links"])


def test_the_committed_dashboards_are_those_that_the_code_builds():
    for path, text in files().items():
        assert path.read_text() == text, "run `python -m deploy.grafana`"


def test_rules_dashboards_and_docs_name_only_real_metrics():
    paths = [RULES, *files(), DEPLOY.parent / "docs/reference/metrics.md"]
    named = {name for path in paths for name in re.findall(r"(?<![:\w])hedgerow_\w+", path.read_text())}
    assert {name.removesuffix("_bucket") for name in named} == METRICS


def test_every_alert_has_a_runbook_a_test_and_a_line_in_the_docs():
    tested, docs = (
        RULES.with_name("hedgerow.test.yml").read_text(),
        (DEPLOY.parent / "docs/operator/monitor.md").read_text(),
    )
    for rule in yaml.safe_load(RULES.read_text())["groups"][0]["rules"]:
        if name := rule.get("alert"):
            assert rule["annotations"]["runbook"] and name in tested and name in docs, name
