"""What an engine has done to its records since they were last stored."""

from collections.abc import Iterable

from hedgerow.engine.records import Record


class Changes:
    """Erasures apply first, since a new record may have the key of an erased one."""

    def __init__(self) -> None:
        # By identity, which is much quicker than by key. True marks a record of which no copy is stored.
        self.written: dict[Record, bool] = {}
        self.erased: list[Record] = []

    def __len__(self) -> int:
        return len(self.written) + len(self.erased)

    def add(self, record: Record) -> None:
        """If it is erased before it is stored, it leaves no trace."""
        self.written[record] = True

    def write(self, record: Record) -> None:
        self.written.setdefault(record, False)

    def write_all(self, records: Iterable[Record]) -> None:
        self.written.update(dict.fromkeys(records, False))

    def erase(self, record: Record) -> None:
        if not self.written.pop(record, False):
            self.erased.append(record)

    def take(self) -> "Changes":
        """Hand all of them over, and start again with none."""
        taken = Changes()
        taken.written, taken.erased, self.written, self.erased = self.written, self.erased, {}, []
        return taken
