"""Operators' commands. They come through the inbox, so that a partition's owner is the only writer of its state."""

import base64
import hashlib
from collections.abc import Callable, Iterator
from typing import Annotated, TypeVar

import msgspec
import structlog
from msgspec import Meta, Struct

from hedgerow.engine import Arrival, Engine
from hedgerow.engine.records import FORMAT, Exclusion
from hedgerow.errors import UnsoundError
from hedgerow.events.clock_changes import with_offsets
from hedgerow.events.codec import sound_outcome_curve
from hedgerow.events.envelope import Envelope
from hedgerow.events.limits import LARGEST_STREAM_BYTES
from hedgerow.events.types import Integer, Name, OutcomeCurve, RejectedError
from hedgerow.storage.formats import decode_stream

PART_CHARACTERS = 400_000
MOST_PARTS = LARGEST_STREAM_BYTES * 4 // 3 // PART_CHARACTERS  # Base64 spends four characters on three bytes.

Command = TypeVar("Command")

log = structlog.get_logger()


class Override(Struct, omit_defaults=True):
    """Values to publish by hand. They travel as a curve of outcomes does: a null is skipped, and `withdraw` clears."""

    curve: OutcomeCurve
    reason: str = ""
    horizon: Name | Integer | None = None


class Part(Struct, omit_defaults=True):
    """A slice of one stream's records, in base64."""

    format: int
    sha256: str  # Of the whole.
    number: Annotated[int, Meta(ge=0, lt=MOST_PARTS)]
    last: bool
    text: Annotated[str, Meta(max_length=PART_CHARACTERS)]
    may_discard: bool = False  # Whether the worker's policy may discard what the stream has learned.
    clone: Name | None = None  # The stream that is to start with these records' weights.


def parts_of(
    records: bytes, version: int = FORMAT, may_discard: bool = False, clone: str | None = None
) -> Iterator[bytes]:
    """The values of the `import` or `clone` commands that carry a stream's encoded records."""
    text = base64.b64encode(records).decode()
    digest, starts = _digest(text), range(0, len(text), PART_CHARACTERS)
    for number, start in enumerate(starts):
        yield msgspec.json.encode(
            Part(
                version, digest, number, start == starts[-1], text[start : start + PART_CHARACTERS], may_discard, clone
            )
        )


def obey(engine: Engine, envelope: Envelope, value: bytes, enough: Callable[[], bool]) -> bool:
    """Carry out a command, as of its envelope's timestamp. Raises `RejectedError` for what could not be done.

    An exclusion may revise more rounds than one commit should hold. So once `enough` says so, it pauses and returns
    False. It must then be given again, before any other event.
    """
    kind = envelope.kind
    if kind in ("import", "clone"):
        _import(engine, _decode_part(value))
    elif kind == "override":
        _override(engine, _decode(value, Override), Arrival(envelope.stamp))
    elif kind == "exclusion":
        command = _decode(value, Exclusion)
        if not engine.exclude(command, Arrival(envelope.stamp), enough):
            return False
        if objection := engine.objection_to(command):
            raise RejectedError("invalid_value", objection)
    elif kind == "imported_exclusion":
        engine.state.import_exclusion(_decode(value, Exclusion))
    elif kind not in ("reset", "delete"):
        raise RejectedError("malformed", f"unknown command {kind!r}")
    elif not engine.holds(stream := value.decode(errors="replace")):
        raise RejectedError("invalid_value", f"there is no stream {stream[:300]!r} to {kind}")
    elif kind == "reset":
        engine.reset(stream)
    else:
        engine.state.delete(stream)
    return True


def _decode(value: bytes, kind: type[Command]) -> Command:
    try:
        return msgspec.json.decode(value, type=kind)
    except (ValueError, RecursionError) as error:
        raise RejectedError("malformed", f"this is no {kind.__name__.lower()}: {error}") from None


def _override(engine: Engine, command: Override, arrival: Arrival) -> None:
    """Override every target that can be, as the entries of a curve that are in time are used."""
    name = command.curve.stream
    curve = with_offsets(sound_outcome_curve(command.curve), engine.plans.match(name).policy.timezone)
    rows = zip(curve.targets, curve.values, strict=True)
    entries = [(target, value) for target, value in rows if value is not None or curve.withdraw]
    refused: list[tuple[str | int, RejectedError]] = []
    for target, value in entries:
        try:
            engine.override(name, target, command.horizon, value, command.reason, arrival)
        except RejectedError as error:
            if len(entries) == 1:
                raise
            refused.append((target, error))
    if refused:
        target, first = refused[0]
        done = f"{len(entries) - len(refused):,} of the {len(entries):,} targets were taken"
        raise RejectedError(first.reason, f"{done}. The first of the others is {target}: {first}")


def _decode_part(value: bytes) -> Part:
    try:
        part = msgspec.json.decode(value, type=Part)
    except (ValueError, RecursionError):
        raise RejectedError("malformed", "this is not a part of an import: use `hedgerow import`") from None
    if not 1 <= part.format <= FORMAT:
        raise RejectedError("malformed", f"the import has format {part.format}, and this worker reads up to {FORMAT}")
    return part


def _import(engine: Engine, part: Part) -> None:
    """The stream stays as it was until the last part has come."""
    text = part.text if part.last and not part.number else _gather(engine, part)
    if text is None:
        return
    if _digest(text) != part.sha256:
        raise RejectedError(
            "malformed", "parts of the import are damaged, or mixed with another's: run it again, alone"
        )
    try:
        records = decode_stream(base64.b64decode(text), part.format)
        if part.clone is not None:
            engine.clone(records, part.clone)
            return
        consequences = engine.state.import_stream(records, part.may_discard)
    except (UnsoundError, ValueError) as error:
        raise RejectedError("malformed", f"the imported stream is damaged: {error}") from None
    for consequence in consequences:
        log.warning("the policy changed", consequence=consequence, imported=records[0].stream)


def _gather(engine: Engine, part: Part) -> str | None:
    """Stage a part. The last one returns them all, joined."""
    if not engine.state.stage_part(part.number, part.text):
        raise RejectedError(
            "malformed", "parts of the import are missing, or mixed with another's: run it again, alone"
        )
    return engine.state.take_parts() if part.last else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
