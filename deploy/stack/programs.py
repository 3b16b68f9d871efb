"""Finds the stack's programs on PATH, and installs the missing ones into the user's cache."""

import asyncio
import fcntl
import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from deploy.stack.errors import StackError

OLDEST_JAVA = 17
# The optimising compiler and a concurrent collector pay off only in a long life.
SHORT_LIVED_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256M")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hedgerow"


def install_once(name: str, install: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, filled by `install`. Processes take turns, and an interrupted install is redone."""
    folder = cache_folder() / name
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A marker, since a conda prefix records its own path and cannot be built elsewhere and renamed.
    finished = folder / ".installed"
    with folder.with_name(f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not finished.exists():
            print(f"Installing {name} into {folder}", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            install(folder)
            finished.touch()
    return folder


def conda_prefix(package: str) -> Path:
    """A folder that holds conda-forge's build of `package`."""

    async def install(prefix: Path) -> None:
        import rattler

        records = await rattler.solve(["conda-forge"], [package], virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, show_progress=False)

    try:
        return install_once(package, lambda prefix: asyncio.run(install(prefix)))
    except Exception as error:  # rattler's errors share no narrower base
        raise StackError(f"{package} is not on PATH and could not be installed from conda-forge: {error}") from error


def program(name: str, package: str | None = None) -> str:
    """The path of a program, from PATH or else from a conda-forge package (by default, the one of its name)."""
    return shutil.which(name) or str(conda_prefix(package or name) / "bin" / name)


@functools.cache
def java(oldest: int = OLDEST_JAVA) -> str:
    """The path of a Java of at least that version: the one on PATH, another of the system's, or conda-forge's."""
    installed = filter(None, [shutil.which("java"), *map(str, sorted(Path("/usr/lib/jvm").glob("*/bin/java")))])
    found = next((path for path in installed if _java_version(path) >= oldest), None)
    return found or str(conda_prefix("openjdk") / "bin" / "java")


def maven(what: str, arguments: list[str], folder: Path) -> None:
    run_step(f"Fetching {what} with Maven", [program("mvn", "maven"), "--batch-mode", "--quiet", *arguments], folder)


def run_step(purpose: str, command: list[str], folder: Path) -> None:
    # Maven looks for Java on PATH, which lacks one that was installed into the cache.
    path = os.pathsep.join([str(Path(java()).parent), *os.get_exec_path()])
    environment = os.environ | {"PATH": path}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if done.returncode:
        raise StackError(f"{purpose} failed:\n{(done.stdout + done.stderr)[-2000:]}")


def _java_version(path: str) -> int:
    """0 for a launcher with no Java behind it, as macOS ships."""
    banner = subprocess.run([path, "-version"], capture_output=True, text=True, check=False).stderr
    match = re.search(r'version "(\d+)', banner)
    return int(match[1]) if match else 0
