"""A stream's memory of its newest settled targets, which keeps history that is sent twice from being learned twice.

The entries lie in small pages, so that settling a target rewrites one page however many are remembered.
"""

import struct
import zlib
from operator import itemgetter

from hedgerow.engine.changes import Changes
from hedgerow.engine.records import Page
from hedgerow.engine.shapes import Value
from hedgerow.engine.stream import NEVER, Stream
from hedgerow.events import limits

_ENTRY = struct.Struct("<qd")
_pack = _ENTRY.pack
_PAGE_ENTRIES = 16
_PAGE_BYTES = _PAGE_ENTRIES * _ENTRY.size
_TARGETS = struct.Struct("<" + "q8x" * _PAGE_ENTRIES)


def fingerprint(value: Value) -> float:
    return float(zlib.crc32(value.encode())) if isinstance(value, str) else value


def recall(stream: Stream, target: int) -> float | None:
    """The fingerprint of the outcome that settled the target, if it is remembered."""
    wanted = struct.pack("<q", target)
    for page in reversed(stream.pages):
        if wanted in page.entries and (found := dict(_ENTRY.iter_unpack(page.entries)).get(target)) is not None:
            return float(found)
    return None


def forgotten(stream: Stream, target: int) -> bool:
    """Whether the target may have been settled and then forgotten."""
    return stream.head.floor is not None and target <= stream.head.floor


def remember(stream: Stream, target: int, value: Value, now_ms: int, changes: Changes) -> None:
    if (page := stream.last_page) is None or len(page.entries) == _PAGE_BYTES:
        page = _turn_the_page(stream, now_ms, changes)
    page.entries += _pack(target, value if value.__class__ is float else fingerprint(value))
    changes.written[page] = False
    if target > stream.newest_settled:
        stream.newest_settled = target
    else:
        stream.pages_sorted = False


def newest(stream: Stream) -> int:
    """No target above this one is settled or forgotten. Only the last page can be part full."""
    if not stream.pages:
        return NEVER
    *full, last = stream.pages
    targets = [max(_TARGETS.unpack(page.entries)) for page in full]
    return int(max(*targets, *map(itemgetter(0), _ENTRY.iter_unpack(last.entries)), NEVER))


def _turn_the_page(stream: Stream, now_ms: int, changes: Changes) -> Page:
    pages = stream.pages
    if len(pages) * _PAGE_ENTRIES > limits.SETTLED_TARGETS:
        _forget_a_page(stream, now_ms, changes)
    stream.last_page = page = Page(stream.head.stream, pages[-1].number + 1 if pages else 0, b"")
    pages.append(page)
    return page


def _forget_a_page(stream: Stream, now_ms: int, changes: Changes) -> None:
    """Forget the lowest targets, so that a stray one far in the future cannot close the stream."""
    head, pages = stream.head, stream.pages
    if not stream.pages_sorted:
        stream.pages_sorted = True
        entries = sorted(_ENTRY.iter_unpack(b"".join(page.entries for page in pages)))
        packed = b"".join(_ENTRY.pack(*entry) for entry in entries)
        for i, page in enumerate(pages):
            if page.entries != (part := packed[i * _PAGE_BYTES : (i + 1) * _PAGE_BYTES]):
                page.entries = part
                changes.write(page)
    oldest = pages.pop(0)
    changes.erase(oldest)
    past = [target for target in _TARGETS.unpack(oldest.entries) if not head.timed or target <= now_ms * 1000]
    if past and not forgotten(stream, max(past)):
        head.floor = max(past)
        changes.write(head)
