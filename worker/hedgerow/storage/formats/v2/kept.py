"""Converts the memos that lie among the packed rounds of a journal's page. All the other bytes stay as they are."""

from hedgerow.storage.formats.v2 import numbers

# The flags of a round.
_PUBLISHED = 1
_NUMBER = 2
_CLASS = 4
_MEMO = 16
_HAS_CLASSES = 128
_REFRESHED = 512
_HAS_TURN = 2048

# The flags of its publication.
_HAS_BIAS = 4
_HAS_INTERVALS = 8
_HAS_CHANCES = 16
_EXACT = 32


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data = data
        self.position = 0

    def count(self) -> int:
        """Read a number that has seven bits to a byte, the lowest first. The eighth says that more follow."""
        count = 0
        for shift in range(0, 70, 7):
            (byte,) = self.take(1)
            count |= (byte & 127) << shift
            if byte < 128:
                return count
        raise ValueError("a stored count is too long")

    def skip_counts(self, counts: int) -> None:
        for _ in range(counts):
            self.count()

    def take(self, size: int) -> bytes:
        self.position += size
        if self.position > len(self.data):
            raise ValueError("a stored round is cut short")
        return self.data[self.position - size : self.position]


def entries(old: bytes, settings: numbers.Settings) -> bytes:
    """Convert a page's rounds. Raises ValueError if they are malformed."""
    if settings.rule != "auto":
        return old
    reader = _Reader(old)
    parts: list[bytes] = []
    while reader.position < len(old):
        start = reader.position
        has_memo = _skip_to_memo(reader, settings)
        parts.append(old[start : reader.position])
        if has_memo:
            memo = numbers.memo(reader.take(reader.count()), settings)
            parts += [_count(len(memo)), memo]
    return b"".join(parts)


def _skip_to_memo(reader: _Reader, settings: numbers.Settings) -> bool:
    """Step over a round, up to its memo, which comes last. Returns whether it has one."""
    flags = reader.count()
    reader.skip_counts(5)  # Its target, ordinal, timestamp, position and revisions.
    experts = _skip_names(reader)
    width = _skip_names(reader) if flags & _HAS_CLASSES else len(settings.quantiles) or 1
    reader.take(8 * (experts * width + bool(flags & _NUMBER)))
    reader.skip_counts(bool(flags & _CLASS) + bool(flags & _REFRESHED) + bool(flags & _HAS_TURN))
    if flags & _PUBLISHED:
        published = reader.count()
        reader.take(8 * (width + bool(published & _HAS_BIAS)))
        reader.take(16 * reader.count() if published & _HAS_INTERVALS else 0)
        reader.take(8 * reader.count() if published & _HAS_CHANCES else 0)
        reader.take(reader.count() * (8 if published & _EXACT else 5))  # The weights.
    return bool(flags & _MEMO)


def _skip_names(reader: _Reader) -> int:
    """Returns how many there are."""
    size, are_first = divmod(reader.count(), 2)
    reader.skip_counts(0 if are_first else size)
    return size


def _count(count: int) -> bytes:
    return bytes([count]) if count < 128 else bytes([count & 127 | 128]) + _count(count >> 7)
