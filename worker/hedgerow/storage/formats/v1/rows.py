"""Turns format 1's records into rows: the arrays that format 2 stores. Fields left off a row's end have defaults."""

import math
import struct
from typing import Any

from msgspec.structs import astuple

from hedgerow.storage.formats.v1 import numbers
from hedgerow.storage.formats.v1.records import (
    HEAD,
    LEARNER,
    OUTCOME,
    PAGE,
    ROUND,
    Head,
    Learner,
    Outcome,
    Page,
    Record,
    Round,
)

Row = tuple[object, ...]

_IMPORT_PART = 5  # A tag that format 2 added.
_LOWEST_TARGET = -(2**63)
_COUNTLESS = 2**53  # Stands for the number of targets below a floor, which was not stored.
_PASSED = math.inf  # In place of the forecast of an expert that sent null.
_UNNAMED = -0.0  # In place of the probability of a class that a forecast does not name.


def upgrade(records: list[Record]) -> list[Row]:
    """Convert whole streams. An open round needs its learner, whose settings say what its numbers mean."""
    signatures = {(each.stream, each.horizon): each.signature for each in records if isinstance(each, Learner)}
    rows: list[Row] = []
    for record in records:
        match record:
            case Head(stream=""):
                pass  # The parts of an import had a head, as if they were a stream.
            case Head():
                rows.append(_head(record))
            case Learner():
                rows.append(_learner(record))
            case Round() if (record.stream, record.horizon) not in signatures:
                raise ValueError("an open round has no learner")
            case Round():
                rows.append(_round(record, numbers.settings_of(signatures[record.stream, record.horizon])))
            case Page():
                rows.append((PAGE, *astuple(record)))
            case Outcome(stream=""):
                rows.append((_IMPORT_PART, "", record.target, str(record.value)))
            case Outcome():
                rows.append((OUTCOME, *astuple(record)))
    return rows


def _head(old: Head) -> Row:
    spans = [] if old.floor is None else [(_LOWEST_TARGET, old.floor, 1, _COUNTLESS)]
    drops: Row | None = None if old.highest_dropped is None else ({}, 0, old.highest_dropped, old.dropped_revisions)
    return HEAD, old.stream, old.timed, old.horizons, spans, old.origin, old.scattered_until, drops


def _learner(old: Learner) -> Row:
    state = numbers.learner_state(old.state, numbers.settings_of(old.signature))
    expected = sorted(old.expected)
    return LEARNER, old.stream, old.horizon, old.signature, state, old.experts, expected, old.missed, old.scored_at


def _round(old: Round, settings: numbers.Settings) -> Row:
    """Format 2 has a round's forecasts as one table of doubles, with a line for each expert."""
    forecasts: dict[str, Any] = old.forecasts
    if old.row:
        forecasts = dict(zip(old.experts, struct.unpack(f"<{len(old.experts)}d", old.row), strict=True))
    classes: list[str] = []
    is_binary = settings.has_classes and any(isinstance(each, float) for each in forecasts.values())
    if settings.has_classes:
        by_class = [{"0": 1 - each, "1": each} if is_binary else dict(each) for each in forecasts.values()]
        classes = sorted({name for each in by_class for name in each})
        lines = [[abs(each[name]) if name in each else _UNNAMED for name in classes] for each in by_class]
    else:
        lines = [each if settings.quantiles else [each] for each in forecasts.values()]
    width = len(classes) or len(settings.quantiles) or 1
    passes = sorted(old.passes or ())
    table = [number for line in lines for number in line] + [_PASSED] * (width * len(passes))
    is_published = forecasts and not old.unpublished
    memo = numbers.memo(old.memo, settings, width) if is_published and isinstance(old.memo, bytes) else b""
    return (
        *(ROUND, old.stream, old.target, old.horizon, old.label, old.serial, old.stamp),
        *(old.deadline, old.declared, old.unpublished, old.revisions),
        *([*forecasts, *passes], classes, is_binary, numbers.packed(table), memo),
    )
