"""Which modules are compiled at build time, and whether this process may use the result.

They are ordinary Python, so the source serves wherever the compiled code is missing, out of date, unloadable
or unwanted.
"""

import hashlib
import os
import sys
from functools import cache
from importlib import import_module
from importlib.machinery import EXTENSION_SUFFIXES, SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path

SWITCH = "HEDGEROW_INTERPRETED"
STAMP = "native.stamp"
FAILED = "failed: "
# Loading a compiled module checks the version of each part of librt that it uses. This small one uses them all.
PROBE = "hedgerow.rules.base.fields"

_PACKAGE = Path(__file__).parent
_COMPILED = (
    "rules/**/*.py",
    "engine/**/*.py",
    "events/codec.py",
    "events/targets.py",
    "events/values.py",
    "adapters/kafka/messages.py",
    "history/backtest/feeder.py",
    "monitoring/shortlist.py",
    "monitoring/survey.py",
    "monitoring/totals.py",
    "service/batch.py",
    "service/commit_size.py",
    "service/dispatch.py",
    "service/intake.py",
    "service/merge.py",
    "service/outbox.py",
    "storage/encoding.py",
    "storage/unsent.py",
)
# Plain data and a rough estimate, which compiling would not speed up. mypyc cannot compile a msgspec struct at all.
_DATA = (
    "rules/settings.py",
    "engine/lookup/answers.py",
    "engine/lookup/size.py",
    "engine/policy/derivations.py",
    "engine/policy/policy.py",
    "engine/records.py",
    "engine/tally.py",
)
# Compiled code keeps the interpreter's lock until it returns, and this runs beside a worker's loop.
_YIELDING = ("engine/lookup/queries.py",)
# Their constants and types end up in the compiled code.
_IMPORTED = ("events/*.py", "ports.py")


def sources() -> list[Path]:
    """The files that are compiled."""
    return sorted(path for path in _files(_COMPILED) - _files(_DATA + _YIELDING) if path.name != "__init__.py")


def fingerprint() -> str:
    """Changes with whatever the compiled code depends on."""
    digest = hashlib.sha256(EXTENSION_SUFFIXES[0].encode())
    for path in sorted(_files(_COMPILED + _IMPORTED)):
        digest.update(path.read_bytes())
    return digest.hexdigest()


@cache
def why_interpreted() -> str | None:
    """None where the compiled code runs."""
    if os.environ.get(SWITCH):
        return f"{SWITCH} is set"
    if not (_PACKAGE / STAMP).exists():
        return "it was installed without being compiled: install Hedgerow again"
    stamp = (_PACKAGE / STAMP).read_text("utf-8")
    if stamp.startswith(FAILED):
        cause = stamp.removeprefix(FAILED)
        return f"it could not be compiled ({cause}): install a C compiler and Python's headers, then Hedgerow again"
    if stamp != fingerprint():
        return "its source has changed since it was compiled: run `make install`"
    try:
        import_module(PROBE)
    except (ImportError, ValueError) as error:
        return f"its compiled code does not load ({error}): upgrade librt, then install Hedgerow again"
    return None


def slowness() -> str | None:
    """What an operator should be told."""
    why = why_interpreted()
    return why and f"the engine is interpreted, and so some twenty times slower, because {why}"


def pass_over_unusable_code() -> None:
    """Python prefers a compiled module to the source beside it, however old it is."""
    if why_interpreted():
        for folder in {str(path.parent) for path in sources()}:
            sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))


def _files(patterns: tuple[str, ...]) -> set[Path]:
    return {path for pattern in patterns for path in _PACKAGE.glob(pattern)}
