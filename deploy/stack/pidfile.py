"""Pid files that cannot go stale.

A process inherits a lock on its pid file and holds it for exactly as long as it lives. So a number left in an unlocked
file, which may be a stranger's by now, is never signalled.
"""

import contextlib
import fcntl
import os
import signal
import subprocess
import time
from pathlib import Path

from deploy.stack.errors import StackError


def spawn(command: list[str], pid_file: Path, log: Path) -> subprocess.Popen[bytes]:
    """Run `command` in the pid file's folder, out of reach of the terminal's signals."""
    with pid_file.open("a") as held, log.open("ab") as output:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StackError(f"Another process is already using {pid_file.parent}.") from None
        held.truncate(0)
        process = subprocess.Popen(
            command,
            cwd=pid_file.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            pass_fds=[held.fileno()],
            start_new_session=True,
        )
        held.write(str(process.pid))
    return process


def holder(pid_file: Path) -> int | None:
    """The id of the process that was spawned with this file, if it still runs."""
    try:
        with pid_file.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return None
    except BlockingIOError:
        return int(pid_file.read_text())
    return None


def end(pid_file: Path, patience_s: float) -> None:
    """Ask the file's process to stop, and kill it if it has not done so in time."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        if pid := holder(pid_file):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, number)
                os.killpg(pid, signal.SIGCONT)  # a paused process acts on nothing
        deadline = time.monotonic() + patience_s
        while holder(pid_file) and time.monotonic() < deadline:
            time.sleep(0.05)
