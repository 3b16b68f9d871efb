"""Putting stored records back into an engine, and taking streams out of one."""

from collections import Counter
from collections.abc import Iterable
from operator import attrgetter

from hedgerow.engine import settled
from hedgerow.engine.engine import Engine
from hedgerow.engine.policy_change import follow_policy, start_afresh
from hedgerow.engine.records import Head, Learner, Page, Pending, Record, Round
from hedgerow.engine.roster import shared
from hedgerow.engine.stream import Stream

# The parts of a large import must outlive a crash, like all that the offsets have passed. So they wait in the state,
# as the unmatched outcomes of a stream that no event can name.
STAGE = ""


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
        for consequence in follow_policy(engine, stream) if head.stream != STAGE else ():
            consequences[consequence] += 1
    return consequences


def overwrite(engine: Engine, head: Head, records: list[Record]) -> Counter[str]:
    """Put these records, the head among them, in the place of all that their stream has."""
    engine.rounds.compute()
    before = engine.streams.get(head.stream)
    published = {round_.key: round_.revisions for round_ in before.rounds.values()} if before else {}
    delete(engine, head.stream)
    head.origin = None  # A partition of the topics that it came from.
    for record in records:
        engine.changes.write(record)
        if isinstance(record, Round) and published.get(record.key, 0) > record.revisions:
            # No revision may appear twice, and the prediction that is scored must be the last that readers saw.
            record.revisions, record.unpublished = published[record.key], True
    return load(engine, records)


def delete(engine: Engine, name: str) -> None:
    """Forget a stream altogether."""
    engine.rounds.compute()
    if (stream := engine.streams.pop(name, None)) is None:
        return
    for record in stream.records():
        engine.changes.erase(record)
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
    start_afresh(engine, stream)


def _place(engine: Engine, record: Record) -> None:
    if isinstance(record, Head):
        record.horizons = shared(record.horizons)
        engine.streams[record.stream] = Stream(record, engine.plans.match(record.stream))
        return
    stream = engine.streams[record.stream]
    record.stream, plan = stream.head.stream, stream.plan
    if isinstance(record, Page):
        stream.pages.append(record)
        stream.last_page = record
    elif isinstance(record, Learner):
        record.experts, record.expected = shared(record.experts), shared(record.expected - plan.excluded)
        if record.signature == plan.method.signature:
            record.signature = plan.method.signature  # One copy for all.
        stream.learners[record.horizon] = record
    elif isinstance(record, Round):
        stream.rounds[record.place], stream.serial = record, max(stream.serial, record.serial)
        record.experts = shared(record.experts)
        if record.unpublished:
            engine.rounds.postpone(stream, record, engine.now_ms)
    else:
        stream.serial = max(stream.serial, record.serial)
        (stream.held if record.held else stream.unmatched)[record.target] = record
        if record.held:
            engine.outcomes.timers.start(record, plan.hold_ms, engine.now_ms)
