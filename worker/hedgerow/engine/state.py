"""What the engine keeps: streams, their horizons and open rounds, and the outcomes that wait.

Nothing here points back at what holds it, so memory is freed at once and the garbage collector has nothing to scan.
"""

from bisect import bisect_left
from operator import attrgetter
from typing import Any, Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.activity import Activity
from hedgerow.engine.changes import SMALL_RECORD_BYTES, Changes, Stored
from hedgerow.engine.drops import Drops
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.index import LISTED_IN_HEAD, IndexPage, append_page, remove_page
from hedgerow.engine.journal import Journal
from hedgerow.engine.plans import Plan
from hedgerow.engine.records import (
    DropsRecord,
    HeadRecord,
    ImportPartRecord,
    Key,
    LearnerRecord,
    OutcomeRecord,
    Record,
    SnapshotRecord,
)
from hedgerow.engine.roster import NOBODY, roster_of, sorted_roster
from hedgerow.engine.rounds import NAME_BYTES, Round
from hedgerow.engine.settled import Settled
from hedgerow.engine.shapes import Value
from hedgerow.rules.learner import Learner
from hedgerow.rules.method import Method

EXPECTED_FOR_ROUNDS: Final = 3

# Most streams have nothing waiting. Sharing one empty table saves memory, and cache misses at every event.
_NOTHING: Final[dict[Any, Any]] = {}

_STANDING_BYTES: Final = 100  # Roughly, of one expert in a learner's record.


@final
@mypyc_attr(acyclic=True)
class Horizon(Stored):
    """One learner of a stream, with its open rounds and its journal."""

    def __init__(self, stream: str, name: str, learner: Learner) -> None:
        super().__init__(stream)
        self.name = name  # "" for advice that gives none.
        self.learner = learner
        self.experts = NOBODY  # In the order of the learner's rows.
        self.expected = NOBODY  # Those who reported in one of the last three settled rounds.
        self.missed: dict[str, int] | None = None  # How many rounds in a row some of those have missed.
        self.scored_at: int | None = None  # The stamp of the last outcome.
        self.journal = Journal()
        self.rounds: dict[int, Round] = {}  # By target, oldest first.
        self._newest: Round | None = None  # Most advice is for this one, and it is quicker to reach.

    def round_at(self, target: int) -> Round | None:
        if self._newest is not None and self._newest.target == target:
            return self._newest
        return self.rounds.get(target)

    def add_round(self, round_: Round) -> None:
        self.rounds[round_.target] = self._newest = round_

    def remove_round(self, round_: Round) -> None:
        del self.rounds[round_.target]
        if round_ is self._newest:
            self._newest = None

    def note_who_reported(self, forecasts: Forecasts) -> None:
        """Take the forecasts of a round that was settled."""
        if forecasts.reported == self.expected.size and forecasts.has_heard_from(self.expected):
            self.missed = None
            return
        missed: dict[str, int] = {}
        present: i64 = 0
        for place in range(self.expected.size):
            if forecasts.has_reported(self.expected.place_in(forecasts.experts, place)):
                present += 1
                continue
            name = self.expected.names[place]
            rounds = 1 if self.missed is None else self.missed.get(name, 0) + 1
            if rounds < EXPECTED_FOR_ROUNDS:
                missed[name] = rounds
        self.missed = missed or None
        if present < forecasts.reported or present + len(missed) < self.expected.size:
            self.expected = sorted_roster({*forecasts.reporters(), *missed})

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + self.experts.size * (NAME_BYTES + _STANDING_BYTES)

    def key(self) -> Key:
        return records.LEARNER, self.stream, self.name

    def record(self) -> Record:
        pages = self.journal.pages
        return LearnerRecord(
            self.stream,
            self.name,
            self.learner.method.signature,
            self.learner.save(),
            self.experts.names,
            None if self.expected.names == self.experts.names else self.expected.names,
            self.missed,
            self.scored_at,
            pages[0].number if pages else 0,
            len(pages),
            self.journal.stale_from,
        )


def stored_horizon(stream: str, name: str, method: Method, record: LearnerRecord | SnapshotRecord) -> Horizon:
    """With the record's learner and experts, and no rounds."""
    horizon = Horizon(stream, name, method.load(record.state, len(record.experts)))
    horizon.experts = roster_of(record.experts)
    horizon.expected = horizon.experts if record.expected is None else roster_of(record.expected)
    horizon.missed = record.missed
    return horizon


@final
@mypyc_attr(acyclic=True)
class PendingOutcome(Stored):
    """An outcome that has not been learned from. It is stored if it waits, for advice that was stamped before it."""

    def __init__(self, stream: str, target: int, value: Value | None, stamp: int, arrived_at: int) -> None:
        super().__init__(stream)
        self.target = target
        self.value = value  # None once it is withdrawn.
        self.stamp = stamp
        self.arrived_at = arrived_at
        # The stamp of its last value. One in the future would always win, but only a clock can tell.
        self.valued_at = min(stamp, arrived_at) if arrived_at else stamp
        self.is_corrected = False
        self.serial: i64 = 0
        self.held = False  # Whether it has an open round. If not, it is only remembered.
        self.overtook = False  # Whether it came before any advice for its target.

    def leaves_vacant(self, advice_stamp: int) -> bool:
        """Whether it was withdrawn from a target with no round, before advice with this stamp was sent."""
        return self.value is None and not self.held and advice_stamp > max(self.stamp, self.valued_at)

    def key(self) -> Key:
        return records.OUTCOME, self.stream, self.target

    def record(self) -> Record:
        return OutcomeRecord(
            self.stream,
            self.target,
            self.value,
            self.stamp,
            self.serial,
            self.arrived_at,
            self.held,
            self.overtook,
            self.valued_at,
            self.is_corrected,
        )


@final
@mypyc_attr(acyclic=True)
class Stream(Stored):
    """One thing that is forecast. Its own record is its head, and each of its parts has another."""

    def __init__(self, name: str, plan: Plan, timed: bool) -> None:
        super().__init__(name)
        self.plan = plan
        self.timed = timed  # Whether its targets are times.
        self.timezone: str = plan.policy.timezone  # Stored, so that a look-up needs no policy.
        self.origin: int | None = None  # The partition that its last event was sent to.
        self.scattered_until: int | None = None  # Up to this stamp, its events come from several partitions.
        self.drops: Drops | None = None
        self.activity: Activity | None = None
        self.horizons: dict[str, Horizon] = {}
        self._recent: Horizon | None = None  # Most likely the next event's too, and quicker to reach.
        self.open_rounds: i64 = 0
        self.index: list[IndexPage] = []
        self._unlisted: i64 = 0  # Open rounds that no page of the index lists.
        self.unpublished: dict[Round, None] = _NOTHING  # A set that keeps its order.
        self.held: dict[int, PendingOutcome] = _NOTHING  # By target, in the order in which they will be learned.
        self.unmatched: dict[int, PendingOutcome] = _NOTHING  # By target, oldest first.
        self.settled = Settled()
        self.serial: i64 = 0  # The last one given to a round, a prediction or a pending outcome.

    def next_serial(self) -> i64:
        self.serial += 1
        return self.serial

    def is_untouched(self) -> bool:
        """Whether it is a clone that has met no target yet."""
        return bool(self.horizons) and not (self.open_rounds or self.settled.pages or self.held or self.unmatched)

    def ensure_drops(self) -> Drops:
        if self.drops is None:
            self.drops = Drops()
        return self.drops

    def horizon(self, name: str) -> Horizon | None:
        if self._recent is None or self._recent.name != name:
            self._recent = self.horizons.get(name)
        return self._recent

    def remove_horizon(self, horizon: Horizon) -> None:
        del self.horizons[horizon.name]
        self._recent = None

    def add_round(self, horizon: Horizon, round_: Round) -> None:
        horizon.add_round(round_)
        self.open_rounds += 1
        if round_.listed_in is None:
            self._unlisted += 1
        else:
            round_.listed_in.open_rounds += 1

    def remove_round(self, horizon: Horizon, round_: Round, changes: Changes) -> None:
        horizon.remove_round(round_)
        self.open_rounds -= 1
        changes.erase(round_)
        changes.write(self)
        page = round_.listed_in
        if page is None:
            self._unlisted -= 1
            return
        page.open_rounds -= 1
        if not page.open_rounds:
            remove_page(self.index, page, changes)

    def extend_index(self, changes: Changes) -> None:
        """Move the head's list of rounds to pages, if it has grown too long."""
        if self._unlisted < LISTED_IN_HEAD:
            return
        rounds = sorted(self._unlisted_rounds(), key=attrgetter("serial"))
        for start in range(0, len(rounds), LISTED_IN_HEAD):
            listed = rounds[start : start + LISTED_IN_HEAD]
            targets = tuple([each.target for each in listed])
            page = IndexPage(self.stream, listed[-1].serial, targets, tuple([each.horizon for each in listed]))
            page.open_rounds = len(listed)
            append_page(self.index, page, changes)
            for round_ in listed:
                round_.listed_in = page
        self._unlisted = 0
        changes.write(self)

    def rounds(self) -> list[Round]:
        return [round_ for horizon in self.horizons.values() for round_ in horizon.rounds.values()]

    def rounds_at(self, target: int) -> list[Round]:
        rounds: list[Round] = []
        for horizon in self.horizons.values():
            round_ = horizon.round_at(target)
            if round_ is not None:
                rounds.append(round_)
        return rounds

    def is_complete(self, horizon: Horizon, round_: Round) -> bool:
        expected = self.plan.expected if self.plan.expected.size else horizon.expected
        return round_.declared or (expected.size > 0 and round_.forecasts.has_heard_from(expected))

    def pending(self, target: int) -> PendingOutcome | None:
        return self.held.get(target) or self.unmatched.get(target)

    def add_pending(self, pending: PendingOutcome) -> None:
        if pending.held:
            self.held = self.held or {}
            self.held[pending.target] = pending
        else:
            self.unmatched = self.unmatched or {}
            self.unmatched[pending.target] = pending

    def remove_pending(self, pending: PendingOutcome) -> None:
        del (self.held if pending.held else self.unmatched)[pending.target]
        self.held = self.held or _NOTHING
        self.unmatched = self.unmatched or _NOTHING

    def add_unpublished(self, round_: Round) -> None:
        self.unpublished = self.unpublished or {}
        self.unpublished[round_] = None

    def remove_unpublished(self, round_: Round) -> None:
        del self.unpublished[round_]
        self.unpublished = self.unpublished or _NOTHING

    def pieces(self) -> list[Stored]:
        """All of it that is stored."""
        pieces: list[Stored] = [self]
        pieces.extend(self.horizons.values())
        pieces.extend(self.rounds())
        pieces.extend(self.held.values())
        pieces.extend(self.unmatched.values())
        pieces.extend(self.settled.pages)
        pieces.extend(self.index)
        for horizon in self.horizons.values():
            pieces.extend(horizon.journal.pages)
        if self.activity is not None:
            pieces.append(self.activity)
        return pieces

    def piece(self, key: Key) -> Stored | None:
        """The one with this key, of the kinds that a look-up reads."""
        if key[0] == records.HEAD:
            return self
        if key[0] == records.INDEX:
            place = bisect_left(self.index, key[2], key=attrgetter("number"))
            return self.index[place] if place < len(self.index) and self.index[place].number == key[2] else None
        horizon = self.horizons.get(str(key[3 if key[0] == records.ROUND else 2]))
        if horizon is None or key[0] == records.LEARNER:
            return horizon
        if key[0] == records.ROUND:
            return horizon.rounds.get(int(key[2]))
        return horizon.journal.page(int(key[3]))

    def key(self) -> Key:
        return records.HEAD, self.stream

    def record(self) -> Record:
        drops = self.drops
        unlisted = self._unlisted_rounds()
        return HeadRecord(
            self.stream,
            self.timed,
            tuple(self.horizons),
            tuple([(span.low, span.high, span.step, span.count) for span in self.settled.spans]),
            self.origin,
            self.scattered_until,
            None if drops is None else DropsRecord(dict(drops.counts), drops.last_at, drops.highest, drops.revisions),
            self.settled.with_rounds,
            self.settled.kept_from,
            self.settled.amendable_from,
            tuple([round_.target for round_ in unlisted]),
            tuple([round_.horizon for round_ in unlisted]),
            self.index[-1].number if self.index else None,
            self.timezone,
        )

    def _unlisted_rounds(self) -> list[Round]:
        """They are the newest of their horizons."""
        rounds: list[Round] = []
        for horizon in self.horizons.values():
            if len(rounds) < self._unlisted:
                for round_ in reversed(horizon.rounds.values()):
                    if round_.listed_in is not None:
                        break
                    rounds.append(round_)
        return rounds


@final
@mypyc_attr(acyclic=True)
class ImportPart(Stored):
    """A slice of a stream that is being imported. Like all that the offsets have passed, it must outlive a crash."""

    def __init__(self, number: int, text: str) -> None:
        super().__init__(records.NO_STREAM)
        self.number = number
        self.text = text

    def estimated_bytes(self) -> i64:
        return len(self.text)

    def key(self) -> Key:
        return records.IMPORT_PART, self.stream, self.number

    def record(self) -> Record:
        return ImportPartRecord(self.stream, self.number, self.text)
