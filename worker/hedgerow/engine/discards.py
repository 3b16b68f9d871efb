"""What a change of policy would throw away, found before it does."""

from collections.abc import Iterable
from typing import Final

from hedgerow.engine.policy_change import differences, old_settings, suits
from hedgerow.engine.state import Horizon, Stream
from hedgerow.rules.method import Method

NAMED_STREAMS: Final = 10  # For each change.

Discards = dict[str, list[str]]  # Each change with what it costs, and the streams that it hits.


def discards_in(streams: Iterable[Stream]) -> Discards:
    """The streams are as they were stored, and have today's plans."""
    discards: Discards = {}
    for stream in streams:
        costs = {_cost(horizon, stream.plan.method) for horizon in stream.horizons.values()} - {""}
        if stream.open_rounds > stream.plan.open_rounds:
            costs.add(f"`open_rounds` is {stream.plan.open_rounds}, which discards the open rounds beyond it")
        for cost in sorted(costs):
            discards.setdefault(cost, []).append(stream.stream)
    return discards


def describe(discards: Discards) -> str:
    return ". ".join([f"In {_listed(streams)}: {cost}" for cost, streams in discards.items()])


def refusal(discards: Discards) -> str:
    return (
        f"these policies would discard what is stored. {describe(discards)}. Check that --config names the "
        "deployment's file. If the change is meant, run `hedgerow run --accept-policy-change` once"
    )


def _cost(horizon: Horizon, method: Method) -> str:
    """Empty where nothing is lost."""
    learner = horizon.learner
    if learner.method.signature == method.signature:
        return ""
    old = old_settings(learner.method, method)
    new = method.settings
    lost: list[str] = []
    if method.shares_state(old):
        if old.intervals != new.intervals and learner.intervals_scored():
            lost.append("what the intervals have learned")
        if old.thresholds and not new.thresholds and learner.ledger.rounds:
            lost.append("what the thresholds have learned")
    else:
        if horizon.experts.size:
            lost.append("the weights and regret")
        if any(each.forecasts.awake and not suits(old, new, each.forecasts) for each in horizon.rounds.values()):
            lost.append("the open rounds' forecasts")
    return f"{differences(old, new)}, which discards {' and '.join(lost)}" if lost else ""


def _listed(streams: list[str]) -> str:
    names = ", ".join([repr(name) for name in sorted(streams)[:NAMED_STREAMS]])
    more = len(streams) - NAMED_STREAMS
    return f"{names} and {more} more" if more > 0 else names
