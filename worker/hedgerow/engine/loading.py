"""Putting stored streams into an engine, and taking streams out of one."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from hedgerow.engine import refusals
from hedgerow.engine.discards import describe, discards_in, refusal
from hedgerow.engine.engine import REPLAY_AFTER_MS, Engine
from hedgerow.engine.journal import SOUND
from hedgerow.engine.policy_change import follow_policy, start_afresh
from hedgerow.engine.rebuilding import by_stream, rebuild
from hedgerow.engine.records import NO_STREAM, ImportPartRecord, Record
from hedgerow.engine.state import ImportPart, Stream
from hedgerow.errors import HedgerowError
from hedgerow.events import limits


def load(engine: Engine, records: Iterable[Record], may_discard: bool = True) -> Counter[str]:
    """Add whole streams. Where a policy has changed since they were stored, returns what that did to how many."""
    streams = by_stream(records)
    parts = [record for record in streams.pop(NO_STREAM, []) if isinstance(record, ImportPartRecord)]
    for record in sorted(parts, key=attrgetter("number")):
        part = ImportPart(record.number, record.text)
        part.was_stored = True
        engine.import_parts.append(part)
    consequences: Counter[str] = Counter()
    rebuilt = [rebuild(its_records, engine.plans, is_trusted=True) for its_records in streams.values()]
    if not may_discard and (discards := discards_in(rebuilt)):
        raise HedgerowError(refusal(discards))
    for stream in rebuilt:
        for piece in stream.pieces():
            piece.was_stored = True
        for consequence in _attach(engine, stream):
            consequences[consequence] += 1
    return consequences


def rewrite(engine: Engine) -> None:
    """Have the next commit store all of the state."""
    for piece in engine.pieces():
        engine.changes.write(piece)


def overwrite(engine: Engine, records: list[Record], may_discard: bool) -> list[str]:
    """Put one stream's records in the place of all that it has. Returns what its policy did to them."""
    stream = rebuild(records, engine.plans)
    if not may_discard and (discards := discards_in([stream])):
        raise refusals.discarding_import(describe(discards))
    before = engine.streams.get(stream.stream)
    if before is None and len(engine.streams) >= limits.STREAMS:
        raise refusals.too_many_streams()
    published = {} if before is None else {round_.key(): round_.revisions for round_ in before.rounds()}
    for round_ in stream.rounds():
        if published.get(round_.key(), 0) > round_.revisions:
            # No revision may appear twice, and the prediction that is scored must be the last that readers saw.
            round_.revisions = published[round_.key()]
            round_.unpublished = True
        round_.heard_at = 0
    engine.forget(stream.stream)
    stream.activity = None  # However old the export is, `expire` counts from now.
    stream.origin = None  # A partition of the topics that it came from.
    for piece in stream.pieces():
        engine.changes.write(piece)
    return _attach(engine, stream)


def reset(engine: Engine, name: str) -> None:
    """Forget what a stream's learners have learned. Its open rounds and its settled targets stay."""
    stream = engine.streams.get(name)
    if stream is not None:
        engine.release_all(stream)
        engine.publish_all(stream)
        start_afresh(engine, stream)


def stage(engine: Engine, number: int, text: str) -> bool:
    """Keep a part of an import until the last has come. Returns whether it is the one that was due."""
    if not number:
        unstage(engine)  # Whatever an interrupted import left goes.
    if number != len(engine.import_parts):
        return False
    part = ImportPart(number, text)
    engine.import_parts.append(part)
    engine.changes.write(part)
    return True


def unstage(engine: Engine) -> str:
    """Remove the parts, and return them joined."""
    parts = engine.import_parts
    engine.import_parts = []
    for part in parts:
        engine.changes.erase(part)
    return "".join([part.text for part in parts])


def _attach(engine: Engine, stream: Stream) -> list[str]:
    engine.streams[stream.stream] = stream
    for round_ in sorted([each for each in stream.rounds() if each.unpublished], key=attrgetter("serial")):
        engine.postpone(stream, round_)
    for pending in stream.held.values():
        engine.outcome_timers.start(pending, stream.plan.hold_ms, engine.now_ms)
    for horizon in stream.horizons.values():
        if horizon.journal.stale_from != SOUND:
            engine.replay_timers.start(horizon, REPLAY_AFTER_MS, engine.now_ms)
    stream.extend_index(engine.changes)  # Release 0.1 had none.
    return follow_policy(engine, stream)
