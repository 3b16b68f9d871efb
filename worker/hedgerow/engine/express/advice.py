"""Advice that opens a round, or adds experts to one that waits for them."""

from collections.abc import Iterator, Sequence

from hedgerow.engine.engine import Engine
from hedgerow.engine.express.lanes import UNREADABLE, admit, read
from hedgerow.engine.records import PACKED, Place, Round
from hedgerow.engine.roster import NOBODY, roster_of
from hedgerow.engine.stream import NEVER
from hedgerow.events import limits
from hedgerow.events.types import PlainAdvice

_WORTH_COLUMNS = 3  # Events.

Events = Sequence[PlainAdvice | None]


def advise(engine: Engine, events: Events, stamps: Sequence[int], origin: int) -> Iterator[int]:
    """Take what it can. It yields the index of any other event, which must be dealt with before it goes on."""
    index = 0
    while index < len(events):
        if events[index] is not None:
            if len(events) - index >= _WORTH_COLUMNS:
                index = _take_whole_rounds(engine, events, stamps, origin, index)
            index = _take_parts(engine, events, stamps, origin, index)
        if index < len(events):
            yield index
            index += 1


def _take_whole_rounds(engine: Engine, events: Events, stamps: Sequence[int], origin: int, start: int) -> int:
    """Events that each hold all of a round's advice, from the same experts as the first. Returns where it stopped."""
    find, written, first = engine.streams.get, engine.changes.written, events[start]
    if first is None or (stream := find(first.stream)) is None:
        return start
    learner = stream.learners.get("" if first.horizon is None else str(first.horizon))
    if learner is None or not 0 < len(first.forecasts) == len(learner.experts):
        return start
    plan, roster, spelled, most_rounds = stream.plan, roster_of(learner.experts), first.target, limits.OPEN_ROUNDS
    (target, deadline, lane), rounds, states = read(spelled, plan, origin), [], []
    experts, names, size, pick, pack = roster.experts, roster.names, roster.size, roster.pick, roster.pack
    if not plan.expected <= names:
        return start

    for advice, stamp in zip(events[start:], stamps[start:], strict=True):
        if advice is None or (stream := find(advice.stream)) is None or stream.plan is not plan:
            break
        if advice.target != spelled:
            target, deadline, its_lane = read(spelled := advice.target, plan, origin)
            if its_lane != lane:
                break
        if (stream.lane != lane and not admit(stream, lane)) or target <= stream.frontier:
            break
        place: Place = target
        if (label := advice.horizon) is None:
            learner = stream.unlabelled
        else:
            learner, place = stream.learners.get(str(label)), (target, str(label))
        if learner is None or learner.experts is not experts or learner.expected is not names:
            break
        if len(advice.forecasts) != size or place in stream.rounds or len(stream.rounds) >= most_rounds:
            break
        try:
            row = pack(*pick(advice.forecasts))
        except KeyError:
            break
        stream.serial = serial = stream.serial + 1
        in_time = deadline if NEVER < deadline >= stamp else None
        # By position, as keywords are slow: it is published once, has no memo yet, and is packed.
        stream.rounds[place] = round_ = Round(
            learner.stream, target, learner.horizon, label, serial, stamp, PACKED, None, in_time, advice.complete,
            False, 1, b"", experts, row,
        )  # fmt: skip
        written[round_] = True
        rounds.append(round_)
        states.append(learner.state)

    if rounds:
        engine.rounds.batches[plan].predict_new(roster, bool(lane % 2), rounds, states)
    return start + len(rounds)


def _take_parts(engine: Engine, events: Events, stamps: Sequence[int], origin: int, start: int) -> int:
    """Events with any of a learner's experts. Returns where it stopped."""
    find, written, rounds = engine.streams.get, engine.changes.written, engine.rounds
    spelled, plan, (target, deadline, lane) = object(), engine.plans.all[0], UNREADABLE
    experts, names, most_rounds, most_experts = NOBODY.experts, NOBODY.names, limits.OPEN_ROUNDS, limits.EXPERTS
    for index in range(start, len(events)):
        if (advice := events[index]) is None or (stream := find(advice.stream)) is None:
            return index
        if advice.target != spelled or stream.plan is not plan:
            spelled, plan = advice.target, stream.plan
            target, deadline, lane = read(advice.target, plan, origin)
        if (stream.lane != lane and not admit(stream, lane)) or target <= stream.frontier:
            return index
        place: Place = target
        if (label := advice.horizon) is None:
            learner = stream.unlabelled
        else:
            learner, place = stream.learners.get(str(label)), (target, str(label))
        if learner is None:
            return index
        if learner.experts is not experts:
            experts, names = learner.experts, roster_of(learner.experts).names
        if not (forecasts := advice.forecasts) or not names.issuperset(forecasts):
            return index

        in_time = deadline if NEVER < deadline >= stamps[index] else None
        if (round_ := stream.rounds.get(place)) is None:
            if len(stream.rounds) >= most_rounds:
                return index
            stream.serial, stamp, known = stream.serial + 1, stamps[index], forecasts
            round_ = Round(learner.stream, target, learner.horizon, label, stream.serial, stamp, known, None, in_time)
            stream.rounds[place], written[round_] = round_, True
        elif (
            round_.unpublished
            and round_.deadline == in_time
            and not round_.passes
            and len(known := round_.forecasts) + len(forecasts) <= most_experts
            and known.keys().isdisjoint(forecasts)
        ):
            known |= forecasts
            written.setdefault(round_, False)
        else:
            return index

        if advice.complete:
            round_.declared = True
        expected = plan.expected or learner.expected
        if round_.declared or (len(known) >= len(expected) > 0 and known.keys() >= expected):
            rounds.publish(stream, round_, True)
        elif not round_.unpublished:
            rounds.postpone(stream, round_, engine.now_ms)
    return len(events)
