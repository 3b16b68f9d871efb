"""A proxy in front of a broker's SASL listener. It can refuse logins in MSK's words, which no Apache Kafka uses."""

import socket
import struct
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

SASL_AUTHENTICATE = 36
SASL_AUTHENTICATION_FAILED = 58


class Doorman(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Visit)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.broker_port = None
        self.refusal = None  # While it is set, every login is refused with it.
        self.visitors = set()

    def hang_up(self):
        """Make every client connect and log in again."""
        for visitor in list(self.visitors):
            _close(visitor)


class _Visit(BaseRequestHandler):
    def handle(self):
        door, client = self.server, self.request
        door.visitors.add(client)
        with suppress(OSError), socket.create_connection(("127.0.0.1", door.broker_port)) as broker:
            threading.Thread(target=_pass_on, args=(broker, client), daemon=True).start()
            requests = client.makefile("rb")
            while size := requests.read(4):
                request = requests.read(int.from_bytes(size))
                kind, _, number = struct.unpack_from(">hhi", request)
                if kind == SASL_AUTHENTICATE and (refusal := door.refusal):
                    client.sendall(_refusal(number, refusal.encode()))
                else:
                    broker.sendall(size + request)
            _close(broker)
        door.visitors.discard(client)


def _refusal(number, message):
    """Version 1 of the answer: the error, its message, no token and no lifetime."""
    body = struct.pack(f">ihh{len(message)}siq", number, SASL_AUTHENTICATION_FAILED, len(message), message, 0, 0)
    return len(body).to_bytes(4) + body


def _pass_on(source, sink):
    with suppress(OSError):
        while data := source.recv(65_536):
            sink.sendall(data)
    _close(sink)


def _close(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
