"""Gives a history the rounds of its totals and periods, so that every table, score and chart covers them too.

Which rounds those are depends on what the engine makes of the parts. So a first run finds them, and each is added with
one advice from the expert `parts`. That advice is there to be scored. Later runs make their own, and are not fed it.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hedgerow.engine import PARTS
from hedgerow.engine.policy import REFRESH, Plans
from hedgerow.history.backtest.feed import find_derived_rounds
from hedgerow.history.read.arrays import Floats, Ints, starts
from hedgerow.history.read.model import Advices, History, Outcomes, Rounds, spans

NO_ROW = -1  # In the source, for a round that only parts make.


def with_derived(history: History, plans: Plans) -> History:
    """The history itself, if nothing is derived from it."""
    if not plans.derivations:
        return history
    found = [each for each in find_derived_rounds(history, plans) if not each.horizon.startswith(REFRESH)]
    if not found:
        return history
    keys = [(each.stream, each.horizon or None) for each in found]
    streams = sorted({*history.streams, *(stream for stream, _ in keys)})
    experts = sorted({*history.experts, PARTS})
    learners = sorted({*history.learners, *keys}, key=_order_of_learners(history, keys))

    # The history's rounds, and then the derived ones. One that is in both becomes one round, with the history's row.
    old = history.rounds
    learner = np.append(_places(history.learners, learners)[old.learner], _places(keys, learners))
    target = np.append(old.target, [each.target for each in found])
    order = np.lexsort([target, learner])
    is_first = starts(learner[order], target[order])[1]
    new_round = np.empty(len(order), np.int64)
    new_round[order] = is_first.cumsum() - 1
    firsts = order[is_first]
    outcome = np.append(old.outcome, np.full(len(found), np.nan))
    rounds = Rounds(learner[firsts], target[firsts], outcome[firsts], np.append(old.row, [NO_ROW] * len(found))[firsts])

    # Likewise the advice. The sum goes last in its round, so it replaces any that an exported history has.
    given = history.advice
    round_ = np.append(new_round[given.round], new_round[len(old.target) :])
    order = np.argsort(round_, kind="stable")
    entries, sizes = spans(np.append(given.start, given.start[-1] + 1 + np.arange(len(found))), order)
    expert = np.append(_places(history.experts, experts)[given.expert], [experts.index(PARTS)] * len(found))
    advice = Advices(
        round=round_[order],
        time=np.append(given.time, rounds.target[new_round[len(old.target) :]])[order],
        start=np.append(0, sizes.cumsum()),
        expert=expert[entries].astype(np.min_scalar_type(-len(experts))),
        forecast=np.vstack([given.forecast, [[each.forecast] for each in found]])[entries],
        timestamp=None if given.timestamp is None else np.append(given.timestamp, [0] * len(found))[order],
    )
    outcomes: Outcomes = replace(history.outcomes, stream=_places(history.streams, streams)[history.outcomes.stream])
    zones = dict(zip(history.streams, history.timezones, strict=True))
    return replace(
        history,
        streams=streams,
        timezones=[zones.get(name) or plans.timezone_of(name) for name in streams],
        experts=experts,
        learners=learners,
        rounds=rounds,
        advice=advice,
        outcomes=outcomes,
        baselines={name: _spread(rows, new_round, len(rounds.target)) for name, rows in history.baselines.items()},
        from_parts=order >= len(given.round),
    )


def _order_of_learners(history: History, added: list[tuple[str, str | None]]) -> Callable[[Any], tuple[str, int]]:
    """A key that sorts by stream, and within it keeps the order that the history has, or in which rounds came."""
    ranks = {learner: rank for rank, learner in enumerate(dict.fromkeys([*history.learners, *added]))}
    return lambda learner: (learner[0], ranks[learner])


def _spread(rows: Floats, new_round: Ints, rounds: int) -> Floats:
    """Move a table with a row for each of the history's rounds to their new places. The other rows are empty."""
    table = np.full((rounds, *rows.shape[1:]), np.nan)
    table[new_round[: len(rows)]] = rows
    return table


def _places(items: Sequence[Any], among: Sequence[Any]) -> Ints:
    places = {item: place for place, item in enumerate(among)}
    return np.array([places[item] for item in items], np.int64)
