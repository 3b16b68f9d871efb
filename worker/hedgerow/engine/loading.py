"""Putting stored records back into an engine, and taking streams out of one."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

import msgspec

from hedgerow.engine import settled
from hedgerow.engine.engine import Engine
from hedgerow.engine.records import Head, Learner, Page, Pending, Record, Round
from hedgerow.engine.stream import Stream, shared
from hedgerow.rules.settings import Settings


def load(engine: Engine, records: Iterable[Record]) -> Counter[str]:
    """Add whole streams. Where a policy has changed since they were stored, returns what that did to how many."""
    kinds: dict[type, list[Record]] = {Head: [], Learner: [], Round: [], Page: [], Pending: []}
    for record in records:
        kinds[record.__class__].append(record)
    for kind, order in ((Round, "serial"), (Pending, "serial"), (Page, "number")):
        kinds[kind].sort(key=attrgetter(order))
    for group in kinds.values():
        for record in group:
            _place(engine, record)
    consequences: Counter[str] = Counter()
    for head in kinds[Head]:
        stream = engine.streams[head.stream]
        stream.newest_settled = settled.newest(stream)
        for learner in stream.learners.values():
            if learner.signature != stream.plan.method.signature:
                consequences[_change_policy(engine, stream, learner)] += 1
    return consequences


def delete(engine: Engine, name: str) -> None:
    """Forget a stream altogether."""
    engine.rounds.compute()
    if (stream := engine.streams.pop(name, None)) is None:
        return
    engine.changes.update(dict.fromkeys(record.key for record in stream.records()))
    for round_ in stream.unpublished:
        engine.rounds.timers.cancel(round_, stream.plan.wait_ms)
    for pending in stream.held.values():
        engine.outcomes.timers.cancel(pending, stream.plan.hold_ms)


def reset(engine: Engine, name: str) -> None:
    """Forget what a stream's learners have learned. Its open rounds and its settled targets stay."""
    if (stream := engine.streams.get(name)) is None:
        return
    engine.outcomes.release(stream, everything=True)
    engine.rounds.publish_all(stream)
    engine.rounds.compute()
    for learner in stream.learners.values():
        learner.experts, learner.state = (), stream.plan.method.blank
        engine.changes[learner.key] = learner
    _score_only(engine, stream, stream.rounds.values())


def _place(engine: Engine, record: Record) -> None:
    if isinstance(record, Head):
        record.horizons = shared(record.horizons)
        engine.streams[record.stream] = Stream(record, engine.plans.match(record.stream))
        return
    stream = engine.streams[record.stream]
    record.stream, plan = stream.head.stream, stream.plan
    if isinstance(record, Page):
        stream.pages.append(record)
    elif isinstance(record, Learner):
        record.experts, record.expected = shared(record.experts), shared(record.expected - plan.excluded)
        if record.signature == plan.method.signature:
            record.signature = plan.method.signature  # One copy for all.
        stream.learners[record.horizon] = record
    elif isinstance(record, Round):
        stream.rounds[record.key], stream.serial = record, max(stream.serial, record.serial)
        if record.unpublished:
            engine.rounds.postpone(stream, record, engine.now_ms)
    else:
        stream.serial = max(stream.serial, record.serial)
        (stream.held if record.held else stream.unmatched)[record.target] = record
        if record.held:
            engine.outcomes.timers.start(record, plan.hold_ms, engine.now_ms)


def _change_policy(engine: Engine, stream: Stream, learner: Learner) -> str:
    method, old = stream.plan.method, msgspec.json.decode(learner.signature, type=Settings)
    new = method.settings
    if not method.shares_ledger(old):
        learner.experts = ()
    learner.state, learner.signature = method.adopt(learner.state, old, learner.experts), method.signature
    engine.changes[learner.key] = learner
    rounds = [round_ for round_ in stream.rounds.values() if round_.horizon == learner.horizon]
    if not method.shares_ledger(old):
        _abandon(engine, stream, rounds)
        return f"the loss changed from {old.loss} to {new.loss}, or its levels did: all starts afresh"
    if not method.shares_state(old) or old.intervals != new.intervals:
        _score_only(engine, stream, rounds)
    if not method.shares_state(old):
        return f"the rule changed from {old.rule} to {new.rule}, or `gradient` did: the weights start afresh"
    return f"the parameters of {new.rule} changed: the weights are kept"


def _score_only(engine: Engine, stream: Stream, rounds: Iterable[Round]) -> None:
    for round_ in rounds:
        if isinstance(round_.memo, bytes) and round_.memo:
            width, _ = stream.plan.shape.flatten(round_.forecasts, ())
            round_.memo = stream.plan.method.adopt_memo(round_.memo, width)
            engine.changes[round_.key] = round_


def _abandon(engine: Engine, stream: Stream, rounds: Iterable[Round]) -> None:
    """Empty rounds whose forecasts were made for another loss. They stay open, so that their revisions count on."""
    for round_ in rounds:
        round_.forecasts, round_.passes, round_.declared, round_.memo = {}, None, False, b""
        engine.changes[round_.key] = round_
        engine.tally.dropped["round"] += 1
    for pending in [*stream.held.values(), *stream.unmatched.values()]:
        (stream.held if pending.held else stream.unmatched).pop(pending.target)
        engine.outcomes.timers.cancel(pending, stream.plan.hold_ms)
        engine.changes[pending.key] = None
        settled.remember(stream, pending.target, pending.value, engine.now_ms, engine.changes)
