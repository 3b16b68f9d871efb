"""The life of one server process: start it, wait until it serves, end it."""

import subprocess
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Self

from deploy.stack import pidfile
from deploy.stack.errors import StackError
from deploy.stack.ports import HOST, free_port, is_free

START_TIMEOUT_S = 180
STOP_TIMEOUT_S = 60


class Service(ABC):
    """A server whose data and log are in `folder`. Every start uses the same data and ports.

    As a context manager, it runs for the length of the block.
    """

    name: ClassVar[str]
    ready_line: ClassVar[str]
    """What the server logs once it serves. Unlike an open port, it cannot come from some other process."""

    def __init__(self, folder: Path, port: int | None = None) -> None:
        self.folder = folder.resolve()
        self.port = port or free_port()
        self.log = self.folder / "log"
        self.pid_file = self.folder / "pid"
        self._process: subprocess.Popen[bytes] | None = None
        self._watchdog: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def ports(self) -> list[int]:
        return [self.port]

    @property
    def pid(self) -> int | None:
        """The server's process id while it runs."""
        return pidfile.holder(self.pid_file)

    def start(self, *, detach: bool = False) -> Self:
        """Return once the server serves. Unless detached, it dies with this process, however that ends."""
        self.check_ports()
        self.folder.mkdir(parents=True, exist_ok=True)
        command = self._prepare()
        self.kill()  # collects an earlier run that ended by itself
        log_start = self.log.stat().st_size if self.log.exists() else 0
        self._process = pidfile.spawn(command, self.pid_file, self.log)
        try:
            if not detach:
                self._watchdog = _kill_when_orphaned(self._process.pid)
            self._await_ready_line(self._process, log_start)
            self._warm_up()
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        """Shut down in good order, with SIGTERM."""
        if self._process:
            pidfile.end(self.pid_file, STOP_TIMEOUT_S)
        self.kill()

    def kill(self) -> None:
        """Crash, with SIGKILL."""
        for process in filter(None, [self._watchdog, self._process]):
            with process:
                process.kill()
        self._watchdog = self._process = None

    def restart(self) -> None:
        """Stop if running, then start."""
        self.stop()
        self.start()

    def check_ports(self) -> None:
        for port in self.ports:
            if not is_free(port):
                raise StackError(f"{self.name} needs port {port}, which is in use. Free it, or choose another.")

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.kill()

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Install the program, write its files into `folder`, and return the command to run there."""

    def _warm_up(self) -> None:  # noqa: B027 - most servers need none
        """Finish what the server would otherwise leave to its first client."""

    def _await_ready_line(self, process: subprocess.Popen[bytes], log_start: int) -> None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while True:
            exited = process.poll() is not None
            logged = self.log.read_bytes()[log_start:].decode(errors="replace")
            if self.ready_line in logged and not exited:
                return
            if exited or time.monotonic() > deadline:
                fate = f"exited with status {process.returncode}" if exited else f"was not up in {START_TIMEOUT_S} s"
                raise StackError(f"{self.name} {fate}. The end of {self.log}:\n{logged[-2000:]}")
            time.sleep(0.05)


def _kill_when_orphaned(pid: int) -> subprocess.Popen[bytes]:
    """A shell that waits on a pipe from this process. The kernel closes the pipe even after SIGKILL."""
    return subprocess.Popen(
        ["/bin/sh", "-c", f"read _; kill -9 {pid}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
