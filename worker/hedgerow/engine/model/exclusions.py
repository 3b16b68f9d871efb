"""The `exclude` and `include` commands that an engine has had. They also apply to streams that start later."""

from fnmatch import fnmatchcase
from typing import final

import msgspec
from mypy_extensions import mypyc_attr

from hedgerow.engine import records, rejections
from hedgerow.engine.records import NO_STREAM, Exclusion, ExclusionsRecord, Key
from hedgerow.engine.stored.changes import Stored
from hedgerow.events import limits
from hedgerow.events.types import RejectedError


@final
@mypyc_attr(acyclic=True)
class Exclusions(Stored):
    def __init__(self, commands: tuple[Exclusion, ...]) -> None:
        super().__init__(NO_STREAM)
        self.commands = commands  # Oldest first. For a stream and an expert, the last that matches counts.

    def add(self, command: Exclusion) -> None:
        """Add a command, and forget those that it makes needless. Raises `RejectedError` if too many are left."""
        others = [each for each in self.commands if not _replaces(command, each)]
        is_needed = command.is_excluded or any(each.expert == command.expert for each in others)
        if is_needed and len(others) >= limits.EXCLUSIONS:
            raise rejections.too_many_exclusions()
        self.commands = (*others, command) if is_needed else tuple(others)
        self.changed()

    def applied_to(self, stream: str, excluded: frozenset[str]) -> frozenset[str]:
        """The experts who are excluded from a stream once these commands have been applied to those that were."""
        for command in self.commands:
            excluded = applied(command, stream, excluded)
        return excluded

    def key(self) -> Key:
        return records.EXCLUSIONS, self.stream

    def to_record(self) -> ExclusionsRecord:
        return ExclusionsRecord(self.stream, self.commands)


def exclusion(expert: object, streams: object, is_excluded: bool) -> Exclusion:
    """Make a command from what a user gave. Raises `RejectedError` unless it can be stored and read again."""
    try:
        return msgspec.json.decode(msgspec.json.encode((expert, streams, is_excluded)), type=Exclusion)
    except (TypeError, ValueError):
        message = f"the expert and the pattern of streams must each be text of 1 to {limits.NAME_LENGTH} characters"
        raise RejectedError("invalid_value", message) from None


def applied(command: Exclusion, stream: str, excluded: frozenset[str]) -> frozenset[str]:
    if not fnmatchcase(stream, command.streams):
        return excluded
    return excluded | {command.expert} if command.is_excluded else excluded - {command.expert}


def _replaces(command: Exclusion, earlier: Exclusion) -> bool:
    return command.expert == earlier.expert and command.streams in ("*", earlier.streams)
