"""A stream: one thing that is forecast, with a track for each horizon."""

from bisect import bisect_left
from heapq import heapify, heappop, heappush
from operator import attrgetter
from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.arrival import FROM_PARTS
from hedgerow.engine.derived.assembly import Assembly
from hedgerow.engine.derived.recipes import Recipe
from hedgerow.engine.lookup.index import LISTED_IN_HEAD, IndexPage, append_page, remove_page
from hedgerow.engine.model.absences import Absences
from hedgerow.engine.model.activity import Activity
from hedgerow.engine.model.drops import Drops
from hedgerow.engine.model.ensemble import Ensemble
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.roster import NOBODY, Roster
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.targets import NOTHING, Targets
from hedgerow.engine.model.track import NO_NAMES, Track
from hedgerow.engine.policy.plan import Plan
from hedgerow.engine.records import HeadRecord, Key
from hedgerow.engine.stored.changes import Stored

ANYWHERE: Final = -1  # The origin of an event with no key, whose stream's next event may go to any partition.

_SCATTERED_FOR_MS: Final = 3_600_000
_LAST_TIMESTAMP: Final = 2**63 - 1  # The highest that a record can hold.


@final
@mypyc_attr(acyclic=True)
class Stream(Stored):
    """The stream's own record is its *head*. Each of its parts has another."""

    def __init__(self, name: str, plan: Plan, timed: bool) -> None:
        super().__init__(name)
        self.plan = plan
        self.timed = timed  # Whether its targets are times. Otherwise they are integers.
        self.timezone: str = plan.policy.timezone  # Stored, so that a look-up needs no policy.
        self.tracks: dict[str, Track] = {}  # By horizon.
        self.targets = Targets(self.tracks, plan.keep)
        self.open_rounds: i64 = 0  # Over all tracks.
        self.unpublished: dict[Round, None] = NOTHING  # The rounds that wait for more advice, oldest first.
        self.index: list[IndexPage] = []
        self.serial: i64 = 0  # The last number given to a round, a prediction or a waiting outcome.
        self.origin: int | None = None  # The partition that the last event was sent to.
        self.scattered_until: int | None = None  # Up to this timestamp, events come from several partitions.
        self.excluded_by_hand = NO_NAMES
        self.excluded = plan.excluded  # By the policy, or by hand.
        self.last_target: int | None = None  # The highest that has had advice.
        self.last_outcome_target: int | None = None  # The highest that has had an outcome.
        self.absences: Absences | None = None
        self.drops: Drops | None = None
        self.activity: Activity | None = None
        self.wholes: tuple[str, ...] = ()  # The totals and periods that it is a part of.
        self.recipe: Recipe | None = None  # If it is one itself.
        self.assembly: Assembly | None = None
        self._recent: Track | None = None  # The next event most likely has this horizon too.
        self._unlisted: i64 = 0  # How many open rounds the head lists, since no page of the index does.
        self._by_target: list[tuple[int, int, str]] | None = None  # See `lowest_round`.

    def next_serial(self) -> i64:
        self.serial += 1
        return self.serial

    def is_untouched(self) -> bool:
        """Whether it is a clone that has met no target yet, so that its targets may still be of either kind."""
        return bool(self.tracks) and not self.open_rounds and not self.targets.has_had_outcomes()

    def takes_targets(self, timed: bool) -> bool:
        return timed == self.timed or self.is_untouched()

    def set_timed(self, timed: bool) -> None:
        self.timed = timed
        self.last_target = None
        self.last_outcome_target = None
        self.changed()

    def follow_timezone(self) -> None:
        if self.timezone != self.plan.policy.timezone:
            self.timezone = self.plan.policy.timezone
            self.changed()

    def exclude(self, by_hand: frozenset[str]) -> None:
        """Say who is excluded by hand. The open rounds follow through `steering.follow_exclusions`."""
        if by_hand != self.excluded_by_hand:
            self.excluded_by_hand = by_hand
            self.excluded = by_hand | self.plan.excluded
            self.changed()

    # Where its events come from.

    def note_origin(self, origin: int | None, timestamp: int) -> None:
        """Take note of the partition that an event was sent to."""
        if origin is None or origin == FROM_PARTS or (self.origin is not None and origin == self.origin):
            return
        if origin == ANYWHERE or self.origin is not None:
            until = min(timestamp + _SCATTERED_FOR_MS, _LAST_TIMESTAMP)
            self.scattered_until = max(self.scattered_until or timestamp, until)
        self.origin = None if origin == ANYWHERE else origin
        self.changed()

    def has_one_partition_at(self, timestamp: int) -> bool:
        """Whether its advice came through one partition at that time, and so in the order in which it was sent."""
        return self.scattered_until is None or timestamp > self.scattered_until

    # Tracks.

    def track(self, horizon: str) -> Track | None:
        if self._recent is None or self._recent.horizon != horizon:
            self._recent = self.tracks.get(horizon)
        return self._recent

    def add_track(self, horizon: str) -> Track:
        track = self.tracks[horizon] = Track(self.stream, horizon, self.plan, Ensemble(self.plan.method.start()))
        track.excluded = self.excluded
        self.adopt(track)
        self.changed()
        return track

    def remove_track(self, track: Track) -> None:
        """The track must have no open round, and no journal."""
        del self.tracks[track.horizon]
        self._recent = None
        track.erase()
        self.changed()

    # Open rounds.

    def rounds(self) -> list[Round]:
        return [round_ for track in self.tracks.values() for round_ in track.rounds.values()]

    def rounds_at(self, target: int) -> list[Round]:
        rounds: list[Round] = []
        for track in self.tracks.values():
            round_ = track.round_at(target)
            if round_ is not None:
                rounds.append(round_)
        return rounds

    def open(self, track: Track, round_: Round) -> None:
        """Add a round that has just had its first advice."""
        if self.drops is not None and self.drops.may_include(round_.target):
            round_.revisions = self.drops.revisions  # It may have been open before, and no revision may repeat.
        if self.activity is not None:
            round_.heard_at = self.activity.clock
        if self._by_target is not None:
            heappush(self._by_target, (round_.target, round_.serial, round_.horizon))
            if len(self._by_target) > 2 * (self.open_rounds + 1):
                self._by_target = None  # Most of those rounds have closed.
        self.add_round(track, round_)
        self.extend_index()
        self.changed()
        self.adopt(round_)

    def add_round(self, track: Track, round_: Round) -> None:
        """Count and list a round, new or stored."""
        track.add_round(round_)
        self.open_rounds += 1
        if self.last_target is None or round_.target > self.last_target:
            self.last_target = round_.target
        if round_.lacks.size:
            self._count_lack(round_)
        if round_.listed_in is None:
            self._unlisted += 1
        else:
            round_.listed_in.open_rounds += 1

    def close(self, track: Track, round_: Round) -> None:
        """Remove a round that is settled or dropped."""
        self.note_lack(round_, NOBODY)
        track.remove_round(round_)
        self.open_rounds -= 1
        round_.erase()
        self.changed()
        page = round_.listed_in
        if page is None:
            self._unlisted -= 1
            return
        page.open_rounds -= 1
        if not page.open_rounds:
            remove_page(self.index, page)

    def lowest_round(self) -> Round:
        """The open round with the lowest target. The caller must close it.

        Only a stream at its limit asks, so the heap is built then. Rounds that have closed since stay in the heap.
        """
        if self._by_target is None:
            self._by_target = [(round_.target, round_.serial, round_.horizon) for round_ in self.rounds()]
            heapify(self._by_target)
        while True:
            target, serial, horizon = heappop(self._by_target)
            track = self.tracks.get(horizon)
            round_ = None if track is None else track.rounds.get(target)
            if round_ is not None and round_.serial == serial:
                return round_

    def add_unpublished(self, round_: Round) -> None:
        round_.postpone()
        self.unpublished = self.unpublished or {}
        self.unpublished[round_] = None

    def remove_unpublished(self, round_: Round) -> None:
        round_.clear_unpublished()
        del self.unpublished[round_]
        self.unpublished = self.unpublished or NOTHING

    def extend_index(self) -> None:
        """Move the head's list of open rounds to pages of the index, if it has grown too long."""
        if self._unlisted < LISTED_IN_HEAD:
            return
        rounds = sorted(self._unlisted_rounds(), key=attrgetter("serial"))
        for start in range(0, len(rounds), LISTED_IN_HEAD):
            listed = rounds[start : start + LISTED_IN_HEAD]
            targets = tuple([each.target for each in listed])
            page = IndexPage(self.stream, listed[-1].serial, targets, tuple([each.horizon for each in listed]))
            page.open_rounds = len(listed)
            append_page(self.index, page)
            self.adopt(page)
            for round_ in listed:
                round_.listed_in = page
        self._unlisted = 0
        self.changed()

    def _unlisted_rounds(self) -> list[Round]:
        rounds: list[Round] = []
        for track in self.tracks.values():
            if len(rounds) < self._unlisted:
                for round_ in reversed(track.rounds.values()):  # They are the newest of each track.
                    if round_.listed_in is not None:
                        break
                    rounds.append(round_)
        return rounds

    # Missing experts.

    def note_lack(self, round_: Round, experts: Roster) -> None:
        """Say which experts an open round now lacks."""
        if experts is round_.lacks:
            return
        if self.absences is not None and round_.lacks.size:
            self.absences.remove(round_)
            if not self.absences.counts:
                self.absences = None
        round_.set_lacks(experts)
        if experts.size:
            self._count_lack(round_)
        self.changed()

    def pass_over(self, settled_target: int) -> None:
        """Stop counting the experts whom the rounds up to this target lack."""
        if self.absences is not None:
            for round_ in self.absences.up_to(settled_target):
                self.note_lack(round_, NOBODY)

    def missing_rounds(self) -> dict[str, int]:
        """For each expert who is missing and not excluded, how many open rounds lack it."""
        if self.absences is None:
            return {}
        return {name: rounds for name, rounds in self.absences.counts.items() if name not in self.excluded}

    def _missing_names(self) -> tuple[str, ...]:
        """The experts who are missing and, in a total or a period, the parts."""
        parts = [] if self.assembly is None else self.assembly.missing()
        return tuple(sorted({*self.missing_rounds(), *parts}))

    def _count_lack(self, round_: Round) -> None:
        if self.absences is None:
            self.absences = Absences()
        self.absences.add(round_)

    # Outcomes.

    def note_outcome(self, target: int) -> None:
        if self.last_outcome_target is None or target > self.last_outcome_target:
            self.last_outcome_target = target
            self.changed()

    def add_waiting(self, outcome: ReceivedOutcome, is_held: bool) -> None:
        outcome.wait(self.next_serial(), is_held)
        self.targets.add_waiting(outcome)
        if not outcome.was_stored:
            self.adopt(outcome)

    # Totals and periods.

    def assemble(self, recipe: Recipe) -> Assembly:
        """The state that it has as a derived stream. It starts at its first use."""
        if self.assembly is None:
            self.assembly = Assembly(self.stream, recipe.parts, recipe.signature)
            self.adopt(self.assembly)
        return self.assembly

    def disassemble(self) -> None:
        """Go on as a plain stream."""
        if self.assembly is not None:
            for piece in self.assembly.pieces():
                piece.erase()
            self.assembly = None
            self.changed()

    # Drops and expiry.

    def highest_gone(self) -> int | None:
        """The highest target whose rounds may have been dropped, or have expired, with no other trace."""
        dropped = None if self.drops is None else self.drops.highest
        if self.activity is None or not self.timed:
            return dropped
        # A stream that has expired and begun again knows nothing of its earlier life.
        newest = self.targets.fingerprints.highest_lately()
        if newest is None:
            newest = max([round_.target for round_ in self.rounds()], default=None)
        if newest is None:
            return dropped
        expired = min(1000 * (self.activity.clock - self.plan.expire_ms), newest)
        return expired if dropped is None else max(dropped, expired)

    def changing_drops(self) -> Drops:
        """The stream's drops, for a caller that is about to add to them."""
        if self.drops is None:
            self.drops = Drops()
        self.changed()
        return self.drops

    def start_expiry(self, clock: int, now_ms: int) -> Activity:
        """The stream's activity. If it has none yet, `expire` counts from this clock."""
        if self.activity is None:
            self.activity = Activity(self.stream, self.plan.expire_ms, clock, now_ms)
            self.adopt(self.activity)
        return self.activity

    def stop_expiry(self) -> None:
        """Forget when the stream was last heard. `expire` will count from its next event."""
        if self.activity is not None:
            self.activity.erase()
            self.activity = None

    # Records. `stored.load` builds a stream from them.

    def pieces(self) -> list[Stored]:
        """The head, and every part that has a record."""
        pieces: list[Stored] = [self]
        pieces.extend(self.tracks.values())
        pieces.extend(self.rounds())
        pieces.extend(self.targets.held.values())
        pieces.extend(self.targets.unmatched.values())
        pieces.extend(self.targets.fingerprints.pages)
        pieces.extend(self.targets.checksums.pages)
        pieces.extend(self.index)
        for track in self.tracks.values():
            pieces.extend(track.hours)
            pieces.extend(track.journal.pages)
        if self.activity is not None:
            pieces.append(self.activity)
        if self.assembly is not None:
            pieces.extend(self.assembly.pieces())
        return pieces

    def piece(self, key: Key) -> Stored | None:
        """The piece with this key. Only the kinds that a look-up reads can be found."""
        if key[0] == records.HEAD:
            return self
        if key[0] == records.INDEX:
            place = bisect_left(self.index, key[2], key=attrgetter("number"))
            return self.index[place] if place < len(self.index) and self.index[place].number == key[2] else None
        track = self.tracks.get(str(key[3 if key[0] == records.ROUND else 2]))
        if track is None or key[0] == records.LEARNER:
            return track
        if key[0] == records.ROUND:
            return track.rounds.get(int(key[2]))
        if key[0] == records.HOURS:
            return track.hours[int(key[3])] if int(key[3]) < len(track.hours) else None
        return track.journal.page(int(key[3]))

    def key(self) -> Key:
        return records.HEAD, self.stream

    def to_record(self) -> HeadRecord:
        targets = self.targets
        unlisted = self._unlisted_rounds()
        return HeadRecord(
            self.stream,
            self.timed,
            tuple(self.tracks),
            tuple([(span.low, span.high, span.step, span.count) for span in targets.spans]),
            self.origin,
            self.scattered_until,
            None if self.drops is None else self.drops.to_record(),
            targets.retention.settled,
            targets.retention.kept_from,
            targets.amendable_from,
            tuple([round_.target for round_ in unlisted]),
            tuple([round_.horizon for round_ in unlisted]),
            self.index[-1].number if self.index else None,
            self.timezone,
            targets.retention.stretch_fields(),
            tuple(sorted(self.excluded)) if self.excluded else (),
            tuple(sorted(self.excluded_by_hand)) if self.excluded_by_hand else (),
            self.last_target,
            self.last_outcome_target,
            self.open_rounds,
            () if self.absences is None and self.assembly is None else self._missing_names(),
        )

    @staticmethod
    def from_record(head: HeadRecord, plan: Plan) -> "Stream":
        """The head alone, with none of its parts."""
        stream = Stream(head.stream, plan, head.timed)
        stream.timezone = head.timezone
        stream.exclude(frozenset(head.excluded_by_hand))
        stream.last_target = head.last_target
        stream.last_outcome_target = head.last_outcome_target
        stream.origin = head.origin
        stream.scattered_until = head.scattered_until
        stream.drops = None if head.drops is None else Drops.from_record(head.drops)
        return stream
