"""Checks a stream's records that come from outside. The engine trusts its records, and the kernels check no bounds."""

from collections.abc import Iterable
from typing import TypeVar

import msgspec
import numpy as np

from hedgerow.engine import settled
from hedgerow.engine.policy_change import method_of
from hedgerow.engine.records import Head, Learner, Page, Pending, Record, Round
from hedgerow.engine.shapes import shape_of
from hedgerow.errors import HedgerowError
from hedgerow.events import limits
from hedgerow.events.targets import spell
from hedgerow.events.types import Forecast, Integer, Name, Number
from hedgerow.rules import ledger as at

Kind = TypeVar("Kind", bound=Record)

_LARGEST_COUNT = 2**53
_decode = msgspec.msgpack.Decoder(list[Record]).decode


class UnsoundError(HedgerowError):
    """Records that no worker can have stored."""


def decode_stream(data: bytes) -> tuple[Head, list[Record]]:
    """A whole stream's records, and the head among them."""
    try:
        records = _decode(data)
        return _check_stream(records), records
    except (HedgerowError, ValueError, OverflowError, RecursionError) as error:
        raise UnsoundError(str(error)[:300]) from None


def _check_stream(records: list[Record]) -> Head:
    heads, learners = _of(Head, records), {learner.horizon: learner for learner in _of(Learner, records)}
    _require(len(heads) == 1, "it needs exactly one head")
    head, rounds, pendings = heads[0], _of(Round, records), _of(Pending, records)
    _require(all(record.stream == head.stream for record in records), "it has records of another stream")
    _require(len({record.key for record in records}) == len(records), "a record appears twice")
    _require(sorted(head.horizons) == sorted(learners), "its horizons and its learners differ")
    _require(all(round_.horizon in learners for round_ in rounds), "an open round has no learner")
    _require(len(learners) <= limits.HORIZONS and len(rounds) <= limits.OPEN_ROUNDS, "it is over a limit")
    _require(len(pendings) <= 2 * limits.UNSCORED_OUTCOMES, "it has too many outcomes waiting")
    _check_names([head.stream, *filter(None, learners)])
    _check_integers(head.floor, head.scattered_until, head.highest_dropped)
    _check_counts([head.dropped_revisions])
    for learner in learners.values():
        _check_learner(learner)
    for round_ in rounds:
        spell(round_.target, head.timed)
        _check_round(round_, learners[round_.horizon])
    for pending in pendings:
        spell(pending.target, head.timed)
        msgspec.convert(pending.value, Number | Name)
        _check_integers(pending.target, pending.stamp, pending.arrived_at)
        _check_counts([pending.serial])
    _check_pages(sorted(_of(Page, records), key=lambda page: page.number))
    return head


def _check_learner(learner: Learner) -> None:
    method, experts = method_of(learner.signature), learner.experts
    _require(len(set(experts)) == len(experts) <= limits.EXPERTS, "a learner's experts repeat, or are too many")
    _check_names([*experts, *learner.expected, *(learner.missed or ())])
    _check_counts((learner.missed or {}).values())
    _check_integers(learner.scored_at)
    model, layout = method.welcome(method.blank, experts), [at.SCALARS, at.COLUMNS, at.EXPERTS]
    _require(len(learner.state) == len(model), "a learner's state has the wrong size for its rule and experts")
    state = np.frombuffer(learner.state).copy()
    _require(all(state[layout] == np.frombuffer(model)[layout]), "a learner's state has the wrong layout")
    rows = state[int(state[at.SCALARS]) :].reshape(len(experts), int(state[at.COLUMNS]))
    state[at.BOUND] = rows[:, at.WEIGHT] = 0  # Where NaN means that there is none.
    _require(not np.isnan(state).any(), "a learner's state holds NaN")
    ledger = np.append(state[: at.LEDGER_SCALARS], rows[:, : at.LEDGER_COLUMNS])
    _require(np.isfinite(ledger).all() and (rows[:, at.PRIOR] > 0).all(), "a learner's ledger is impossible")
    _check_counts([state[at.ROUNDS], *rows[:, at.AWAKE_ROUNDS], *rows[:, at.LAST_AWAKE]])


def _check_round(round_: Round, learner: Learner) -> None:
    _require(len(round_.row) == 8 * len(set(round_.experts)) == 8 * len(round_.experts), "a round is badly packed")
    method, forecasts, memo = method_of(learner.signature), round_.unpacked(), round_.memo
    shape = shape_of(method.settings)
    _require(
        not round_.row or (shape.is_one_number and not (round_.forecasts or round_.passes)), "a round is badly packed"
    )
    _require(len(forecasts) + len(round_.passes or ()) <= limits.EXPERTS, "a round has too many experts")
    _require(round_.horizon == ("" if round_.label is None else str(round_.label)), "a round has two horizons")
    _check_names([*forecasts, *(round_.passes or ())])
    _check_integers(round_.target, round_.stamp, round_.deadline)
    _check_counts([round_.serial, round_.revisions])
    if levels := len(method.settings.quantiles):
        rows = msgspec.convert(list(forecasts.values()), list[list[Number]])
        _require(all(len(row) == levels for row in rows), "a forecast has the wrong number of quantiles")
    else:
        shape.check_together({}, shape.read(msgspec.convert(forecasts, dict[str, Forecast]))[0])
    if not isinstance(memo, bytes):
        raise UnsoundError("a round's last prediction is missing")
    if forecasts and not round_.unpublished:
        width, _ = shape.flatten(forecasts, ())
        _require(len(memo) == 8 * method.memo_size(width), "a round's last prediction has the wrong size")
        prediction = np.frombuffer(memo)[: 1 + width]
        _require((abs(prediction) <= 10 * limits.LARGEST_NUMBER).all(), "a round's last prediction is impossible")


def _check_pages(pages: list[Page]) -> None:
    _check_counts(page.number for page in pages)
    _require(len(pages) <= limits.SETTLED_TARGETS, "it has too many pages of settled targets")
    for page in pages:
        size = len(page.entries)
        whole = 0 < size <= settled._PAGE_BYTES and size % settled._ENTRY.size == 0
        _require(whole and (size == settled._PAGE_BYTES or page is pages[-1]), "its settled targets are cut short")


def _check_names(names: list[str]) -> None:
    msgspec.convert(names, list[Name])


def _check_integers(*integers: int | None) -> None:
    msgspec.convert(integers, list[Integer | None])


def _check_counts(counts: Iterable[float]) -> None:
    _require(all(0 <= count < _LARGEST_COUNT for count in counts), "a count is impossible")


def _of(kind: type[Kind], records: list[Record]) -> list[Kind]:
    return [record for record in records if isinstance(record, kind)]


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise UnsoundError(problem)
