"""How many settled targets a history's revisions need kept, and which of them come too late for a policy's `keep`."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from hedgerow.engine.policy import Plans
from hedgerow.events import limits
from hedgerow.history.read.arrays import Ints, Mask, group_of, position_of
from hedgerow.history.read.model import History, Outcomes
from hedgerow.history.read.options import count


@dataclass
class Unkept:
    """The revisions of forecast targets that are no longer kept when they arrive."""

    among: Mask
    """Of the releases."""
    keep: int
    """The least that would have kept them all."""

    def warnings(self) -> list[str]:
        if not self.among.any():
            return []
        mend = f"`keep = {self.keep}` in the policy would learn them all"
        if self.keep > limits.MOST_KEPT_TARGETS:
            mend = f"They need `keep = {self.keep}`, and the most is {limits.MOST_KEPT_TARGETS:,}"
        return [f"Not learned: {count(int(self.among.sum()), 'revision')} of targets that are no longer kept. {mend}."]


def find_unkept(history: History, outcomes: Outcomes, plans: Plans) -> Unkept:
    if not outcomes.is_revision.any():
        return Unkept(outcomes.is_revision, 0)
    are_forecast = _are_forecast(history, outcomes)
    needs = _needs(outcomes, are_forecast)
    keeps = np.array([plans.match(stream).keep.targets for stream in history.streams])
    among = (needs > keeps[outcomes.stream]) & are_forecast
    return Unkept(among, int(needs[among].max(initial=0)))


def keeping_least(plans: Plans, outcomes: Outcomes) -> Plans:
    """Plans that learn these outcomes alike, and keep little more than that takes: a correction replays it all."""
    # Twice, since a target whose first release is rejected is settled by a revision, up to that many targets later.
    enough = 2 * int(_needs(outcomes, True).max(initial=0))
    return Plans(
        [
            replace(plan.policy, keep=enough) if enough < plan.keep.least_timed or not enough else plan.policy
            for plan in plans.all
        ]
    )


def _are_forecast(history: History, outcomes: Outcomes) -> Mask:
    """Which releases are of a target that has a round."""
    if not history.learners:  # An instalment of outcomes, whose rounds came earlier.
        return np.ones(len(outcomes.target), bool)
    streams = history.streams_of_rounds()
    order = np.lexsort([history.rounds.target, streams])
    return position_of(streams[order], history.rounds.target[order], outcomes.stream, outcomes.target) >= 0


def _needs(outcomes: Outcomes, counted: Mask | bool) -> Ints:
    """For each revision, how many counted targets its stream has settled by then, from its own on. Else 0."""
    is_first = ~outcomes.is_revision
    settled = np.zeros(len(is_first), np.int64)
    if is_first.all():
        return settled
    arrival = np.lexsort([is_first, outcomes.time, outcomes.stream])
    settled[arrival] = (is_first & counted)[arrival].cumsum()
    at_first_release = settled[is_first][group_of(is_first)]
    return np.where(is_first, 0, 1 + settled - at_first_release)
