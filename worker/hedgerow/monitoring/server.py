"""The worker's port: health checks, metrics and look-ups, all read-only.

Health checks and metrics are open to whoever reaches the port. Look-ups show users' forecasts, so they need the token,
unless there is none and the port is on loopback. Scrapes and look-ups may have to wait for the worker or for Redis, so
together they get only half of the connections, and there is always room for a health check.
"""

import gzip
import hmac
import io
import re
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.client import LineTooLong
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec
import structlog
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from hedgerow.config import LOOKUP_TOKEN, lookup_token
from hedgerow.errors import HedgerowError, NotFoundError
from hedgerow.events.types import RejectedError
from hedgerow.monitoring.connections import BoundedServer
from hedgerow.monitoring.lookups import Csv, LookUps
from hedgerow.monitoring.monitor import Monitor
from hedgerow.monitoring.openapi import AGE_HEADER, openapi
from hedgerow.ports import Store

CONNECTIONS = 128
REQUEST_BYTES = 128 * 1024  # Of a request's first line and headers together.

_PATHS = b"try /metrics, /healthz, /readyz, /streams, /streams/NAME, /forecasts/NAME, /rounds/NAME or /openapi.json\n"
_NO_TOKEN_SET = (
    f"look-ups are off, since this worker listens beyond loopback and has no token: set {LOOKUP_TOKEN} or "
    f"{LOOKUP_TOKEN}_FILE for it, and send the header `Authorization: Bearer TOKEN`"
)
_WRONG_TOKEN = f"look-ups need the header `Authorization: Bearer TOKEN`, with the worker's {LOOKUP_TOKEN}"
_ACCEPTS_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0[.0]*\s*(,|$))", re.IGNORECASE)  # A quality of 0 refuses it.

log = structlog.get_logger()


class _Response(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = {}


@contextmanager
def listening(host: str, port: int, monitor: Monitor, store: Store) -> Iterator[str]:
    """Serve for the length of the block. Yields the address, with the port that was picked if it was 0."""
    try:
        server = _Server(host, port, monitor, LookUps(store, monitor), lookup_token())
    except (OSError, UnicodeError) as error:
        fix = "give --listen another address, or port 0 to pick a free one"
        raise HedgerowError(f"cannot listen on {_spell(host, port)}: {error}: {fix}") from None
    with server:
        if server.token is None and not server.is_on_loopback:
            log.info(_NO_TOKEN_SET)
        threading.Thread(target=server.serve_forever, name="http", daemon=True).start()
        try:
            yield _spell(host, server.server_address[1])
        finally:
            server.shutdown()


class _Server(BoundedServer):
    def __init__(self, host: str, port: int, monitor: Monitor, look_ups: LookUps, token: str | None) -> None:
        super().__init__(host, port, _Handler, CONNECTIONS)
        self.monitor = monitor
        self.look_ups: dict[str, Callable[[str, str], object]] = {
            "streams": partial(_without_parameters, look_ups.streams),
            "forecasts": look_ups.forecasts,
            "rounds": look_ups.rounds,
        }
        self.stream_list = look_ups.stream_list
        self.token = token
        # The address that it listens on counts, and not the client's: a sidecar proxy connects from loopback.
        self.is_on_loopback = ip_address(self.socket.getsockname()[0]).is_loopback
        self._slow_places = threading.Semaphore(CONNECTIONS // 2)

    def unless_busy(self, answer: Callable[[], _Response]) -> _Response:
        """Work out an answer that may have to wait, if few enough others are doing so."""
        if not self._slow_places.acquire(blocking=False):
            return _error(HTTPStatus.SERVICE_UNAVAILABLE, "this worker is busy with other requests: try again")
        try:
            return answer()
        finally:
            self._slow_places.release()

    def handle_error(self, *_: Any) -> None:
        if not isinstance(error := sys.exception(), OSError):  # A client that hangs up is no news.
            log.error("an HTTP request failed", cause=repr(error))


class _RequestReader(io.BufferedReader):
    """Python's own limits would let the headers of each connection take 6 MB."""

    _spare_bytes = REQUEST_BYTES

    def readline(self, size: int | None = -1) -> bytes:
        line = super().readline(size)
        self._spare_bytes -= len(line)
        if self._spare_bytes < 0:
            raise LineTooLong("headers")
        return line


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10
    rbufsize = 0  # `setup` adds the buffer.

    def setup(self) -> None:
        super().setup()
        self.rfile = _RequestReader(self.rfile)

    def do_GET(self) -> None:
        # The request line was read as Latin-1, and curl sends a name's UTF-8 as it is.
        path, _, query = self.path.encode("latin-1").decode(errors="replace").partition("?")
        with self.server.working_for(self.connection):
            answer = self._answer(path, query)
        self._send(answer)

    def do_HEAD(self) -> None:
        self.do_GET()

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """Answer a request that Python's server refuses, in JSON and without repeating any of it."""
        if code != HTTPStatus.NOT_IMPLEMENTED:  # Its status for a method that has no handler.
            self._send(_error(HTTPStatus(code), HTTPStatus(code).description))
            return
        self._send(_error(HTTPStatus.METHOD_NOT_ALLOWED, "this port is read-only: use GET", {"Allow": "GET, HEAD"}))
        if (length := self.headers.get("Content-Length", ""))[:9].isdecimal():
            self.rfile.read(min(int(length[:9]), REQUEST_BYTES))  # Closing on an unread body resets the connection.

    def version_string(self) -> str:
        return "hedgerow"

    def log_message(self, *_: Any) -> None:
        pass

    def _send(self, answer: _Response) -> None:
        self.send_response(answer.status)
        self.send_header("Content-Type", answer.content_type)
        self.send_header("Content-Length", str(len(answer.body)))
        self.send_header("X-Content-Type-Options", "nosniff")
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)

    def _answer(self, path: str, query: str) -> _Response:
        server, monitor = self.server, self.server.monitor
        if path == "/metrics":
            return server.unless_busy(self._metrics)
        if path == "/healthz":
            return _verdict(monitor.healthy, b"the worker's loop has stopped turning\n")
        if path == "/readyz":
            return _verdict(monitor.ready, b"the worker is waiting for its partitions, or restoring them\n")
        if path == "/openapi.json":
            return _json(HTTPStatus.OK, openapi())
        kind, slash, name = path.removeprefix("/").partition("/")
        if kind in server.look_ups and (refusal := self._refusal()):
            return refusal
        if kind in server.look_ups and slash:
            return server.unless_busy(partial(_look_up, server.look_ups[kind], unquote(name), query))
        if kind == "streams":
            return server.unless_busy(partial(_look_up, server.stream_list, query))
        return _Response(HTTPStatus.NOT_FOUND, _PATHS)

    def _metrics(self) -> _Response:
        text, headers = self.server.monitor.scrape(), {"Vary": "Accept-Encoding"}
        if _ACCEPTS_GZIP.search(self.headers.get("Accept-Encoding", "")):
            text, headers = gzip.compress(text, compresslevel=1), {**headers, "Content-Encoding": "gzip"}
        return _Response(HTTPStatus.OK, text, CONTENT_TYPE_PLAIN_0_0_4, headers)

    def _refusal(self) -> _Response | None:
        """None if this request may look up."""
        token = self.server.token
        if token is None:
            return None if self.server.is_on_loopback else _error(HTTPStatus.FORBIDDEN, _NO_TOKEN_SET)
        scheme, _, given = self.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode("latin-1"), token.encode()):
            return None
        return _error(HTTPStatus.UNAUTHORIZED, _WRONG_TOKEN, {"WWW-Authenticate": "Bearer"})


def _verdict(well: bool, otherwise: bytes) -> _Response:
    return _Response(HTTPStatus.OK, b"ok\n") if well else _Response(HTTPStatus.SERVICE_UNAVAILABLE, otherwise)


def _without_parameters(look_up: Callable[[str, str], object], stream: str, query: str) -> object:
    if query:
        raise RejectedError("malformed", f"unknown parameter {query.partition('=')[0][:64]!r}: this look-up has none")
    return look_up(stream, query)


def _look_up(look_up: Callable[..., object], *arguments: str) -> _Response:
    try:
        answer = look_up(*arguments)
    except RejectedError as error:
        return _error(HTTPStatus.BAD_REQUEST, str(error))
    except NotFoundError as error:
        return _error(HTTPStatus.NOT_FOUND, str(error))
    except HedgerowError as error:
        return _error(HTTPStatus.SERVICE_UNAVAILABLE, str(error))
    if isinstance(answer, Csv):
        headers = {} if answer.age_s is None else {AGE_HEADER: str(answer.age_s)}
        return _Response(HTTPStatus.OK, answer.text.encode(), "text/csv; charset=utf-8", headers)
    return _json(HTTPStatus.OK, answer)


def _error(status: HTTPStatus, message: str, headers: Mapping[str, str] | None = None) -> _Response:
    return _json(status, {"error": message})._replace(headers=headers or {})


def _json(status: HTTPStatus, answer: object) -> _Response:
    return _Response(status, msgspec.json.encode(answer) + b"\n", "application/json")


def _spell(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
