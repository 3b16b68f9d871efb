"""Reads what release 0.1 stored, and turns it into today's records.

An open round can be converted only beside its learner, which says what its numbers mean. So it keeps its old form
until all of a partition's records have been gathered, and `upgraded` finishes the job.
"""

import struct
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from hedgerow.engine import records
from hedgerow.engine.forecasts import PASSED, UNNAMED
from hedgerow.engine.records import (
    NO_STREAM,
    Count,
    DropsRecord,
    HeadRecord,
    ImportPartRecord,
    Key,
    LearnerRecord,
    OutcomeRecord,
    PageRecord,
    Record,
    RoundRecord,
)
from hedgerow.errors import UnsoundError
from hedgerow.events.types import Integer, Name, Number
from hedgerow.rules.method import method_of
from hedgerow.storage import format1_rules

_LOWEST_TARGET = -(2**63)
_COUNTLESS = 2**53  # Stands for the number of targets below a floor, which was not stored.


class _Old(Struct, array_like=True):
    stream: str


class _OldHead(_Old, tag=records.HEAD):
    timed: bool
    horizons: tuple[records.NameOrEmpty, ...] = ()
    floor: Integer | None = None  # Any target up to this one may have been settled.
    origin: Integer | None = None
    scattered_until: Integer | None = None
    highest_dropped: Integer | None = None
    dropped_revisions: Count = 0


class _OldLearner(_Old, tag=records.LEARNER):
    horizon: str
    signature: str
    state: bytes
    experts: tuple[Name, ...]
    expected: frozenset[Name]
    missed: dict[Name, Count] | None
    scored_at: Integer | None


class OldRound(_Old, tag=records.ROUND):
    target: Integer
    horizon: str
    label: Name | Integer | None
    serial: Count
    stamp: Integer
    forecasts: dict[Name, Number | list[Number] | dict[Name, Number]]
    passes: set[Name] | None
    deadline: Integer | None
    declared: bool
    unpublished: bool
    revisions: Count
    memo: bytes | int
    experts: tuple[Name, ...]  # With `row`, in place of `forecasts` where each is one number.
    row: bytes

    @property
    def key(self) -> Key:
        return records.ROUND, self.stream, self.target, self.horizon


class _OldOutcome(_Old, tag=records.OUTCOME):
    """With no stream, it is a part of an import."""

    target: Integer
    value: Number | str
    stamp: Integer
    serial: Count
    arrived_at: Integer
    held: bool
    overtook: bool


AnyRecord = Record | OldRound
_Stored = _OldHead | _OldLearner | OldRound | PageRecord | _OldOutcome

_record = msgspec.msgpack.Decoder(_Stored).decode
_records = msgspec.msgpack.Decoder(list[_Stored]).decode
_commit = msgspec.msgpack.Decoder(tuple[list[_Stored], list[Key], list[_Stored]]).decode


def decode_record(data: bytes) -> AnyRecord:
    return _convert(_record(data))


def decode_stream(data: bytes) -> list[AnyRecord]:
    return list(map(_convert, _records(data)))


def decode_commit(data: bytes) -> tuple[list[Key], list[AnyRecord]]:
    """What it erased, and then wrote."""
    written, erased, copied = _commit(data)
    keys = [(records.IMPORT_PART, *key[1:]) if key[:2] == (records.OUTCOME, NO_STREAM) else key for key in erased]
    return keys, list(map(_convert, written + copied))


def upgraded(gathered: Iterable[AnyRecord]) -> list[Record]:
    """Whole streams, all in today's format. Raises `UnsoundError`."""
    # The parts of an import had a head, as if they were a stream.
    gathered = [each for each in gathered if each.stream or not isinstance(each, HeadRecord)]
    signatures = {(each.stream, each.horizon): each.signature for each in gathered if isinstance(each, LearnerRecord)}
    try:
        return [
            _round(each, signatures[each.stream, each.horizon]) if isinstance(each, OldRound) else each
            for each in gathered
        ]
    except (LookupError, TypeError, ValueError, struct.error):
        raise UnsoundError("an open round does not fit its learner") from None


def _convert(old: _Stored) -> AnyRecord:
    if isinstance(old, _OldHead):
        spans = () if old.floor is None else ((_LOWEST_TARGET, old.floor, 1, _COUNTLESS),)
        drops = None if old.highest_dropped is None else DropsRecord({}, 0, old.highest_dropped, old.dropped_revisions)
        return HeadRecord(old.stream, old.timed, old.horizons, spans, old.origin, old.scattered_until, drops)
    if isinstance(old, _OldLearner):
        state = format1_rules.learner_state(old.state, old.signature)
        expected = tuple(sorted(old.expected))
        return LearnerRecord(
            old.stream, old.horizon, old.signature, state, old.experts, expected, old.missed, old.scored_at
        )
    if isinstance(old, _OldOutcome) and old.stream == NO_STREAM:
        return ImportPartRecord(NO_STREAM, old.target, str(old.value))
    if isinstance(old, _OldOutcome):
        return OutcomeRecord(*msgspec.structs.astuple(old))
    return old


def _round(old: OldRound, signature: str) -> RoundRecord:
    settings = method_of(signature).settings
    forecasts: dict[str, Any] = old.forecasts
    if old.row:
        forecasts = dict(zip(old.experts, struct.unpack(f"<{len(old.experts)}d", old.row), strict=True))
    classes: list[str] = []
    binary = settings.shape == "classes" and any(isinstance(each, float) for each in forecasts.values())
    if settings.shape == "classes":
        by_class = [{"0": 1 - each, "1": each} if binary else dict(each) for each in forecasts.values()]
        classes = sorted({name for each in by_class for name in each})
        rows = [[abs(each[name]) if name in each else UNNAMED for name in classes] for each in by_class]
    else:
        rows = [each if settings.quantiles else [each] for each in forecasts.values()]
    width = len(classes) or len(settings.quantiles) or 1
    passes = sorted(old.passes or ())
    numbers = [number for row in rows for number in row] + [PASSED] * (width * len(passes))
    is_published = forecasts and not old.unpublished
    return RoundRecord(
        stream=old.stream,
        target=old.target,
        horizon=old.horizon,
        label=old.label,
        serial=old.serial,
        stamp=old.stamp,
        deadline=old.deadline,
        declared=old.declared,
        unpublished=old.unpublished,
        revisions=old.revisions,
        experts=(*forecasts, *passes),
        classes=tuple(classes),
        binary=binary,
        forecasts=struct.pack(f"<{len(numbers)}d", *numbers),
        memo=format1_rules.memo(old.memo, signature, width) if is_published and isinstance(old.memo, bytes) else b"",
    )
