"""Two requests in Kafka's own protocol, for which confluent-kafka has no call and the broker's jars no tool."""

import socket
import struct

from tests.deployment.waiting import PATIENCE_S

_ALTER_CLIENT_QUOTAS, _LIST_TRANSACTIONS = 49, 66


def limit_writes(kafka, client_id, bytes_a_second):
    """Set a write quota for one client id."""
    one = struct.pack(">i", 1)  # An array's length.
    entity = one + _text("client-id") + _text(client_id)
    operation = one + _text("producer_byte_rate") + struct.pack(">d?", bytes_a_second, False)
    answer = _ask(kafka, _ALTER_CLIENT_QUOTAS, one + entity + operation + struct.pack(">?", False))
    _throttle, _entries, error_code = struct.unpack_from(">iih", answer)
    assert error_code == 0


def has_transactions(kafka, *states):
    """Whether the broker coordinates a transaction in one of these states, such as "Ongoing"."""
    # This request is of the newer, compact kind: a length is one byte and counts from 1, and each part ends in tags.
    no_tags, no_producers = b"\0", b"\1"
    wanted = bytes([len(states) + 1]) + b"".join(bytes([len(state) + 1]) + state.encode() for state in states)
    answer = _ask(kafka, _LIST_TRANSACTIONS, no_tags + wanted + no_producers + no_tags)
    _tags, _throttle, error_code, unknown_states, found = struct.unpack_from(">BihBB", answer)
    assert (error_code, unknown_states - 1) == (0, 0)
    return found > 1


def _ask(kafka, api, body):
    """Send version 0 of a request to the first broker. Returns what follows the answer's correlation id."""
    request = struct.pack(">hhi", api, 0, 0) + _text("tests") + body
    host, port = kafka.split(",")[0].rsplit(":", 1)
    with socket.create_connection((host, int(port)), PATIENCE_S) as connection, connection.makefile("rb") as answer:
        connection.sendall(struct.pack(">i", len(request)) + request)
        size, _correlation_id = struct.unpack(">ii", answer.read(8))
        return answer.read(size - 4)


def _text(value):
    return struct.pack(">h", len(value)) + value.encode()
