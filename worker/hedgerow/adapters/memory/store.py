"""Redis in memory: see `hedgerow.ports.Store`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hedgerow.ports import Chunk


@dataclass
class Hash:
    position: bytes | None = None
    records: dict[bytes, bytes] = field(default_factory=dict)


class MemoryStore:
    def __init__(self) -> None:
        self.hashes: dict[tuple[int, str | None], Hash] = {}  # By partition and draft.
        self.count: int | None = None
        self.times_ms: dict[tuple[int, str], int] = {}  # By partition and name.

    def position(self, partition: int) -> bytes | None:
        return self._hash(partition).position

    def scan(self, partition: int) -> Iterator[dict[bytes, bytes]]:
        yield dict(self._hash(partition).records)

    def starting_with(self, partition: int, prefix: bytes) -> dict[bytes, bytes]:
        return {name: value for name, value in self._hash(partition).records.items() if name.startswith(prefix)}

    def some_starting_with(self, partition: int, prefix: bytes, cursor: int) -> tuple[int, dict[bytes, bytes]]:
        return 0, self.starting_with(partition, prefix)

    def get(self, partition: int, fields: Sequence[bytes]) -> list[bytes | None]:
        return list(map(self._hash(partition).records.get, fields))

    def get_with_position(self, partition: int, fields: Sequence[bytes]) -> tuple[bytes | None, list[bytes | None]]:
        return self.position(partition), self.get(partition, fields)

    def write(self, partition: int, chunk: Chunk, draft: str | None = None) -> bool:
        hash_ = self._hash(partition, draft)
        if hash_.position == chunk.expected != chunk.position:
            hash_.records.update(zip(chunk.puts[::2], chunk.puts[1::2], strict=True))
            for deleted in chunk.deletes:
                hash_.records.pop(deleted, None)
            hash_.position = chunk.position
            self.hashes[partition, draft] = hash_
        return hash_.position == chunk.position

    def promote(self, partition: int, draft: str, draft_position: bytes, expected: bytes | None) -> bool:
        if self._hash(partition, draft).position != draft_position:
            return False
        drafted = self.hashes.pop((partition, draft))
        if self.position(partition) != expected:
            return False
        self.hashes[partition, None] = drafted
        return True

    def discard(self, partition: int, draft: str) -> None:
        self.hashes.pop((partition, draft), None)

    def set_timestamp(self, partition: int, name: str, time_ms: int) -> None:
        self.times_ms[partition, name] = time_ms

    def timestamps(self, partition: int, names: Sequence[str]) -> list[int | None]:
        return [self.times_ms.get((partition, name)) for name in names]

    def partitions(self) -> int | None:
        return self.count

    def set_partitions(self, count: int) -> None:
        self.count = count

    def _hash(self, partition: int, draft: str | None = None) -> Hash:
        return self.hashes.get((partition, draft)) or Hash()
