"""What a run put out, kind by kind."""

import hashlib
import warnings
from collections import defaultdict
from contextlib import contextmanager

import msgspec

from hedgerow import HedgerowError


class Tape:
    def __init__(self):
        self.step = 0  # Each entry notes it, so that an output that comes early or late shows.
        self._entries = defaultdict(list)

    def add(self, kind, *values):
        self._entries[kind].append((self.step, *values))

    @contextmanager
    def noting_errors(self, kind):
        """Write down the block's refusal and its warnings."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", RuntimeWarning)
            try:
                yield
            except HedgerowError as error:
                self.add(kind, "refused", getattr(error, "reason", None), str(error))
        for warning in caught:
            if warning.category is RuntimeWarning:
                self.add("warnings", str(warning.message))

    def digests(self):
        """For each kind of output, its number of entries and their hash."""
        return {
            kind: f"{len(entries)} {hashlib.sha256(msgspec.msgpack.encode(entries)).hexdigest()[:12]}"
            for kind, entries in sorted(self._entries.items())
        }

    def lines(self):
        """For each kind of output, its entries as text, with stored records decoded."""
        return {kind: [" ".join(map(_spell, entry)) for entry in entries] for kind, entries in self._entries.items()}


def _spell(value):
    if isinstance(value, bytes):
        return repr(msgspec.msgpack.decode(value))
    return repr(msgspec.to_builtins(value))
