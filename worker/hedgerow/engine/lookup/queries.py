"""The look-ups `forecasts` and `explain`. `read` gives a stream's records, from an engine or from Redis.

Targets are spelled as in events, and an integer may also come as text. The horizon "" is that of advice with none.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter

import msgspec

from hedgerow.engine.lookup.answers import Contribution, Explanation, Label, StreamLine
from hedgerow.engine.lookup.search import Found, Read, Wanted, kept_rounds, open_rounds
from hedgerow.engine.model.round import Round
from hedgerow.engine.policy.plan import Plan
from hedgerow.engine.records import HEAD, HeadRecord
from hedgerow.errors import NotFoundError
from hedgerow.events import limits
from hedgerow.events.targets import parse_time, spell
from hedgerow.events.types import Prediction, RejectedError

FAR_FROM_OTHERS = "its forecast is absurdly far from the others"
FAR_FROM_DISSENTER = "its forecast is far from that of a dissenter who has been right before"

_NAMED_HORIZONS = 20  # In a message.


def forecasts(
    read: Read, stream: str, start: str | int | None = None, end: str | int | None = None, horizon: Label = None
) -> list[Prediction]:
    """By target, the prediction that was published last. With no `start`, only open rounds count.

    Both ends are included, and a date as `end` includes its whole day.
    """
    head = _head(read, stream)
    low = None if start is None else _extent(head, start)[0]
    high = None if end is None else _extent(head, end)[1]
    if low is not None and high is not None and low > high:
        raise RejectedError("invalid_value", f"the range from {start!r} to {end!r} ends before it starts")
    wanted = Wanted(low, high, horizon_in(stream, head.horizons, horizon))
    rounds = chain(open_rounds(read, head, wanted), () if low is None else kept_rounds(read, head, wanted))
    return list(_predictions(_last_published(rounds), head.timed))


def explain(read: Read, stream: str, target: str | int, horizon: Label = None) -> Explanation:
    """An open or kept round. With no horizon, it is the target's round that was published last."""
    head = _head(read, stream)
    instant, _ = _extent(head, target)
    spelled = spell(instant, head.timed)
    wanted = Wanted(instant, instant, horizon_in(stream, head.horizons, horizon))
    rounds = list(open_rounds(read, head, wanted)) or list(kept_rounds(read, head, wanted))
    if not rounds:
        where = "" if horizon is None else f" at the horizon {horizon!r}"
        raise NotFoundError(
            f"{stream!r} has no open or kept round for the target {spelled}{where}: it had no advice, was dropped, "
            "or is older than the policy's `keep`"
        )
    last, *others = sorted(rounds, key=attrgetter("recency"), reverse=True)
    round_ = last.unpack()
    prediction = None if round_.publication is None else round_.to_prediction(last.plan, head.timed)
    is_withdrawn = not round_.is_open() and round_.outcome is None
    return Explanation(
        stream=stream,
        target=spelled,
        horizon=round_.label,
        value=prediction.value if prediction else None,
        bias=prediction.bias if prediction else None,
        revision=prediction.revision if prediction and last.is_published else None,
        intervals=prediction.intervals if prediction else None,
        exceedance=prediction.exceedance if prediction else None,
        open=round_.is_open(),
        waiting=round_.is_unpublished,
        outcome=round_.outcome,
        corrected=round_.is_corrected and not is_withdrawn,
        withdrawn=is_withdrawn,
        doubted=round_.is_doubted,
        experts=_contributions(round_, last.plan, prediction),
        other_horizons=[other.unpack().label for other in others],
        issued=prediction.issued if prediction else None,
        missing=prediction.missing if prediction else None,
        override=prediction.override if prediction else None,
        parts=round_.parts_by_name(prediction.value) if prediction and isinstance(prediction.value, float) else None,
    )


def line_of(head: HeadRecord) -> StreamLine:
    """A stream as the list of streams shows it."""
    targets = [
        None if each is None else spell(each, head.timed) for each in (head.last_target, head.last_outcome_target)
    ]
    return StreamLine(head.stream, targets[0], targets[1], head.open_rounds, list(head.missing), list(head.excluded))


def horizon_in(stream: str, horizons: Sequence[str], label: Label) -> str | None:
    """The name of the horizon that was asked for, if one was. Raises `NotFoundError` if the stream lacks it."""
    if label is None:
        return None
    if str(label) not in horizons:
        named = ", ".join(map(repr, horizons[:_NAMED_HORIZONS])) + (", ..." if horizons[_NAMED_HORIZONS:] else "")
        raise NotFoundError(f"{stream!r} has no horizon {label!r}: it has {named or 'had no advice'}")
    return str(label)


def too_large(what: str) -> RejectedError:
    return RejectedError("limit", f"a look-up may {what}: ask for a shorter range of targets, or for one horizon")


def _head(read: Read, stream: str) -> HeadRecord:
    for record in read([(HEAD, stream)]):
        if isinstance(record, HeadRecord):
            return record
    raise NotFoundError(f"unknown stream {stream!r}: it has had no event, or was deleted")


def _extent(head: HeadRecord, target: str | int) -> tuple[int, int]:
    """The first and last instant that a target's spelling covers. They differ only for a date."""
    text = str(target)[:65]
    if head.timed and isinstance(target, str):
        first, last_ms = parse_time(text, head.timezone)
        return first, first if last_ms == first // 1000 else 1000 * last_ms + 999
    if not head.timed and re.fullmatch(r"-?[0-9]{1,19}", text) and -(2**63) <= int(text) < 2**63:
        return int(text), int(text)
    kind = "times" if head.timed else "64-bit integers"
    raise RejectedError("invalid_value", f"the targets of {head.stream!r} are {kind}, and {text!r} is not one")


def _last_published(rounds: Iterator[Found]) -> list[Found]:
    by_target: dict[int, Found] = {}
    for count, round_ in enumerate(rounds, 1):
        if count > limits.LOOKUP_ROUNDS:
            raise too_large(f"cover at most {limits.LOOKUP_ROUNDS:,} rounds")
        rival = by_target.get(round_.target)
        if round_.is_published and (rival is None or round_.recency > rival.recency):
            by_target[round_.target] = round_
        if len(by_target) > limits.LOOKUP_PREDICTIONS:
            raise too_large(f"give at most {limits.LOOKUP_PREDICTIONS:,} predictions")
    return [by_target[target] for target in sorted(by_target)]


def _predictions(rounds: list[Found], timed: bool) -> Iterator[Prediction]:
    """Each prediction repeats its experts' names, so the answer may be far larger than the records. It is bounded."""
    size = 0
    for found in rounds:
        prediction = found.unpack().to_prediction(found.plan, timed)
        size += len(msgspec.json.encode(prediction))
        if size > limits.LOOKUP_BYTES:
            raise too_large(f"give at most {limits.LOOKUP_BYTES // 10**6} MB")
        yield prediction


def _contributions(round_: Round, plan: Plan, prediction: Prediction | None) -> dict[str, Contribution]:
    weights = prediction.weights if prediction else {}
    absurd = set(prediction.set_aside or ()) if prediction else set()
    follows_dissenter = round_.publication is not None and round_.publication.follows_dissenter
    reason = FAR_FROM_DISSENTER if follows_dissenter else FAR_FROM_OTHERS
    excluded = {} if round_.excluded is None else plan.shape.spell_all(round_.excluded)
    advice = plan.shape.spell_all(round_.forecasts) | excluded
    names = sorted({*advice, *weights, *absurd}, key=lambda name: (-abs(weights.get(name, 0.0)), name))
    return {
        name: Contribution(
            forecast=advice.get(name),
            weight=weights.get(name, 0.0) if weights else None,
            set_aside=reason if name in absurd else None,
            excluded=name in excluded,
        )
        for name in names
    }
