"""Numbers as few bytes, for records of which a stream has many."""

from typing import Final, final

from librt.strings import BytesWriter, read_f64_le, read_u32_le, write_f64_le
from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import zeros

_SECOND: Final = 1_000_000


def write_count(output: BytesWriter, count: int) -> None:
    """Write a number that is not negative: seven bits to a byte, the lowest first. The eighth says that more follow."""
    while count > 127:
        output.append(count & 127 | 128)
        count >>= 7
    output.append(count)


def write_difference(output: BytesWriter, difference: int) -> None:
    """Write a signed number, as a count whose lowest bit is the sign."""
    write_count(output, 2 * difference if difference >= 0 else -2 * difference - 1)


def write_gap(output: BytesWriter, gap: int) -> None:
    """Write the difference between two targets. Times are in microseconds, and most lie whole seconds apart."""
    write_difference(output, 2 * gap + 1 if gap % _SECOND else 2 * (gap // _SECOND))


def write_numbers(output: BytesWriter, numbers: vec[float]) -> None:
    for number in numbers:
        write_f64_le(output, number)


def write_bytes(output: BytesWriter, data: bytes) -> None:
    write_count(output, len(data))
    output.write(data)


@final
@mypyc_attr(acyclic=True)
class Unpacker:
    """Reads what the `write_` functions wrote. Where the data is cut short, it raises `ValueError`."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._position: i64 = 0

    def is_done(self) -> bool:
        return self._position == len(self._data)

    def count(self) -> int:
        count = 0
        for shift in range(0, 70, 7):
            byte = self._data[self._advance(1)]
            count |= (byte & 127) << shift
            if byte < 128:
                return count
        raise ValueError("a stored count is too long")

    def difference(self) -> int:
        count = self.count()
        return -(count >> 1) - 1 if count & 1 else count >> 1

    def gap(self) -> int:
        code = self.difference()
        return code >> 1 if code & 1 else (code >> 1) * _SECOND

    def forty_bits(self) -> i64:
        start = self._advance(5)
        return i64(read_u32_le(self._data, start)) | i64(self._data[start + 4]) << 32

    def number(self) -> float:
        return read_f64_le(self._data, self._advance(8))

    def numbers(self, count: i64) -> vec[float]:
        start = self._advance(8 * count)
        numbers = zeros(count)
        for index in range(count):
            numbers[index] = read_f64_le(self._data, start + 8 * index)
        return numbers

    def data(self) -> bytes:
        start = self._advance(self.size())
        return self._data[start : self._position]

    def size(self) -> i64:
        """A count of things that follow, each of at least a byte."""
        size = self.count()
        if size > len(self._data):
            raise ValueError("a stored count is too large")
        return size

    def _advance(self, size: i64) -> i64:
        """Step over this many bytes. Returns where they start."""
        start = self._position
        self._position += size
        if self._position > len(self._data):
            raise ValueError("a stored round is cut short")
        return start
