"""Stamps for a combiner's events. It reads no clock, and yet its state may come from a worker, or go to one."""

from collections.abc import Iterable

from hedgerow.engine.engine import Engine


def stamp_for(engine: Engine, name: str, targets: Iterable[str | int]) -> int:
    """One that misses none of the targets' deadlines, and within that follows all the advice that they have had.

    It is no later than the stream's other stamps, so a worker's next events come after it.
    """
    plan = engine.plan_of(name)
    stream = engine.streams.get(name)
    stamp = 1  # The engine takes 0 for never.
    deadlines = []
    for target in targets:
        moment = plan.read_target(target)
        if moment.deadline is not None:
            deadlines.append(moment.deadline)
        for round_ in () if stream is None else stream.rounds_at(moment.target):
            stamp = max(stamp, round_.stamp)
            if round_.deadline is not None:
                deadlines.append(round_.deadline)
    return min(stamp, *deadlines) if deadlines else stamp
