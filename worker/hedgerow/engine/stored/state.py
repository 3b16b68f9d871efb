"""An engine's streams, as a store sees them: what to write at each commit, and how to load them again."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records, rejections
from hedgerow.engine.derived.deriver import Deriver
from hedgerow.engine.engine import Lifecycle
from hedgerow.engine.lookup.answers import LearnerReport
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.streams import Streams
from hedgerow.engine.model.track import Track
from hedgerow.engine.policy.change import PolicyChange, describe_discards, discards_in
from hedgerow.engine.records import NO_STREAM, Exclusion, ExclusionsRecord, ImportPartRecord, Key, Record, by_stream
from hedgerow.engine.stored.changes import Commit, Stored
from hedgerow.engine.stored.load import load_stream
from hedgerow.engine.stored.scratch import Scratch
from hedgerow.errors import DiscardError

_FOR_EVER: Final = 2**63


def never() -> bool:
    """The `enough` of a caller that has no commit to fill."""
    return False


@final
@mypyc_attr(acyclic=True)
class ImportPart(Stored):
    """A slice of a stream that is being imported. It is stored, since the offsets have moved past its message."""

    def __init__(self, number: int, text: str) -> None:
        super().__init__(NO_STREAM)
        self.number = number
        self.text = text

    def estimated_bytes(self) -> i64:
        return len(self.text)

    def key(self) -> Key:
        return records.IMPORT_PART, self.stream, self.number

    def to_record(self) -> ImportPartRecord:
        return ImportPartRecord(self.stream, self.number, self.text)


@final
class EngineState:
    """The pieces that its methods return are live, so encode them before the engine's next event."""

    def __init__(self, streams: Streams, life: Lifecycle, deriver: Deriver) -> None:
        self._streams = streams
        self._changes = streams.changes
        self._life = life
        self._deriver = deriver
        self._import_parts: list[ImportPart] = []

    # Changes.

    def has_changes(self) -> bool:
        return self._changes.count > 0

    def changed_bytes(self) -> i64:
        """Roughly what the changes will take once encoded."""
        return self._changes.estimated_bytes()

    def take_changes(self) -> Commit:
        """What has changed since the last call. A caller that stores nothing must still call it, to free the list."""
        return self._changes.take()

    def take_changed_reports(self) -> list[LearnerReport]:
        """Like `take_changes`, for a caller that wants only the reports of the learners that have changed."""
        self._life.relearn_due(_FOR_EVER, never)
        return [piece.report() for piece in self._changes.take().written if isinstance(piece, Track)]

    def change_all(self) -> None:
        """Have the next commit write every piece."""
        for piece in self.pieces():
            piece.changed()

    def spill(self, pieces: list[Stored], scratch: Scratch) -> None:
        """Move the bulk of these pieces out of memory, where they have any. They are read back when needed."""
        for piece in pieces:
            piece.spill(scratch)

    # The whole state.

    def stream_count(self) -> int:
        return len(self._streams.by_name)

    def stream_names(self) -> list[str]:
        return list(self._streams.by_name)

    def owners(self) -> list[str]:
        """The names under which `pieces_of` gives all of the state."""
        return [NO_STREAM, *self._streams.by_name]

    def pieces_of(self, name: str) -> list[Stored]:
        if name == NO_STREAM:
            exclusions = self._streams.exclusions
            return [*self._import_parts] if exclusions is None else [exclusions, *self._import_parts]
        stream = self._streams.by_name.get(name)
        return [] if stream is None else stream.pieces()

    def pieces(self) -> list[Stored]:
        return [piece for name in self.owners() for piece in self.pieces_of(name)]

    def records_of(self, name: str) -> list[Record]:
        """A copy of one stream, as an export has it."""
        return [piece.to_record() for piece in self.pieces_of(name)]

    def exclusions(self) -> tuple[Exclusion, ...]:
        """The `exclude` and `include` commands that are in force, oldest first. No stream's records have them."""
        exclusions = self._streams.exclusions
        return () if exclusions is None else exclusions.commands

    def reports(self) -> list[LearnerReport]:
        """Every learner's report, with all corrections learned."""
        return [track.report() for stream in self._streams.by_name.values() for track in stream.tracks.values()]

    def read(self, keys: list[Key]) -> list[Record]:
        """The records under these keys, which are all of one stream, with its corrections learned. For look-ups."""
        stream = self._streams.by_name.get(str(keys[0][1])) if keys else None
        if stream is None:
            return []
        for track in stream.tracks.values():
            track.current()
        pieces = [stream.piece(key) for key in keys]
        return [piece.to_record() for piece in pieces if piece is not None]

    # Adding and removing whole streams.

    def load(self, stored: Iterable[Record], may_discard: bool = True) -> Counter[str]:
        """Add the streams that a store holds. Returns what any change of policy did, and to how many learners.

        Raises `UnsoundError` for damaged records, and `DiscardError` for a change that needed `may_discard`.
        """
        groups = by_stream(stored)
        others = groups.pop(NO_STREAM, [])
        streams = [load_stream(group, self._streams.plans, is_trusted=True) for group in groups.values()]
        if not may_discard and (discards := discards_in(streams)):
            raise DiscardError(describe_discards(discards))
        for part in sorted([each for each in others if isinstance(each, ImportPartRecord)], key=attrgetter("number")):
            self._add_part(ImportPart(part.number, part.text), was_stored=True)
        for record in others:
            if isinstance(record, ExclusionsRecord):
                self._streams.load_exclusions(record.commands, was_stored=True)
        consequences: Counter[str] = Counter()
        for stream in streams:
            consequences.update(self._add(stream, was_stored=True))
        return consequences

    def import_stream(self, imported: list[Record], may_discard: bool) -> list[str]:
        """Put one stream's records in the place of all that it has. Returns what its policy did to them.

        Raises `UnsoundError` or `RejectedError`, and has then changed nothing.
        """
        stream = load_stream(imported, self._streams.plans)
        if not may_discard and (discards := discards_in([stream])):
            raise rejections.discarding_import(describe_discards(discards))
        self._streams.check_room_for(stream.stream)
        before = self._streams.get(stream.stream)
        published = {} if before is None else {round_.key(): round_.revisions for round_ in before.rounds()}
        for round_ in stream.rounds():
            round_.follow_revisions(published.get(round_.key(), 0))
            round_.hear(0)
        stream.exclude(self._streams.by_hand(stream.stream, stream.excluded_by_hand))
        stream.stop_expiry()  # However old the export is, `expire` counts from now.
        stream.origin = None  # It was a partition of the topics that the export came from.
        self.delete(stream.stream)
        return self._add(stream, was_stored=False)

    def import_exclusion(self, command: Exclusion) -> None:
        """Have a command hold for the streams that start from now on. Raises `RejectedError` if there are too many.

        The present streams are left alone: an imported one brings its own exclusions, and others are not the file's.
        """
        self._streams.add_exclusion(command)

    def delete(self, name: str) -> None:
        """Remove a stream altogether, if there is one. What waits in it is neither published nor learned."""
        stream = self._streams.get(name)
        if stream is not None:
            self._life.abandon(stream)
            self._streams.remove(stream)

    # An import may be too large for one message, so its parts are kept until the last has come.

    def stage_part(self, number: int, text: str) -> bool:
        """Keep a part, if it is the one that is due. Returns whether it was. Part 0 always is, and starts afresh."""
        if not number:
            self.take_parts()
        if number != len(self._import_parts):
            return False
        self._add_part(ImportPart(number, text), was_stored=False)
        return True

    def take_parts(self) -> str:
        """Remove the parts, and return them joined."""
        parts = self._import_parts
        self._import_parts = []
        for part in parts:
            part.erase()
        return "".join([part.text for part in parts])

    def _add_part(self, part: ImportPart, was_stored: bool) -> None:
        self._import_parts.append(part)
        part.attach(self._changes, was_stored)

    def _add(self, stream: Stream, was_stored: bool) -> list[str]:
        self._streams.add(stream, was_stored)
        self._life.start_timers(stream)
        stream.extend_index()  # Records may come with no index at all.
        return PolicyChange(stream).apply(self._life) + self._deriver.take_over(stream)
