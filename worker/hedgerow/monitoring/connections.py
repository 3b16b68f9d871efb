"""A threaded server whose clients cannot use up its threads.

Each connection has a thread, and there are at most `limit`. A connection is either waiting for its client, to send
a request or to read the answer, or its answer is being worked out. When all places are taken, a new connection takes
that of the one which has waited longest for its client. A health check sends its request at once, so it is answered
however many slow clients there are.
"""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any


class BoundedServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int, handler: type[BaseRequestHandler], limit: int) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._limit = limit
        self._changed = threading.Condition()
        self._open: set[socket.socket] = set()
        self._waiting: dict[socket.socket, None] = {}  # For their clients, longest first.
        super().__init__((host, port), handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        with self._changed:
            if len(self._open) >= self._limit:
                self._make_room()
            self._open.add(request)
            self._waiting[request] = None
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        with self._changed:
            self._open.discard(request)
            self._waiting.pop(request, None)
            self._changed.notify()
        super().shutdown_request(request)

    @contextmanager
    def working_for(self, connection: socket.socket) -> Iterator[None]:
        """Keep the connection's place during the block. Raises `ConnectionError` if it has already lost it."""
        with self._changed:
            if connection not in self._waiting:
                raise ConnectionAbortedError
            del self._waiting[connection]
        try:
            yield
        finally:
            with self._changed:
                self._waiting[connection] = None
                self._changed.notify()

    def _make_room(self) -> None:
        self._changed.wait_for(lambda: self._waiting or len(self._open) < self._limit)
        if len(self._open) >= self._limit:
            slowest = next(iter(self._waiting))
            del self._waiting[slowest]
            with suppress(OSError):  # Its client may have gone.
                slowest.shutdown(socket.SHUT_RDWR)  # This ends its thread's read or write.
            self._changed.wait_for(lambda: len(self._open) < self._limit)
