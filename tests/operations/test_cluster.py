"""Redis Cluster, on three real servers."""

from contextlib import ExitStack

import pytest
import redis

from deploy.stack import Redis, free_port
from hedgerow.operations import archive
from tests.deployment import Deployment, eventually
from tests.events import advice, outcome

SLOTS = [(0, 5000), (5001, 11_000), (11_001, 16_383)]
STREAMS = [f"s/{number}" for number in range(12)]


@pytest.fixture
def nodes(tmp_path):
    with ExitStack() as stack:
        buses, servers = [free_port() for _ in SLOTS], []
        for bus, slots in zip(buses, SLOTS, strict=True):
            arguments = ["--cluster-enabled", "yes", "--cluster-port", str(bus)]
            servers.append(stack.enter_context(Redis(tmp_path / str(bus), arguments=arguments)))
            client_of(servers[-1]).execute_command("CLUSTER", "ADDSLOTSRANGE", *slots)
            client_of(servers[-1]).execute_command("CLUSTER", "MEET", "127.0.0.1", servers[0].port, buses[0])
        eventually(lambda: all("cluster_state:ok" in str(info_of(server)) for server in servers))
        yield servers


def client_of(server):
    return redis.Redis.from_url(server.url)


def info_of(server):
    return client_of(server).execute_command("CLUSTER", "INFO")


def play(deployment, targets):
    deployment.play(
        event(target, stream=stream) for target in targets for event in (advice, outcome) for stream in STREAMS
    )
    for stream in STREAMS:
        deployment.wait_for(stream, targets.stop)


def test_the_plain_url_of_any_node_serves_and_a_lost_node_is_refilled(kafka, nodes, name, tmp_path):
    with Deployment(kafka, nodes[0].url, name, tmp_path).create_topics(6) as deployment:
        worker = deployment.start_worker().wait_until_serving()
        play(deployment, range(5))
        eventually(lambda: all(client_of(node).keys("*:state") for node in nodes))

        nodes[0].kill()  # The one that the worker was told about. It comes back empty.
        nodes[0].start()
        deployment.redis_url = nodes[1].url
        play(deployment, range(5, 10))
        assert worker.stop() == 0

        deployment.redis_url = nodes[2].url.removesuffix("/0")
        assert "the cluster answers" in deployment.run("doctor").stdout
        assert "12 streams" in deployment.run("status").stdout
        deployment.delete_topics("changelog")
        deployment.run("export", tmp_path / "state")
        assert archive.verify(tmp_path / "state").streams == len(STREAMS)
        deployment.start_worker()  # With no changelog, it can only have loaded from the cluster.
        play(deployment, range(10, 12))

        deployment.redis_url = nodes[0].url.replace("/0", "/3")
        assert "end the URL with /0" in deployment.run("inspect", "s/0", status=1).stderr
