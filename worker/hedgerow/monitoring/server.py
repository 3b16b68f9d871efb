"""The HTTP endpoints. All are read-only."""

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from hedgerow.errors import HedgerowError, NotFoundError
from hedgerow.events.types import RejectedError
from hedgerow.monitoring.lookups import LookUps
from hedgerow.monitoring.monitor import Monitor
from hedgerow.monitoring.openapi import openapi
from hedgerow.ports import Store

_PATHS = b"try /metrics, /healthz, /readyz, /streams/NAME, /forecasts/NAME, /rounds/NAME or /openapi.json\n"

log = structlog.get_logger()


class _Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


@contextmanager
def listening(host: str, port: int, monitor: Monitor, store: Store) -> Iterator[str]:
    """Serve for the length of the block. Yields the address, with the port that was picked if it was 0."""
    try:
        server = _Server(host, port, monitor, LookUps(store, monitor.is_behind))
    except (OSError, UnicodeError) as error:
        mend = "give --listen another address, or port 0 to pick a free one"
        raise HedgerowError(f"cannot listen on {_spell(host, port)}: {error}: {mend}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
        try:
            yield _spell(host, server.server_address[1])
        finally:
            server.shutdown()


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, host: str, port: int, monitor: Monitor, look_ups: LookUps) -> None:
        self.monitor = monitor
        self.look_ups = {"streams": look_ups.streams, "forecasts": look_ups.forecasts, "rounds": look_ups.rounds}
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), _Handler)

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # The HTTP server's own would wait for a reverse DNS look-up.

    def handle_error(self, *_: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):  # A client that hangs up is no news.
            log.error("an HTTP request failed", cause=repr(error))


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        self.wfile.write(self._start_answer())

    def do_HEAD(self) -> None:
        self._start_answer()

    def log_message(self, *_: Any) -> None:
        pass

    def _start_answer(self) -> bytes:
        # The request line was read as Latin-1, and curl sends a name's UTF-8 as it is.
        path, _, query = self.path.encode("latin-1").decode(errors="replace").partition("?")
        answer = self._answer(path, query)
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        return answer.body

    def _answer(self, path: str, query: str) -> _Response:
        monitor = self.server.monitor
        if path == "/metrics":
            return _Response(HTTPStatus.OK, monitor.scrape(), CONTENT_TYPE_PLAIN_0_0_4)
        if path == "/healthz":
            return _verdict(monitor.healthy, b"the worker's loop has stopped turning\n")
        if path == "/readyz":
            return _verdict(monitor.ready, b"the worker is waiting for its partitions, or restoring them\n")
        if path == "/openapi.json":
            return _json(HTTPStatus.OK, openapi())
        kind, slash, name = path.removeprefix("/").partition("/")
        if slash and kind in self.server.look_ups:
            return _look_up(self.server.look_ups[kind], unquote(name), query)
        return _Response(HTTPStatus.NOT_FOUND, _PATHS)


def _verdict(well: bool, otherwise: bytes) -> _Response:
    return _Response(HTTPStatus.OK, b"ok\n") if well else _Response(HTTPStatus.SERVICE_UNAVAILABLE, otherwise)


def _look_up(look_up: Callable[[str, str], object], stream: str, query: str) -> _Response:
    try:
        return _json(HTTPStatus.OK, look_up(stream, query))
    except RejectedError as error:
        return _json(HTTPStatus.BAD_REQUEST, {"error": str(error)})
    except NotFoundError as error:
        return _json(HTTPStatus.NOT_FOUND, {"error": str(error)})
    except HedgerowError as error:
        return _json(HTTPStatus.SERVICE_UNAVAILABLE, {"error": str(error)})


def _json(status: HTTPStatus, answer: object) -> _Response:
    return _Response(status, msgspec.json.encode(answer) + b"\n", "application/json")


def _spell(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
