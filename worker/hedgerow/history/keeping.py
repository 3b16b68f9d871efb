"""Which of a history's revisions come too late for a policy's `keep`, and what `keep` they need.

A replay asks before any engine has seen the history. So the settled targets are given to the engine's own `Retention`,
in the order in which they arrive, and that says which are still kept.
"""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from hedgerow.engine import Retention, days_back
from hedgerow.engine.policy import Plans
from hedgerow.engine.records import Reach
from hedgerow.events import limits
from hedgerow.history.read.arrays import Ints, Mask, group_of
from hedgerow.history.read.model import History, Outcomes
from hedgerow.history.read.options import count


@dataclass
class Unkept:
    """The revisions of forecast targets that are no longer kept when they arrive."""

    among: Mask
    """Which of the releases they are."""
    reach: Reach | None = None
    """The least `keep` that would have covered them all."""

    def warnings(self) -> list[str]:
        if self.reach is None:
            return []
        fix = f"`{self.reach.setting()}` in the policy would learn them all"
        if not self.reach.timed and self.reach.length > limits.MOST_KEPT_TARGETS:
            fix = f"They need `{self.reach.setting()}`, and the most is {limits.MOST_KEPT_TARGETS:,}"
        return [f"Not learned: {count(int(self.among.sum()), 'revision')} of targets that are no longer kept. {fix}."]


def find_unkept(history: History, outcomes: Outcomes, plans: Plans) -> Unkept:
    """Go through the releases of a whole history, as an engine with these plans would."""
    unkept = Unkept(np.zeros(len(outcomes.target), bool))
    if not outcomes.is_revision.any():
        return unkept
    rounds = _rounds_at(history, outcomes)
    order = _arrival(outcomes)
    order = order[rounds[order] > 0]
    streams = outcomes.stream[order]
    for code in np.unique(outcomes.stream[outcomes.is_revision]).tolist():
        releases = order[streams.searchsorted(code) : streams.searchsorted(code + 1)]
        plan = plans.match(history.streams[code])
        _follow_stream(unkept, Retention(plan.keep), releases, outcomes, rounds, history.timed)
    return unkept


def keeping_least(plans: Plans, outcomes: Outcomes) -> Plans:
    """Plans that learn these outcomes alike, and keep little more than that takes."""
    if plans.derivations:  # A late reading or an outcome of its own may correct a derived stream.
        return plans
    # Twice, since a target whose first release is rejected is settled by a revision, up to that many targets later.
    enough = 2 * _furthest_revision(outcomes)
    return Plans(
        [
            replace(plan.policy, keep=enough) if enough < plan.keep.least_timed or not enough else plan.policy
            for plan in plans.all
        ]
    )


def _follow_stream(
    unkept: Unkept, retention: Retention, releases: Ints, outcomes: Outcomes, rounds: Ints, timed: bool
) -> None:
    ordinals: dict[int, int] = {}
    newest = -(2**63)
    for release, target, its_rounds in zip(
        releases.tolist(), outcomes.target[releases].tolist(), rounds[releases].tolist(), strict=True
    ):
        if target not in ordinals:
            ordinals[target] = retention.settled
            retention.add(target, its_rounds, timed)
            newest = max(newest, target)
        elif ordinals[target] < retention.kept_from:
            reach = days_back(target, newest) if timed else Reach(retention.settled - ordinals[target], False)
            unkept.among[release] = True
            unkept.reach = reach.further(unkept.reach)


def _arrival(outcomes: Outcomes) -> Ints:
    """The releases' positions by stream, in the order in which they arrive. Revisions win a tie."""
    return np.lexsort([~outcomes.is_revision, outcomes.time, outcomes.stream])


def _rounds_at(history: History, outcomes: Outcomes) -> Ints:
    """For each release, at how many horizons its target was forecast."""
    streams = np.append(history.streams_of_rounds(), outcomes.stream)
    targets = np.append(history.rounds.target, outcomes.target)
    order = np.lexsort([targets, streams])
    groups = np.empty(len(order), np.int64)
    groups[order] = group_of(np.append(True, (np.diff(streams[order]) | np.diff(targets[order])) != 0))
    rounds = len(history.rounds.target)
    return np.bincount(groups[:rounds], minlength=len(groups))[groups[rounds:]]


def _furthest_revision(outcomes: Outcomes) -> int:
    """The most targets that a stream settles from a target's first release up to one of its revisions."""
    is_first = ~outcomes.is_revision
    if is_first.all():
        return 0
    settled = np.zeros(len(is_first), np.int64)
    arrival = _arrival(outcomes)
    settled[arrival] = is_first[arrival].cumsum()
    return int((1 + settled - settled[is_first][group_of(is_first)])[~is_first].max())
