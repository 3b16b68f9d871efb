"""A stream's open and kept rounds, from its records. Only those that may hold a wanted round are read."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Final, final

import msgspec
from librt.vecs import vec

from hedgerow.engine import records
from hedgerow.engine.kept import KeptRound, page_of
from hedgerow.engine.plans import Plan
from hedgerow.engine.policy import Policy
from hedgerow.engine.publishing import prediction_of
from hedgerow.engine.rebuilding import round_of
from hedgerow.engine.records import HeadRecord, IndexRecord, JournalRecord, Key, LearnerRecord, Record, RoundRecord
from hedgerow.engine.rounds import Round
from hedgerow.engine.shapes import Value
from hedgerow.events.types import Forecast, Prediction

Read = Callable[[list[Key]], list[Record]]  # Returns the records that exist.

_LARGEST_BATCH: Final = 256  # Of keys.


@final
class RoundView:
    def __init__(self, round_: Round, plan: Plan, timed: bool, kept: KeptRound | None) -> None:
        self.target = round_.target
        self.horizon = round_.horizon
        self.label = round_.label
        self.serial: int = round_.serial  # Of an open round. A higher one opened later.
        self.is_open = kept is None
        self.is_published: bool = round_.revisions > 0  # Replayed history is predicted, but not published.
        self.outcome: Value | None = None if kept is None else kept.outcome
        self.is_withdrawn = kept is not None and kept.outcome is None
        self.is_corrected = kept is not None and kept.is_corrected and not self.is_withdrawn
        self.is_doubted = kept is not None and kept.is_doubted
        self.prediction: Prediction | None = None
        if round_.publication is not None:
            self.prediction = prediction_of(plan, timed, round_, max(round_.revisions - 1, 0))
        self._round = round_
        self._plan = plan

    def forecasts(self) -> dict[str, Forecast | None]:
        """By expert, as they were sent. One who sent null has None."""
        forecasts = self._round.forecasts
        spelled: dict[str, Forecast | None] = {}
        for row, name in enumerate(forecasts.experts.names):
            if forecasts.is_awake(row):
                start = row * forecasts.width
                numbers = vec[float]([forecasts.numbers[start + column] for column in range(forecasts.width)])
                spelled[name] = self._plan.shape.spell(numbers, forecasts.classes, forecasts.binary)
            elif forecasts.has_reported(row):
                spelled[name] = None
        return spelled


def open_rounds(
    read: Read, head: HeadRecord, low: int | None, high: int | None, horizon: str | None
) -> Iterator[RoundView]:
    """Those whose targets are from `low` to `high`, both included, in no order. None sets no limit."""
    plans: dict[str, Plan] = {}
    for keys in _open_keys(read, head, low, high, horizon):
        found = [each for each in read(keys) if isinstance(each, RoundRecord)] if keys else []
        for learner in _learners(read, head, list({each.horizon for each in found} - set(plans))):
            plans[learner.horizon] = _plan_of(learner.signature)
        for record in found:
            plan = plans.get(record.horizon)
            if plan is not None:
                yield RoundView(round_of(record, head.stream, plan.method), plan, head.timed, None)


def kept_rounds(
    read: Read, head: HeadRecord, low: int | None, high: int | None, horizon: str | None
) -> Iterator[RoundView]:
    """Likewise."""
    if head.kept_from is None:
        return
    for learner in _learners(read, head, _horizons(head, horizon)):
        for record in _journal(read, learner, low):
            if record.last_ordinal < head.kept_from or not _overlaps(record.low, record.high, low, high):
                continue
            for kept in page_of(record, head.stream).read():
                target = kept.round.target
                if kept.ordinal >= head.kept_from and _overlaps(target, target, low, high):
                    yield RoundView(kept.round, _plan_of(record.settings), head.timed, kept)


def _open_keys(
    read: Read, head: HeadRecord, low: int | None, high: int | None, horizon: str | None
) -> Iterator[list[Key]]:
    if low is not None and low == high:
        yield [(records.ROUND, head.stream, low, name) for name in _horizons(head, horizon)]
        return
    seen: set[Key] = set()  # A round that was dropped and opened again is listed twice.
    for targets, horizons in _listings(read, head, low):
        keys: list[Key] = []
        for target, name in zip(targets, horizons, strict=True):
            key: Key = (records.ROUND, head.stream, target, name)
            if _overlaps(target, target, low, high) and horizon in (None, name) and key not in seen:
                seen.add(key)
                keys.append(key)
        yield keys


def _listings(read: Read, head: HeadRecord, low: int | None) -> Iterator[tuple[tuple[int, ...], tuple[str, ...]]]:
    """The index, from the newest rounds back to where all are before `low`."""
    yield head.targets, head.their_horizons
    number = head.index
    while number is not None:
        page = next(iter(read([(records.INDEX, head.stream, number)])), None)
        if not isinstance(page, IndexRecord):
            return  # Its rounds have closed since the head was read.
        yield page.targets, page.horizons
        is_done = page.earlier_high is None or (low is not None and page.earlier_high < low)
        number = None if is_done else page.previous


def _journal(read: Read, learner: LearnerRecord, low: int | None) -> Iterator[JournalRecord]:
    """Likewise. It reads ever larger batches, since most look-ups are of the last rounds."""
    end = learner.first_page + learner.pages
    batch = 1
    while end > learner.first_page:
        start = max(end - batch, learner.first_page)
        keys: list[Key] = [(records.JOURNAL, learner.stream, learner.horizon, number) for number in range(start, end)]
        for page in reversed([each for each in read(keys) if isinstance(each, JournalRecord)]):
            yield page
            if page.earlier_high is None or (low is not None and page.earlier_high < low):
                return
        end = start
        batch = min(2 * batch, _LARGEST_BATCH)


def _learners(read: Read, head: HeadRecord, horizons: list[str]) -> list[LearnerRecord]:
    keys: list[Key] = [(records.LEARNER, head.stream, name) for name in horizons]
    return [each for each in read(keys) if isinstance(each, LearnerRecord)] if keys else []


def _horizons(head: HeadRecord, wanted: str | None) -> list[str]:
    return [name for name in head.horizons if wanted in (None, name)]


def _overlaps(first: int, last: int, low: int | None, high: int | None) -> bool:
    return (low is None or last >= low) and (high is None or first <= high)


@lru_cache(maxsize=64)
def _plan_of(settings: str) -> Plan:
    """One that names a prediction's numbers as these settings did."""
    return Plan(msgspec.json.decode(settings, type=Policy))
