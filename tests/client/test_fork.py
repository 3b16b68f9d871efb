"""A client that is used and then forked, as under Celery or gunicorn. The child exits in the ordinary way."""

import json
import subprocess
import sys

import pytest
from confluent_kafka import Producer

from tests.client.test_client import publish

PROLOGUE = """
import os, signal, sys
from hedgerow import Client, HedgerowError

def fork():
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    else:
        signal.alarm(60)  # A child that hangs must not outlive the test.
    return child == 0

client = Client(sys.argv[1], name=sys.argv[2])
"""

SENDING = """
client.observe("s", 1, 1.0)
client.observe("s", 2 if fork() else 3, 1.0)
"""

IN_A_BATCH = """
with client.batch():
    client.observe("s", 1, 1.0)
    client.observe("s", 2 if fork() else 3, 1.0)
"""

NEVER_LEAVING_THE_BATCH = """
with client.batch():
    client.observe("s", 1, 1.0)
    if fork():
        client.observe("s", 2, 1.0)
        os._exit(0)
    client.observe("s", 3, 1.0)
"""

READING = """
reader, untouched = client.predictions(), client.predictions()
if fork():
    try:
        next(reader)
    except HedgerowError as error:
        print(error)
    reader = client.predictions()
print(next(reader).target)
"""


def run(deployment, script):
    command = [sys.executable, "-c", PROLOGUE + script, deployment.kafka, deployment.name]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


@pytest.mark.parametrize("script", [SENDING, IN_A_BATCH, NEVER_LEAVING_THE_BATCH], ids=["plain", "batch", "_exit"])
def test_each_event_of_the_parent_and_the_child_arrives_once(client, deployment, script):
    run(deployment, script)
    assert sorted(json.loads(message.value())["target"] for message in deployment.read("outcomes")) == [1, 2, 3]


def test_a_reader_stays_with_the_parent_and_the_child_can_start_its_own(client, deployment):
    publish(Producer(deployment.client), deployment, "s", 7)
    refusal, *targets = run(deployment, READING)
    assert "call `predictions` again in the child" in refusal
    assert targets == ["7", "7"]
