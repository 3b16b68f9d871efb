"""A consumer group under the classic protocol, with the range assignor."""

from typing import NamedTuple


class Assignment(NamedTuple):
    generation: int
    partitions: list[int]


class Group:
    """The group's coordinator. It has no clock: the caller decides when a silent member is gone, and calls `leave`."""

    def __init__(self) -> None:
        self.generation = 0
        self.members: dict[object, list[int]] = {}
        self._rejoined: set[object] | None = None  # A set during a rebalance.

    def rebalance(self) -> None:
        self._rejoined = self._rejoined or set()

    def is_current(self, member: object, generation: int) -> bool:
        """Whether the member may commit. It still may while a rebalance waits for it."""
        return member in self.members and generation == self.generation

    def heartbeat(self, member: object, generation: int) -> bool:
        """Whether the member keeps its partitions."""
        return self.is_current(member, generation) and self._rejoined is None

    def join(self, member: object) -> None:
        """Say that the member holds no partitions, and wants some."""
        self.members[member] = []
        self._rejoined = {member, *(self._rejoined or ())}

    def sync(self, member: object, partitions: int) -> Assignment | None:
        """The member's share, once every member has joined."""
        if member not in self.members or self._rejoined is not None:
            self.join(member)
        if self._rejoined is not None:
            if not self._rejoined.issuperset(self.members):
                return None
            self._deal(partitions)
        return Assignment(self.generation, self.members[member])

    def leave(self, member: object) -> None:
        if self.members.pop(member, None) is not None:
            self.rebalance()

    def _deal(self, partitions: int) -> None:
        self.generation, self._rejoined = self.generation + 1, None
        each, extra = divmod(partitions, len(self.members))
        for rank, member in enumerate(self.members):
            first = rank * each + min(rank, extra)
            self.members[member] = list(range(first, first + each + (rank < extra)))
