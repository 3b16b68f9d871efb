"""The state that a derived stream has beyond a plain one's."""

from collections import deque
from collections.abc import Callable
from itertools import islice
from operator import attrgetter
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.derived.gathering import Gathering, Tray
from hedgerow.engine.derived.queue import Queue, QueuedEvent
from hedgerow.engine.derived.recipes import Recipe
from hedgerow.engine.derived.shares import Shares
from hedgerow.engine.model.round import NAME_BYTES
from hedgerow.engine.records import AssemblyRecord, GatheringRecord, Key, QueuedRecord, Record
from hedgerow.engine.stored.changes import SMALL_RECORD_BYTES, Stored, require
from hedgerow.events.targets import spell

_SWEEP_EVERY: Final = 128  # Settled targets.
_WATCHED: Final = 256  # The newest targets, in which missing parts are looked for.


@final
@mypyc_attr(acyclic=True)
class Assembly(Stored):
    """Its own record says which parts its trays are laid out for, since the configuration may change."""

    def __init__(self, stream: str, parts: tuple[str, ...], signature: str) -> None:
        super().__init__(stream)
        self.parts = parts
        self.signature = signature  # Of a period's calendar. Empty for a total.
        self.gatherings: dict[int, Gathering] = {}  # By target, oldest first.
        self.due: list[tuple[Gathering, Tray]] = []  # In order. All are predictions, or all are outcomes.
        self.shares = Shares([] if signature else [0.0] * len(parts), 0)
        self.latest_period: int | None = None  # The latest in which a step has had an outcome. Those before are over.
        self.queue = Queue()
        self.is_stalled = False  # The queue has waited for the parts in vain, and will not again until they speak.
        self._settled: deque[Gathering] = deque()
        self._serial = 0

    # Gatherings.

    def begin(self, target: int, parts: i64) -> Gathering:
        self._serial += 1
        gathering = self.gatherings[target] = Gathering(self.stream, target, parts, self._serial)
        self.adopt(gathering)
        return gathering

    def drop(self, gathering: Gathering) -> None:
        if self.gatherings.get(gathering.target) is gathering:
            del self.gatherings[gathering.target]
            gathering.erase()

    def settle(self, gathering: Gathering, most: int, is_open: Callable[[int], bool]) -> None:
        """Note that a target has had its first outcome, and keep only so many such targets.

        Now and then, those that were left behind with neither a round nor an outcome go too.
        """
        gathering.settle(self._settled[-1].ordinal + 1 if self._settled else 0)
        self._settled.append(gathering)
        while len(self._settled) > most:
            oldest = self._settled.popleft()
            self.drop(oldest)
            if oldest.ordinal % _SWEEP_EVERY == 0:
                for each in list(self.gatherings.values()):
                    is_behind = each.serial < oldest.serial and each.target < oldest.target
                    if is_behind and not each.is_settled() and not is_open(each.target):
                        self.drop(each)

    def add_due(self, gathering: Gathering, tray: Tray) -> None:
        if not tray.is_due():
            gathering.set_turn(tray, self.due[-1][1].turn + 1 if self.due else 1)
            self.due.append((gathering, tray))

    def take_due(self) -> list[tuple[Gathering, Tray]]:
        due = self.due
        self.due = []
        for gathering, tray in due:
            gathering.set_turn(tray, 0)
        return due

    def has_outcomes_due(self) -> bool:
        return bool(self.due) and self.due[0][1] is self.due[0][0].outcomes

    def missing(self) -> list[str]:
        """The parts that recent rounds lack, back to the last target that had them all, and has had an outcome."""
        lacking: list[Tray] = []
        for gathering in islice(reversed(self.gatherings.values()), _WATCHED):
            trays = [tray for tray in gathering.predictions.values() if not tray.is_full()]
            if not trays and (gathering.outcomes.present or gathering.is_settled()):
                break
            lacking += trays
        if not lacking or self.signature:
            return list(self.parts) if lacking else []
        return [name for place, name in enumerate(self.parts) if _any_lacks(lacking, place)]

    # The rest.

    def set_latest_period(self, target: int) -> None:
        self.latest_period = target
        self.changed()

    def teach(self, gathering: Gathering) -> None:
        if not self.signature and gathering.outcomes.is_full():
            self.shares.learn(gathering)
            self.changed()

    def unteach(self, gathering: Gathering) -> None:
        if gathering.is_taught:
            self.shares.unlearn(gathering)
            self.changed()

    def enqueue(self, record: QueuedRecord) -> None:
        event = QueuedEvent(record)
        self.queue.add(event)
        self.adopt(event)

    def follow(self, recipe: Recipe) -> bool:
        """Take up a recipe that may have changed, after loading. Returns whether it had.

        A total keeps what its remaining parts have said of unsettled targets. Nothing else still means the same.
        """
        if recipe.parts == self.parts and recipe.signature == self.signature:
            self.parts = recipe.parts  # One copy serves.
            return False
        old_places = {name: place for place, name in enumerate(self.parts)}
        places = [old_places.get(name, -1) for name in recipe.parts]
        stays_total = not recipe.signature and not self.signature
        for gathering in list(self.gatherings.values()):
            if stays_total and not gathering.is_settled():
                gathering.rearrange(places)
            else:
                self.drop(gathering)
        self._settled.clear()
        self._find_due()
        self.parts = recipe.parts
        self.signature = recipe.signature
        self.shares = Shares([] if recipe.signature else [0.0] * len(places), self.shares.lessons)
        self.latest_period = None
        self.changed()
        return True

    # Records.

    def pieces(self) -> list[Stored]:
        pieces: list[Stored] = [self]
        pieces.extend(self.gatherings.values())
        pieces.extend(self.queue.events)
        return pieces

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + 2 * NAME_BYTES * len(self.parts)

    def key(self) -> Key:
        return records.ASSEMBLY, self.stream

    def to_record(self) -> AssemblyRecord:
        covariances = tuple(list(self.shares.covariances))  # noqa: C414 - compiled, a vec becomes a list first
        return AssemblyRecord(
            self.stream, self.parts, self.signature, covariances, self.shares.lessons, self.latest_period
        )

    @staticmethod
    def among(stored: list[Record], stream: str, timed: bool) -> "Assembly | None":
        """Build it from a stream's records, if they have one. Raises `ValueError` if they do not fit together."""
        found = [each for each in stored if isinstance(each, AssemblyRecord)]
        if not found:
            return None
        record = found[0]
        assembly = Assembly(stream, record.parts, record.signature)
        require(len(record.covariances) == len(assembly.shares.covariances), "its parts and their shares differ")
        assembly.shares = Shares(list(record.covariances), record.lessons)
        assembly.latest_period = record.latest_period
        for each in sorted([each for each in stored if isinstance(each, GatheringRecord)], key=attrgetter("serial")):
            spell(each.target, timed)  # It raises for a time that no date can show.
            gathering = assembly.gatherings[each.target] = Gathering.from_record(each, stream)
            fits = bool(record.signature) or len(gathering.outcomes.values) == len(record.parts)
            require(fits, "a derived round has the wrong number of parts")
            assembly._serial = gathering.serial
        settled = [gathering for gathering in assembly.gatherings.values() if gathering.is_settled()]
        assembly._settled.extend(sorted(settled, key=attrgetter("ordinal")))
        assembly._find_due()
        for event in sorted([each for each in stored if isinstance(each, QueuedRecord)], key=attrgetter("serial")):
            spell(event.target, timed)
            assembly.queue.add(QueuedEvent(event))
        return assembly

    def _find_due(self) -> None:
        due = [(each, tray) for each in self.gatherings.values() for tray in each.trays() if tray.is_due()]
        self.due = sorted(due, key=lambda pair: pair[1].turn)


def _any_lacks(trays: list[Tray], place: i64) -> bool:
    return not all(tray.has(place) for tray in trays)
