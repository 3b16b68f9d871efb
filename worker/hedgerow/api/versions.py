"""Keeps two jobs that share a combiner's file from losing each other's work.

A combiner remembers a digest of each file that it has loaded or saved, and replaces the file only while it still has
that digest. The check and the replacement happen under a lock on the file, so of two jobs that save at the same moment,
one waits, and then finds the file changed.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from hedgerow.errors import HedgerowError
from hedgerow.operations import archive

Versions = dict[str, str]  # Digests, by their files' real paths.


def version_of(path: Path) -> Versions:
    """Take it before the file is read: if another job saves in between, this job's save is then refused."""
    return {str(path.resolve()): _digest(path)} if path.is_file() else {}


@contextmanager
def replacing_unchanged(path: Path, known: Versions) -> Iterator[BinaryIO]:
    """Like `archive.replacing`, but raise `HedgerowError` if the file is not as it is `known`. Updates `known`."""
    name = str(path.resolve())
    with _locked(path), archive.replacing(path) as draft:
        yield draft
        if name in known and path.is_file() and _digest(path) != known[name]:
            raise HedgerowError(
                f"{path} has changed since this combiner loaded or saved it, so saving would lose another job's work, "
                "and nothing was saved: load the file again and repeat this job's updates, or save to another path"
            )
        draft.flush()
        saved = _digest(Path(draft.name))
    known[name] = saved


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Lock the file itself, so that nothing is left beside it, and a job that is killed frees it."""
    if sys.platform != "win32":  # Windows cannot replace a file that is open.
        import fcntl

        while path.is_file():
            with path.open("r+b" if os.access(path, os.W_OK) else "rb") as file:  # NFS locks only for a writer.
                with suppress(OSError):  # Some network file systems have no locks.
                    fcntl.flock(file, fcntl.LOCK_EX)
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):  # Or it was replaced during the wait.
                    yield
                    return
    yield
