"""Finds a stream's open and kept rounds among its records. It reads only those that may hold a wanted round."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import zip_longest
from typing import Final, final

from hedgerow.engine import records
from hedgerow.engine.journal.page import JournalPage
from hedgerow.engine.model.round import Round
from hedgerow.engine.policy.plan import Plan, plan_for
from hedgerow.engine.records import HeadRecord, IndexRecord, JournalRecord, Key, LearnerRecord, Record, RoundRecord
from hedgerow.errors import UnsoundError

Read = Callable[[list[Key]], list[Record]]  # Returns the records that exist. All calls must see one state.

_ROUNDS_A_READ: Final = 512
_PAGES_A_READ: Final = 32  # Of each journal.


@final
class Wanted:
    """Rounds whose targets are from `low` to `high`, both included, at one horizon. None stands for any."""

    def __init__(self, low: int | None, high: int | None, horizon: str | None) -> None:
        self.low = low
        self.high = high
        self.horizon = horizon

    def horizons(self, head: HeadRecord) -> list[str]:
        return [name for name in head.horizons if self.horizon in (None, name)]

    def has(self, target: int) -> bool:
        return self.overlaps(target, target)

    def overlaps(self, first: int, last: int) -> bool:
        return not (self.starts_after(last) or self.ends_before(first))

    def starts_after(self, target: int | None) -> bool:
        """Whether the target is too early. None stands for a target below all."""
        return target is None or (self.low is not None and target < self.low)

    def ends_before(self, target: int) -> bool:
        return self.high is not None and self.high < target


@final
class Found:
    """A round that is wanted. An open one is unpacked only on demand, since most lose to a later horizon's."""

    def __init__(self, target: int, is_published: bool, turn: int, plan: Plan, unpack: Callable[[], Round]) -> None:
        self.target = target
        self.is_published = is_published  # Replayed history is predicted, but not published.
        self.recency = is_published, turn  # Among a target's rounds, the one published last has the highest.
        self.plan = plan  # It has the settings that the round was predicted under.
        self.unpack = unpack


def open_rounds(read: Read, head: HeadRecord, wanted: Wanted) -> Iterator[Found]:
    """The wanted open rounds, in no order."""
    plans: dict[str, Plan] = {}
    for keys in _open_keys(read, head, wanted):
        found = [each for each in read(keys) if isinstance(each, RoundRecord)]
        for learner in _learners(read, head, list({each.horizon for each in found} - set(plans))):
            plans[learner.horizon] = plan_for(learner.signature)
        for record in found:
            if record.horizon not in plans:
                raise UnsoundError("an open round has no learner")
            is_published = record.revisions > 0 and bool(record.publication or record.memo)
            plan = plans[record.horizon]
            unpack = partial(Round.from_record, record, record.stream, plan.method)
            yield Found(record.target, is_published, record.turn, plan, unpack)


def kept_rounds(read: Read, head: HeadRecord, wanted: Wanted) -> Iterator[Found]:
    """The wanted kept rounds, in no order."""
    if head.kept_from == head.with_rounds:
        return
    for record in _journal_pages(read, _learners(read, head, wanted.horizons(head)), wanted):
        if record.last_ordinal >= head.kept_from and wanted.overlaps(record.low, record.high):
            for round_ in JournalPage.from_record(record, head.stream).read():
                if round_.ordinal >= head.kept_from and wanted.has(round_.target):
                    is_published = round_.revisions > 0 and round_.publication is not None
                    plan = plan_for(record.settings)
                    yield Found(round_.target, is_published, round_.turn, plan, partial(_itself, round_))


def _itself(round_: Round) -> Round:
    return round_


def _open_keys(read: Read, head: HeadRecord, wanted: Wanted) -> Iterator[list[Key]]:
    """The keys of the wanted open rounds, in batches. Some of those rounds may have closed."""
    if wanted.low is not None and wanted.low == wanted.high:
        yield [(records.ROUND, head.stream, wanted.low, name) for name in wanted.horizons(head)]
        return
    seen: set[Key] = set()  # A round that was dropped and opened again is listed twice.
    keys: list[Key] = []
    for targets, horizons in _listings(read, head, wanted):
        for target, name in zip(targets, horizons, strict=True):
            key: Key = (records.ROUND, head.stream, target, name)
            if wanted.has(target) and wanted.horizon in (None, name) and key not in seen:
                seen.add(key)
                keys.append(key)
        if len(keys) >= _ROUNDS_A_READ:
            yield keys
            keys = []
    yield keys


def _listings(read: Read, head: HeadRecord, wanted: Wanted) -> Iterator[tuple[tuple[int, ...], tuple[str, ...]]]:
    """Walk the index back from the newest rounds, until all are too early. Skip the pages that are too late."""
    yield head.targets, head.their_horizons
    numbers = [] if head.index is None else [head.index]
    while numbers:
        page = _first_page(read, head, numbers)
        yield page.targets, page.horizons
        if page.previous is None or wanted.starts_after(page.earlier_high):
            return
        numbers = [page.previous]
        if page.skip is not None and page.skip[0] < page.previous and wanted.ends_before(page.skip[1]):
            numbers.insert(0, page.skip[0])


def _first_page(read: Read, head: HeadRecord, numbers: list[int]) -> IndexRecord:
    """The first of these pages that exists. A skip may lead to one whose rounds have all closed since."""
    for number in numbers:
        for page in read([(records.INDEX, head.stream, number)]):
            if isinstance(page, IndexRecord):
                return page
    raise UnsoundError("a page of open rounds is missing")


def _journal_pages(read: Read, learners: list[LearnerRecord], wanted: Wanted) -> Iterator[JournalRecord]:
    """The pages that may hold wanted rounds. The journals are searched in step,
    so that many horizons take no more reads than one."""
    pages: dict[Key, JournalRecord] = {}
    searches = [_search(learner, wanted, pages) for learner in learners if learner.pages]
    for step in zip_longest(*searches):
        keys = [key for needed in step if needed is not None for key in needed if key not in pages]
        found = [each for each in read(keys) if isinstance(each, JournalRecord)]
        if len(found) < len(keys):
            raise UnsoundError("a page of kept rounds is missing")
        for page in found:
            pages[page.key] = page
            yield page


def _search(learner: LearnerRecord, wanted: Wanted, pages: dict[Key, JournalRecord]) -> Iterator[list[Key]]:
    """Search one journal. Each step yields the keys that it needs, and the caller puts those records in `pages`.

    Outcomes come roughly in the order of their targets. So it bisects for the first page that matters, in strides that
    grow from the newest, and reads on until not even the latest outcome can have had a wanted target.
    """
    last = learner.first_page + learner.pages - 1
    yield [_page_key(learner, last)]
    start = learner.first_page
    end = last
    stride = 0
    while start < end:
        probe = max(end - stride, (start + end + 1) // 2)
        yield [_page_key(learner, probe)]
        if wanted.starts_after(pages[_page_key(learner, probe)].earlier_high):
            start = probe
        else:
            end = probe - 1
        stride = 2 * stride + 1

    lateness = pages[_page_key(learner, last)].lateness
    count = 1
    while start < last:
        keys = [_page_key(learner, number) for number in range(start, min(start + count, last))]
        yield keys
        if any(pages[key].count and wanted.ends_before(pages[key].high - lateness) for key in keys):
            return
        start += count
        count = min(2 * count, _PAGES_A_READ)


def _page_key(learner: LearnerRecord, number: int) -> Key:
    return records.JOURNAL, learner.stream, learner.horizon, number


def _learners(read: Read, head: HeadRecord, horizons: list[str]) -> list[LearnerRecord]:
    keys: list[Key] = [(records.LEARNER, head.stream, name) for name in horizons]
    return [each for each in read(keys) if isinstance(each, LearnerRecord)]
