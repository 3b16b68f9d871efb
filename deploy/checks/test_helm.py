import shutil
from pathlib import Path

import pytest
import yaml

from hedgerow.config import LOOKUP_TOKEN
from hedgerow.version import VERSION

CHART = "deploy/helm/hedgerow"
DEPLOY = Path(__file__).resolve().parents[1]
EVERYTHING = [
    "--set=serviceMonitor.enabled=true,serviceMonitor.labels.release=watcher",
    "--set=keda.enabled=true,keda.authentication=kafka-login,keda.lagPerWorker=2000000",
    "--set=secrets.env=logins,secrets.files=certificates,secrets.lookupToken=reader",
    "--set=serviceAccountName=forecaster,podLabels.team=grid",
    "--set-file=config=deploy/hedgerow.toml,prometheusRule.rules=deploy/prometheus/hedgerow.rules.yml",
]


@pytest.fixture
def render(run):
    def render_(*options):
        return {each["kind"]: each for each in yaml.safe_load_all(run("helm", "template", "prod", CHART, *options))}

    return render_


@pytest.mark.parametrize("options", [[], EVERYTHING])
def test_it_lints(run, options):
    run("helm", "lint", "--strict", CHART, *options)


def test_the_defaults_need_no_operator(render):
    objects = render()
    assert objects.keys() == {"ConfigMap", "Deployment", "NetworkPolicy", "Service"}
    pod = objects["Deployment"]["spec"]["template"]
    [worker] = pod["spec"]["containers"]
    assert objects["Service"]["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert objects["Service"]["metadata"]["name"] == "prod-hedgerow"
    paths = [worker[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "liveness", "readiness")]
    assert paths == ["/healthz", "/healthz", "/readyz"]
    assert worker["image"] == f"hedgerow:{VERSION}"
    assert worker["resources"]["limits"]["memory"] and worker["securityContext"]["readOnlyRootFilesystem"]
    assert {"name": "tmp", "mountPath": "/tmp"} in worker["volumeMounts"]
    assert {"name": "tmp", "emptyDir": {"sizeLimit": "20Gi"}} in objects["Deployment"]["spec"]["template"]["spec"][
        "volumes"
    ]


def test_every_option_together(render):
    objects = render(*EVERYTHING)
    pod = objects["Deployment"]["spec"]["template"]["spec"]
    [worker], [trigger] = pod["containers"], objects["ScaledObject"]["spec"]["triggers"]
    assert "Secret" not in objects and "replicas" not in objects["Deployment"]["spec"]
    assert pod["serviceAccountName"] == "forecaster"
    assert objects["Deployment"]["spec"]["template"]["metadata"]["labels"]["team"] == "grid"
    assert worker["envFrom"] == [{"secretRef": {"name": "logins"}}]
    assert [mount["name"] for mount in worker["volumeMounts"]] == [volume["name"] for volume in pod["volumes"]]
    assert objects["ConfigMap"]["data"]["hedgerow.toml"] == (DEPLOY / "hedgerow.toml").read_text()
    rules = yaml.safe_load((DEPLOY / "prometheus" / "hedgerow.rules.yml").read_text())
    assert objects["PrometheusRule"]["spec"] == rules
    monitor = objects["ServiceMonitor"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= objects["Service"]["metadata"]["labels"].items()
    assert monitor["metadata"]["labels"]["release"] == "watcher"
    assert (trigger["metadata"]["consumerGroup"], trigger["metadata"]["lagThreshold"]) == ("hedgerow", "2000000")


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("kafka=kafka:9092", "kafka.grid.svc:9092"),
        (r"kafka=a:9092\, SASL_SSL://b-1:9093", "a.grid.svc:9092,b-1.grid.svc:9093"),
        (r"kafka=kafka.shared:9092\,10.0.0.1:9092\,[fd00::1]:9092", "kafka.shared:9092,10.0.0.1:9092,[fd00::1]:9092"),
        ("keda.kafka=kafka-0.headless.grid.svc:9092", "kafka-0.headless.grid.svc:9092"),
    ],
)
def test_keda_gets_brokers_that_another_namespace_can_resolve(render, setting, expected):
    objects = render("--namespace=grid", "--set=keda.enabled=true", f"--set={setting}")
    assert objects["ScaledObject"]["spec"]["triggers"][0]["metadata"]["bootstrapServers"] == expected


def test_the_token_comes_from_a_secret_and_by_default_there_is_none(render):
    def token(*options):
        [worker] = render(*options)["Deployment"]["spec"]["template"]["spec"]["containers"]
        return [each["valueFrom"] for each in worker["env"] if each["name"] == LOOKUP_TOKEN]

    assert token() == []
    assert token("--set=secrets.lookupToken=reader") == [{"secretKeyRef": {"name": "reader", "key": "token"}}]


def test_the_network_policy_admits_only_its_peers(render):
    objects = render()
    policy, pod = objects["NetworkPolicy"]["spec"], objects["Deployment"]["spec"]["template"]
    assert policy["podSelector"]["matchLabels"].items() <= pod["metadata"]["labels"].items()
    assert policy["policyTypes"] == ["Ingress"]
    [rule] = policy["ingress"]
    assert [each["port"] for each in rule["ports"]] == [each["name"] for each in pod["spec"]["containers"][0]["ports"]]
    assert all(peer["podSelector"] for peer in rule["from"] if "namespaceSelector" in peer)

    [rule] = render("--set=networkPolicy.from[0].ipBlock.cidr=10.1.0.0/16")["NetworkPolicy"]["spec"]["ingress"]
    assert rule["from"] == [{"ipBlock": {"cidr": "10.1.0.0/16"}}]
    assert "ingress" not in render("--set-json=networkPolicy.from=[]")["NetworkPolicy"]["spec"]
    assert "NetworkPolicy" not in render("--set=networkPolicy.enabled=false")


@pytest.mark.parametrize(
    ("setting", "strategy"),
    [
        ("type=Recreate", {"type": "Recreate", "rollingUpdate": None}),
        ("rollingUpdate.maxSurge=0", {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0}}),
    ],
)
def test_the_strategy_is_the_users(render, setting, strategy):
    assert render(f"--set=strategy.{setting}")["Deployment"]["spec"]["strategy"] == strategy


def test_whatever_kubernetes_takes_only_as_text_is_text(render):
    given = '{"flag": true, "count": 20000000, "word": "yes"}'
    places = [
        "podLabels",
        "podAnnotations",
        "nodeSelector",
        "serviceMonitor.labels",
        "prometheusRule.labels",
        "keda.metadata",
    ]
    objects = render(
        "--set=serviceMonitor.enabled=true,keda.enabled=true,prometheusRule.rules=groups: []",
        *(f"--set-json={place}={given}" for place in places),
    )
    pod = objects["Deployment"]["spec"]["template"]
    rendered = [
        pod["metadata"]["labels"],
        pod["metadata"]["annotations"],
        pod["spec"]["nodeSelector"],
        objects["ServiceMonitor"]["metadata"]["labels"],
        objects["PrometheusRule"]["metadata"]["labels"],
        objects["ScaledObject"]["spec"]["triggers"][0]["metadata"],
    ]
    for each in rendered:
        assert each.items() >= {"flag": "true", "count": "20000000", "word": "yes"}.items()


def test_another_chart_can_switch_it_on_and_off(run, tmp_path):
    dependency = {"name": "hedgerow", "version": "*", "condition": "hedgerow.enabled"}
    chart = {"apiVersion": "v2", "name": "grid", "version": "1.0.0", "dependencies": [dependency]}
    (tmp_path / "Chart.yaml").write_text(yaml.safe_dump(chart))
    shutil.copytree(DEPLOY / "helm", tmp_path / "charts")
    assert "kind: Deployment" in run("helm", "template", tmp_path, "--set=hedgerow.enabled=true")
    assert "kind: Deployment" not in run("helm", "template", tmp_path, "--set=hedgerow.enabled=false")


@pytest.mark.parametrize(("setting", "fewest"), [("replicas=5", 5), ("replicas=0", 1), ("keda.minReplicas=1", 1)])
def test_keda_keeps_the_workers_that_the_state_needs(render, setting, fewest):
    assert render(f"--set=keda.enabled=true,{setting}")["ScaledObject"]["spec"]["minReplicaCount"] == fewest


def test_the_settings_may_come_from_a_secret(render):
    objects = render("--set=secrets.config=settings")
    assert "ConfigMap" not in objects
    volumes = objects["Deployment"]["spec"]["template"]["spec"]["volumes"]
    assert {"name": "config", "secret": {"secretName": "settings"}} in volumes


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("redis=redis://:s3cret@redis:6379", "HEDGEROW_REDIS_PASSWORD"),
        ("replica=3", "replica"),
        ("keda.minReplicas=0", "minReplicas"),
        ("keda.enabled=true,replicas=13", "maxReplicas"),
        ("strategy.type=recreate", "Recreate"),
        ("prometheusRule.enabled=true", "--set-file"),
        ("config=x,secrets.config=y", "not both"),
    ],
)
def test_mistakes_are_refused(run, setting, named):
    error = run("helm", "template", CHART, f"--set={setting}", succeeds=False)
    assert named in error and "s3cret" not in error
