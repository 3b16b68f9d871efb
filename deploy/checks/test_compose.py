import json
from pathlib import Path

import pytest
from click import Context

from hedgerow.cli.main import main
from hedgerow.config import load_config
from hedgerow.engine.policy import Plans


@pytest.fixture
def services(run):
    return json.loads(run("docker-compose", "--file", "deploy/compose.yml", "config", "--format", "json"))["services"]


def test_every_port_is_on_loopback(services):
    assert services.keys() == {"kafka", "redis", "worker", "feed", "prometheus", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert services["worker"]["deploy"]["replicas"] == 2


def test_what_it_mounts_and_builds_exists(services):
    mounts = [volume for service in services.values() for volume in service.get("volumes", ())]
    assert all(Path(mount["source"]).exists() and mount["read_only"] for mount in mounts if mount["type"] == "bind")
    assert Path(services["worker"]["build"]["context"], services["worker"]["build"]["dockerfile"]).is_file()


@pytest.mark.parametrize("service", ["worker", "feed"])
def test_hedgerow_understands_its_command_and_settings(services, service):
    name, *arguments = services[service]["command"]
    main.get_command(Context(main), name).make_context(name, arguments)
    [mount] = services[service]["volumes"]
    assert mount["target"] == services[service]["environment"]["HEDGEROW_CONFIG"]
    assert Plans(load_config(Path(mount["source"])).policies).match("air/pm25").policy.intervals
