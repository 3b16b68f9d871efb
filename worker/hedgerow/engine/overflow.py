"""What makes way when a stream reaches a limit."""

from heapq import heapify, heappop

from mypy_extensions import i64

from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.roster import NOBODY
from hedgerow.engine.rounds import Round
from hedgerow.engine.state import Horizon, Stream


def furthest_past(stream: Stream) -> Round:
    """The open round with the lowest target. The caller must close it."""
    drops = stream.ensure_drops()
    if drops.queue is None:
        drops.queue = [(round_.target, round_.serial, round_.horizon) for round_ in stream.rounds()]
        heapify(drops.queue)
    while True:
        target, serial, name = heappop(drops.queue)
        horizon = stream.horizons.get(name)
        round_ = None if horizon is None else horizon.rounds.get(target)
        if round_ is not None and round_.serial == serial:
            return round_


def longest_unscored(stream: Stream) -> Horizon:
    """The horizon that has gone longest without an outcome, among those with no open round if there are any."""
    return min(stream.horizons.values(), key=_claim_to_stay)


def longest_silent(horizon: Horizon, forecasts: Forecasts, count: i64) -> set[str]:
    """So many of a learner's experts, and none who is awake in this round."""
    names = horizon.experts.names
    awake = set(forecasts.newcomers(NOBODY))
    last_awake = horizon.learner.ledger.last_awake
    by_silence = sorted([(name in awake, last_awake[row], row) for row, name in enumerate(names)])
    return {names[row] for _, _, row in by_silence[:count]}


def _claim_to_stay(horizon: Horizon) -> tuple[bool, bool, int]:
    return bool(horizon.rounds), bool(horizon.scored_at), horizon.scored_at or 0
