"""Ports on loopback."""

import random
import socket

HOST = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, so that no client takes a restarting service's port.
# The order comes from the system, because two test runs with one seed must not choose alike.
_CANDIDATES = range(20_000, 32_000)
_unused = iter(random.SystemRandom().sample(_CANDIDATES, len(_CANDIDATES)))


def is_free(port: int) -> bool:
    with socket.socket() as probe:
        # As the servers do: connections that linger after a stop do not hold the port.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((HOST, port))
        except OSError:
            return False
    return True


def free_port() -> int:
    """A port that nothing listens on, and that this process has not been given before."""
    return next(filter(is_free, _unused))
