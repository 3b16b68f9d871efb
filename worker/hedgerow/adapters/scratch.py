"""A file for the state that leaves a worker's memory. See `hedgerow.engine.stored.scratch`.

It is a temporary file with no name. So only this process can read it, and it is gone however the process ends.
It is cut into slots of a few dozen sizes, and a slot that is freed serves the next bytes of about that size.
"""

import os
import tempfile
import weakref
from collections import defaultdict
from functools import cached_property

from xxhash import xxh3_64_digest

from hedgerow.ports import UnavailableError

_CHECKSUM_BYTES = 8


class ScratchFile:
    """`put` and `get` raise `UnavailableError` where the disk fails them. The first `put` makes the file, in TMPDIR."""

    def __init__(self) -> None:
        self._end = 0
        self._free_slots: defaultdict[int, list[int]] = defaultdict(list)  # Their places, by their size.

    def put(self, data: bytes) -> int:
        slot_size = _slot_size(len(data))
        free = self._free_slots[slot_size]
        place = free.pop() if free else self._end
        self._end = max(self._end, place + slot_size)
        slot = xxh3_64_digest(data) + data
        try:
            written = os.pwrite(self._descriptor, slot, place)
            while written < len(slot):  # A disk that fills up takes a part, and says why only at the next try.
                written += os.pwrite(self._descriptor, slot[written:], place + written)
        except OSError as error:
            free.append(place)
            raise UnavailableError(f"the scratch file cannot be written: {error.strerror}") from None
        return place

    def get(self, place: int, size: int) -> bytes:
        try:
            slot = os.pread(self._descriptor, _CHECKSUM_BYTES + size, place)
        except OSError as error:
            raise UnavailableError(f"the scratch file cannot be read: {error.strerror}") from None
        data = slot[_CHECKSUM_BYTES:]
        if xxh3_64_digest(data) != slot[:_CHECKSUM_BYTES]:
            raise UnavailableError("the scratch file cannot be read: its disk has lost what was written")
        return data

    def free(self, place: int, size: int) -> None:
        self._free_slots[_slot_size(size)].append(place)

    @cached_property
    def _descriptor(self) -> int:
        file = tempfile.TemporaryFile(buffering=0, prefix="hedgerow-")  # noqa: SIM115 - it lives as long as this object
        weakref.finalize(self, file.close)
        return file.fileno()


def _slot_size(data_size: int) -> int:
    """Round up to one of eight sizes between two powers of two, which wastes an eighth at most."""
    size = _CHECKSUM_BYTES + data_size
    step = 1 << max(size.bit_length() - 4, 0)
    return size + -size % step
