"""Describing the consumer group.

librdkafka can abort the process if it is asked this while the group's coordinator moves (its issue 4605), and it has
no other call that gives the answer. So a process of its own asks, and its death only means that Kafka gave none.
"""

import pickle
import subprocess
import sys
from typing import NamedTuple

from confluent_kafka.admin import AdminClient

from hedgerow.adapters.kafka.clients import TIMEOUT_S, connect, translated
from hedgerow.adapters.kafka.connection import patiently
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.ports import UnavailableError

_PATIENCE_S = 6 * TIMEOUT_S


class Member(NamedTuple):
    id: str
    host: str
    partitions: set[int]


class GroupDescription(NamedTuple):
    members: list[Member]  # One that does not exist has none.
    allowed: set[str]  # What this user may do with it. Empty if the broker did not say.


def describe_group(config: Config) -> GroupDescription:
    command = [sys.executable, "-P", "-c", f"import {__name__} as group; group.answer()"]
    try:
        # The settings hold passwords, so they go through a pipe.
        done = subprocess.run(command, input=pickle.dumps(config), capture_output=True, timeout=_PATIENCE_S, check=True)
    except subprocess.SubprocessError:
        raise UnavailableError("Kafka: the group's coordinator does not answer") from None
    result: GroupDescription | HedgerowError = pickle.loads(done.stdout)
    if isinstance(result, HedgerowError):
        raise result
    return result


def answer() -> None:
    """The other process's part."""
    pipe = sys.stdout.buffer
    sys.stdout = sys.stderr  # A token callback may print.
    config = pickle.load(sys.stdin.buffer)
    try:
        pickle.dump(patiently(lambda: _ask(config)), pipe)  # A new cluster takes a moment to name a coordinator.
    except HedgerowError as error:
        pickle.dump(error, pipe)
    pipe.flush()


def _ask(config: Config) -> GroupDescription:
    client = connect(AdminClient, config, {})
    with translated():
        asked = client.describe_consumer_groups(
            [config.name], include_authorized_operations=True, request_timeout=TIMEOUT_S
        )
        group = asked[config.name].result()
    members = [
        Member(member.member_id, member.host, {each.partition for each in member.assignment.topic_partitions})
        for member in group.members
    ]
    return GroupDescription(members, {operation.name for operation in group.authorized_operations or ()})
