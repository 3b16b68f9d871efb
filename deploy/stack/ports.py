"""Ports on loopback."""

import random
import socket

HOST = "127.0.0.1"

# Below the range that the kernel gives to outgoing connections, so that no client takes a restarting service's port.
_CANDIDATES = range(20_000, 32_000)
# At random, so that a port is seldom given out again while the clients of a process that has ended still call it.
_untried = iter(random.SystemRandom().sample(_CANDIDATES, len(_CANDIDATES)))
_reservations: list[socket.socket] = []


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
    """A port that nothing listens on, and that no other call will return, in any process, while this one lives."""
    return next(port for port in _untried if _reserve(port) and is_free(port))


def _reserve(port: int) -> bool:
    """Hold the UDP port of that number. It is a lock that leaves the TCP port free, and that ends with the process."""
    reservation = socket.socket(type=socket.SOCK_DGRAM)
    try:
        reservation.bind((HOST, port))
    except OSError:
        reservation.close()
        return False
    _reservations.append(reservation)
    return True
