"""One Redis server, or one Sentinel."""

import os
from collections.abc import Sequence
from pathlib import Path

from deploy.stack.ports import HOST
from deploy.stack.programs import program
from deploy.stack.service import Service


class Redis(Service):
    """Redis with its default persistence: `stop` saves dump.rdb in `folder`, and `kill` loses the latest writes.

    `arguments`, such as ["--requirepass", "secret"], go last on the command line and so override the others.
    """

    name = "Redis"
    ready_line = "Ready to accept connections"

    def __init__(self, folder: Path, port: int | None = None, *, arguments: Sequence[str] = ()) -> None:
        super().__init__(folder, port)
        self.arguments = list(arguments)

    @property
    def url(self) -> str:
        return f"redis://{self.address}/0"

    def _prepare(self) -> list[str]:
        return [_server(), "--bind", HOST, "--port", str(self.port), *self.arguments]


class Sentinel(Service):
    """A Sentinel whose configuration file starts as these `lines`."""

    name = "Sentinel"
    ready_line = "+monitor master"

    def __init__(self, folder: Path, port: int | None = None, *, lines: Sequence[str]) -> None:
        super().__init__(folder, port)
        self.lines = list(lines)

    def _prepare(self) -> list[str]:
        (self.folder / "sentinel.conf").write_text("\n".join([f"bind {HOST}", f"port {self.port}", *self.lines, ""]))
        return [_server(), "sentinel.conf", "--sentinel"]


def _server() -> str:
    """REDIS_SERVER=valkey-server chooses Valkey."""
    return program(os.environ.get("REDIS_SERVER") or "redis-server")
