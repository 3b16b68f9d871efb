"""What a learner remembers by time of day.

Errors tend to repeat: a model that was low at yesterday's evening peak is low at today's. So the calendar has a *slot*
for each hour of the day, or for each weekday where targets are a day apart. It tells which from the usual gap between
targets. Any other stream, such as a weekly one or one with numbered targets, has a single slot.

A round reads and changes only its own slot. So the slots are saved apart from the rest of the learner, a few to a page.

The hours are those of UTC. When the clocks change, the slots take some days to follow.
"""

import math
from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64, mypyc_attr

from hedgerow.rules.base.arithmetic import zeros
from hedgerow.rules.base.fields import Fields, Loader, Saver, Stateful

SLOTS: Final = 24
PAGE_SLOTS: Final = 4
PAGES: Final = 6
EVERY_PAGE: Final = 0b111111
SINGLE: Final = -1  # The number of the slot of a stream that has only one.

# Targets that are times count microseconds.
_MINUTE: Final = 6e7
_HOUR: Final = 3.6e9
_DAY: Final = 8.64e10
_STEP_GROWTH: Final = 1.05  # One short gap between targets is forgotten at this rate.

_QUICK_MEMORY: Final = 7.0
_SLOW_MEMORY: Final = 30.0

# Up to three sets of intervals serve one learner. Each has its place in `Slot.widths`.
FOR_INTERVALS: Final = 0
FOR_THRESHOLDS: Final = 2
FOR_MARGIN: Final = 4
_WIDTHS: Final = 6


@final
@mypyc_attr(acyclic=True)
class Slot:
    """What was learned from the rounds of one hour of the day, or of one weekday."""

    def __init__(self) -> None:
        self.rounds = 0.0
        self.last_outcome = 0.0
        # What the blend of `auto` missed by.
        self.last_error = 0.0
        self.quick_error = 0.0  # A mean over about 7 of the slot's rounds.
        self.slow_error = 0.0  # A mean over about 30.
        self.offsets = vec[float]()  # What each expert has missed by on average. Empty for a lone expert.
        # For each set of intervals: how many errors it has seen here, and by what share they passed its usual ones.
        self.widths = vec[float]()

    def visit(self, fields: Fields) -> None:
        self.rounds = fields.amount(self.rounds)
        self.last_outcome = fields.number(self.last_outcome)
        self.last_error = fields.number(self.last_error)
        self.quick_error = fields.number(self.quick_error)
        self.slow_error = fields.number(self.slow_error)
        self.offsets = fields.optional_column(self.offsets)
        if fields.flag(len(self.widths) > 0):
            self.widths = fields.numbers(self.open_widths())

    def open_widths(self) -> vec[float]:
        """The widths, for a caller that is about to change them."""
        if not len(self.widths):
            self.widths = zeros(_WIDTHS)
        return self.widths

    def remember(self, error: float, outcome: float) -> None:
        """Take a believed outcome, and what the blend missed it by."""
        self.rounds += 1
        self.last_outcome = outcome
        self.last_error = error
        rounds = self.rounds + 2  # The means start as if from two rounds with no error.
        self.quick_error += (error - self.quick_error) / min(rounds, _QUICK_MEMORY)
        self.slow_error += (error - self.slow_error) / min(rounds, _SLOW_MEMORY)


BLANK: Final = Slot()  # Stands in for a slot that has had no outcome. Nothing may write to it.


@final
@mypyc_attr(acyclic=True)
class Calendar(Stateful):
    def __init__(self) -> None:
        self.is_started = False  # Whether any round has been learned from.
        self.last_target = 0.0  # The target of the last one.
        self.last_weekday: i64 = 0  # Its weekday, counted from any day.
        self.step = 0.0  # The usual gap between targets, or 0 until there has been one.
        self.single = BLANK
        self.slots: list[Slot] = []  # Empty, or one for each hour.
        self.changed_pages: i64 = EVERY_PAGE  # A bit for each page. Whoever stores the pages clears it.

    def visit(self, fields: Fields) -> None:
        """Visit all but the pages. Loading leaves their slots blank."""
        self.is_started = fields.flag(self.is_started)
        self.last_target = fields.number(self.last_target)
        self.last_weekday = fields.count(self.last_weekday)
        self.step = fields.amount(self.step)
        if fields.flag(self.single is not BLANK):
            self.single = _opened(self.single)
            self.single.visit(fields)
        if fields.flag(len(self.slots) > 0):
            self._add_slots()

    def visit_pages(self, fields: Fields) -> None:
        for page in range(self.pages()):
            self._visit_page(fields, page)
        self.changed_pages = EVERY_PAGE

    def pages(self) -> i64:
        return PAGES if self.slots else 0

    def save_page(self, page: i64) -> bytes:
        saver = Saver()
        self._visit_page(saver, page)
        return saver.output.getvalue()

    def save_pages(self) -> list[bytes]:
        return [self.save_page(page) for page in range(self.pages())]

    def load_pages(self, pages: list[bytes], experts: i64) -> None:
        """Read back what `save_pages` wrote. Raises ValueError if no calendar like this one can have."""
        if len(pages) != self.pages():
            raise ValueError("a learner lacks some of its hours")
        for page in range(self.pages()):
            loader = Loader(pages[page], experts)
            self._visit_page(loader, page)
            loader.finish()

    def slot_at(self, target: float) -> Slot:
        """The target's slot, to be read."""
        number = self._number_of(target)
        if number == SINGLE:
            return self.single
        return self.slots[number] if self.slots else BLANK

    def open_slot_at(self, target: float) -> Slot:
        """The target's slot, to be changed."""
        number = self._number_of(target)
        if number == SINGLE:
            self.single = _opened(self.single)
            return self.single
        self.single = BLANK
        self._add_slots()
        self.changed_pages |= i64(1) << (number // PAGE_SLOTS)
        slot = self.slots[number] = _opened(self.slots[number])
        return slot

    def steps_to(self, target: float) -> float:
        """How far a target is from the last one that was learned. The next one is 1 step away."""
        return max(abs(target - self.last_target) / self.step, 1.0) if self.step > 0 else 1.0

    def advance(self, target: float) -> None:
        """Take the target of a round that was learned from."""
        gap = abs(target - self.last_target)
        if self.is_started and gap > 0:
            self.last_weekday = self._weekday_of(target)
            self.step = min(gap, _STEP_GROWTH * self.step) if self.step else gap
        self.is_started = True
        self.last_target = target

    def forget_slots(self) -> None:
        self.single = BLANK
        self.slots = []

    def _number_of(self, target: float) -> i64:
        if not _MINUTE <= self.step <= 1.5 * _DAY:
            return SINGLE
        if self.step < _DAY - 2 * _HOUR:
            return i64(target / _HOUR) % SLOTS
        return self._weekday_of(target)

    def _weekday_of(self, target: float) -> i64:
        """Days are counted from the last target, so that it does not matter where midnight is."""
        days = (target - self.last_target) / _DAY
        if not abs(days) < 1e12:
            return 0
        return (self.last_weekday + i64(days + math.copysign(0.5, days))) % 7

    def _add_slots(self) -> None:
        if not self.slots:
            self.slots = [BLANK] * SLOTS
            self.changed_pages = EVERY_PAGE

    def _visit_page(self, fields: Fields, page: i64) -> None:
        for number in range(page * PAGE_SLOTS, (page + 1) * PAGE_SLOTS):
            if fields.flag(self.slots[number] is not BLANK):
                slot = self.slots[number] = _opened(self.slots[number])
                slot.visit(fields)


def _opened(slot: Slot) -> Slot:
    return Slot() if slot is BLANK else slot
