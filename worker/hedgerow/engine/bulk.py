"""An entrance by arrays, for a learner whose events are known in advance and in order.

It writes the tape that `Batch` would, many steps at once, so its numbers are the same to the last bit. It knows only
the plainest life of a round: one advice event with a number from each awake expert, then perhaps an outcome. The caller
sees to it that no event would be rejected and no limit reached.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.luck import draw
from hedgerow.engine.plans import Plan
from hedgerow.engine.records import Learner
from hedgerow.engine.tally import Tally
from hedgerow.events.types import RejectedError
from hedgerow.rules.base import Floats, Indices
from hedgerow.rules.driver import LEARN, PREDICT, STEP_HEAD


def accepts(plan: Plan, forecasts: Floats, outcomes: Floats) -> bool:
    """Whether the policy takes single numbers, and would reject none of these."""
    if plan.policy.shape not in ("number", "vote"):
        return False
    telling = np.unique if plan.policy.shape == "vote" else _extremes
    try:
        for forecast in telling(forecasts).tolist():
            plan.shape.read({"": forecast})
        for outcome in telling(outcomes).tolist():
            plan.shape.outcome(outcome)
    except RejectedError:
        return False
    return True


class Bulk:
    """One learner, from its start. `names` are those of every expert that it will meet, sorted."""

    def __init__(self, plan: Plan, stream: str, horizon: str, names: Sequence[str], tally: Tally) -> None:
        self.learner = Learner(stream, horizon, plan.method.signature, plan.method.blank)
        self._method, self._seed, self._names, self._tally = plan.method, plan.policy.seed, names, tally
        self._published = slice(1, 2 + 2 * len(plan.policy.intervals))  # Of a memo.
        self._columns: list[int] = []  # Of the learner's experts, among the names.
        self._open_targets, self._open_memos = np.empty(0, np.int64), np.empty((0, plan.method.memo_size(1)))

    def take(self, targets: Indices, forecasts: Floats, outcomes: Floats) -> Floats:
        """Take the next events. Each has its round's forecasts: a column for each name, with NaN for sleepers.

        Those whose outcome is NaN are advice. Returns a row for each of these: the prediction, then the intervals.
        """
        learner, predictions = self.learner, []
        while len(targets):
            newcomers, end = self._next_stretch(forecasts, ~np.isnan(outcomes))
            columns, names = self._columns + newcomers, tuple(self._names[column] for column in newcomers)
            state = self._method.welcome(learner.state, names) if names else learner.state
            memos = self._run(state, columns, targets[:end], forecasts[:end], outcomes[:end])
            if len(memos) < end:  # Predicting is pure, so newcomers join only with an outcome.
                self._columns, learner.experts, learner.state = columns, learner.experts + names, state
            predictions.append(memos[:, self._published])
            targets, forecasts, outcomes = targets[end:], forecasts[end:], outcomes[end:]
        return np.concatenate(predictions)

    def _next_stretch(self, forecasts: Floats, learns: NDArray[np.bool_]) -> tuple[list[int], int]:
        """The first event's newcomers, and how many events can run on the state that has welcomed them."""
        if len(self._columns) == len(self._names):
            return [], len(forecasts)
        new = ~np.isnan(forecasts)
        new[:, self._columns] = False
        fits = ~new[:, ~new[0]].any(axis=1)
        if new[0].any() and not learns[0]:  # That state is a copy, good only for predicting with these very newcomers.
            fits &= new[:, new[0]].all(axis=1) & ~learns
        return np.flatnonzero(new[0]).tolist(), len(new) if fits.all() else int(fits.argmin())

    def _run(
        self, state: bytearray, columns: list[int], targets: Indices, forecasts: Floats, outcomes: Floats
    ) -> Floats:
        """Run these events on the state. Returns their predictions' memos. See `driver` for the layouts."""
        predicts, forecasts = np.isnan(outcomes), forecasts[:, columns]
        asked, told = np.flatnonzero(predicts), np.flatnonzero(~predicts)
        opened = np.concatenate([self._open_targets, targets[asked]])
        order = opened.argsort(kind="stable")
        closed = order[opened.searchsorted(targets[told], sorter=order)]
        row = closed - len(self._open_targets)  # Among this run's results. An earlier run's memo goes on the tape.
        step_end, memo_at, memo_size = STEP_HEAD + len(columns), 2 + len(columns), self._open_memos.shape[1]

        steps = np.zeros((len(targets), step_end))
        heads = steps.view(np.int64)
        heads[:, 0], heads[:, 2], steps[:, 4] = np.where(predicts, PREDICT, LEARN), 1, outcomes
        steps[asked, 4] = self._draws(targets[asked]) if self._method.rule.random else 0
        heads[told, 3] = np.where(row < 0, -1, row * (memo_at + memo_size) + memo_at)
        steps[:, STEP_HEAD:] = forecasts
        tape = _splice(steps, told[row < 0], self._open_memos[closed[row < 0]])
        results = self._method.run(tape, [state], len(asked) * (memo_at + memo_size))
        results = results.reshape(len(asked), memo_at + memo_size)

        self._count_set_aside(columns, forecasts[asked], weights=results[:, 2:memo_at])
        still_open = np.ones(len(opened), bool)
        still_open[closed] = False
        self._open_targets = opened[still_open]
        self._open_memos = np.concatenate([self._open_memos, results[:, memo_at:]])[still_open]
        return results[:, memo_at:]

    def _draws(self, targets: Indices) -> list[float]:
        return [draw(self._seed, self.learner.stream, self.learner.horizon, target) for target in targets.tolist()]

    def _count_set_aside(self, columns: list[int], forecasts: Floats, weights: Floats) -> None:
        if (unused := np.isnan(weights) & ~np.isnan(forecasts)).any():
            counts = zip(columns, unused.sum(axis=0).tolist(), strict=True)
            self._tally.set_aside.update({self._names[column]: count for column, count in counts if count})


def _splice(steps: Floats, after: Indices, memos: Floats) -> bytes:
    """The steps in a row, with a memo after each of the chosen ones."""
    if not len(after):
        return steps.tobytes()
    return np.insert(steps.ravel(), np.repeat((after + 1) * steps.shape[1], memos.shape[1]), memos.ravel()).tobytes()


def _extremes(numbers: Floats) -> Floats:
    """A loss refuses a number only for lying outside a range, or for being zero."""
    if not len(numbers):
        return numbers
    return numbers[[numbers.argmin(), numbers.argmax(), np.abs(numbers).argmin()]]
