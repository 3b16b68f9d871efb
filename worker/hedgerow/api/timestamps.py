"""Timestamps for a combiner's events. It reads no clock, and yet its state may come from a worker, or go to one."""

from collections.abc import Iterable

from hedgerow.engine import Arrival, Engine
from hedgerow.events.types import RejectedError

# For a command that names no target. The engine then takes each stream's last outcome for the present.
UNDATED = Arrival(1, is_undated=True)


def arrival_for(engine: Engine, name: str, targets: Iterable[str | int]) -> Arrival:
    """An arrival that misses none of the targets' deadlines and gates, and within that follows their advice.

    Its timestamp is no later than the stream's others, so a worker's next events come after it.
    """
    view = engine.view(name)
    plan = engine.plans.match(name) if view is None else view.plan
    timestamp = 1  # The engine takes 0 for never.
    deadlines = []
    for target in targets:
        try:
            moment = plan.read_target(target)
        except RejectedError:  # The engine refuses it, unless the order of a curve's local times makes it clear.
            continue
        if moment.deadline is not None:
            deadlines.append(moment.deadline)
        for round_ in () if view is None else view.rounds_at(moment.target):
            timestamp = max(timestamp, round_.opened_at)
            if round_.deadline is not None:
                deadlines.append(round_.deadline)
        if plan.has_gate and moment.timed:
            horizons = list(plan.policy.gate) if isinstance(plan.policy.gate, dict) else [""]
            deadlines += filter(None, (plan.gate_at(horizon, moment.target) for horizon in horizons))
    return Arrival(min(timestamp, *deadlines) if deadlines else timestamp, is_undated=True)
