"""A history as the events that warm a deployment up."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.policy import Plans, Policy, policy_for
from hedgerow.events.types import Advice, Outcome
from hedgerow.history.events import Timeline, sift
from hedgerow.history.keeping import find_unkept
from hedgerow.history.policies import fit
from hedgerow.history.read.model import History
from hedgerow.history.read.options import quote


def replay_events(
    history: History, policies: Sequence[Policy] = (), publish: bool = False
) -> Iterator[tuple[int, Advice | Outcome, bool]]:
    """Each event with its stamp, and whether it is quiet.

    That is advice for a round that the history itself settles, or an outcome that it goes on to revise.
    """
    plans = Plans(fit(history, policies, {}))
    their_plans = {name: plans.match(name) for name in history.streams}
    settled = ~np.isnan(history.rounds.outcome[history.advice.round])
    superseded = _superseded(history, ~settled)
    is_provisional = np.roll(history.outcomes.is_revision, -1)
    for chunk in Timeline(history).chunks():
        for position, stamp, event in zip(chunk.positions.tolist(), chunk.stamps, chunk.events, strict=True):
            if isinstance(event, Outcome):
                yield stamp, event, bool(is_provisional[position - len(settled)])
                continue
            event.complete = bool(settled[position])  # Live experts may yet add to a round that is left open.
            for expert in superseded.get(position, ()):
                del event.forecasts[expert]
            for part in sift(event, their_plans[event.stream]):
                yield stamp, part, event.complete and not publish


def _superseded(history: History, left_open: NDArray[np.bool_]) -> dict[int, list[str]]:
    """By advice, the experts who later change their forecast in a round left open.

    Those forecasts are not sent, or a second replay would change the round there and back, and predict it anew.
    """
    advice, superseded = history.advice, defaultdict(list)
    last: dict[tuple[int, int], bytes | None] = {}  # None once another forecast was met.
    revised = left_open & (np.bincount(advice.round)[advice.round] > 1)
    for position in reversed(np.flatnonzero(revised).tolist()):
        for entry in range(advice.start[position], advice.start[position + 1]):
            key, forecast = (advice.round[position], advice.expert[entry]), advice.forecast[entry].tobytes()
            if last.setdefault(key, forecast) != forecast:
                last[key] = None
                superseded[position].append(history.experts[advice.expert[entry]])
    return superseded


def settled_targets(history: History) -> dict[str, list[int]]:
    """By stream, those that have an outcome."""
    targets: dict[str, list[int]] = defaultdict(list)
    for stream, target in zip(history.outcomes.stream.tolist(), history.outcomes.target.tolist(), strict=True):
        targets[history.streams[stream]].append(target)
    return targets


def misfits(history: History, policies: Sequence[Policy]) -> Iterator[str]:
    """Warnings of what workers with these policies cannot learn."""
    yield from find_unkept(history, history.outcomes, Plans(policies)).warnings()
    for name in history.streams if history.kind != "numbers" else ():
        if policy_for(policies, name).shape != history.kind:
            needs = 'loss = "log" or "brier"' if history.kind == "classes" else 'loss = "pinball" and `quantiles`'
            yield f"The worker's policy for {quote(name)} needs {needs}, or this advice becomes dead letters."
            return
