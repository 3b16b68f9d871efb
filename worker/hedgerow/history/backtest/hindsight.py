"""The best fixed convex mix of a learner's experts, in hindsight.

The weights that would have lost least, had they been kept for the whole history, are found by a numerical search
(BFGS). No live combiner could know them beforehand, so they are a yardstick and not a rival that could be deployed.

Learners of one size are searched side by side, so that thousands of short streams share each call into numpy.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hedgerow.events import limits
from hedgerow.history.backtest.losses import round_losses, slopes
from hedgerow.history.backtest.panel import ScoredPanel
from hedgerow.history.read.arrays import Floats

TRIALS = 2000
TRIALS_FOR_A_STEP = 30
TOLERANCE = 1e-7  # A search ends once a few steps in a row gain less than this share of the loss.
BATCH_NUMBERS = 500_000
SPARSEST_NUMBERS = 50_000_000  # The largest table that is made for experts who are asleep nine times in ten.


def can_search(panel: ScoredPanel) -> bool:
    """Whether the search fits in memory, and has a slope to follow, which votes do not give."""
    cells = len(panel.experts) * len(panel.rounds) * panel.forecasts.shape[1]
    fits = cells <= max(SPARSEST_NUMBERS, 10 * panel.forecasts.size)
    return fits and panel.policy.shape != "vote" and len(panel.experts) <= limits.EXPERTS


def best_mix_losses(panels: Mapping[int, ScoredPanel], guesses: Mapping[int, Floats]) -> dict[int, float]:
    """Each panel's least loss under fixed weights. Its search starts from its guess, in which no weight may be 0."""
    alike = defaultdict(list)
    for key, panel in panels.items():
        alike[id(panel.policy), len(panel.experts), len(panel.rounds).bit_length()].append(key)
    losses: dict[int, float] = {}
    for keys in alike.values():
        first = panels[keys[0]]
        size = 1 + BATCH_NUMBERS // (len(first.experts) * (first.outcomes.size + len(first.experts)))
        for batch in (keys[at : at + size] for at in range(0, len(keys), size)):
            mixes = _Mixes([panels[key] for key in batch], np.array([guesses[key] for key in batch]))
            with np.errstate(all="ignore"):  # A trial that overflows is too long a step, and is refused.
                losses.update(zip(batch, _least_losses(mixes).tolist(), strict=True))
    return losses


class _Mixes:
    """The loss as a function of `x`. The weights are `guess * x**2`, which needs no constraint.

    The first axis of each array is the learner.
    """

    def __init__(self, panels: Sequence[ScoredPanel], guess: Floats) -> None:
        rounds = max(len(panel.rounds) for panel in panels)
        tables = [panel.table(rounds) for panel in panels]
        table = np.array(tables) if len(tables) > 1 else tables[0][None]
        asleep = np.isnan(table)
        table[asleep] = 0
        self.guess = guess
        self._policy = panels[0].policy
        self._table = table.reshape(*guess.shape, -1)
        self._awake = 1.0 - asleep[..., 0] if asleep.any() else np.ones((*guess.shape, 1))
        self._padding = np.asarray(asleep[..., 0].all(axis=1))
        self._outcomes = np.array([np.resize(panel.outcomes, rounds) for panel in panels])

    def keep(self, chosen: NDArray[np.bool_]) -> None:
        self.guess = self.guess[chosen]
        self._table = self._table[chosen]
        self._awake = self._awake[chosen]
        self._padding = self._padding[chosen]
        self._outcomes = self._outcomes[chosen]

    def loss_and_gradient(self, x: Floats) -> tuple[Floats, Floats]:
        """The weights are normalised over each round's awake experts."""
        weights = (self.guess * x**2)[:, None]
        mass = (weights @ self._awake).mT
        mixed = (weights @ self._table).reshape(*self._outcomes.shape, -1) / mass
        losses = round_losses(self._policy, mixed, self._outcomes)
        pull = slopes(self._policy, mixed, self._outcomes) / mass
        losses[self._padding] = pull[self._padding] = mixed[self._padding] = 0
        # Where no expert sleeps, one column of `_awake` stands for every round.
        dilution = np.reshape(pull * mixed, (len(x), mass[0].size, -1)).sum(axis=2)
        by_weight = _apply(self._table, pull.reshape(len(x), -1)) - _apply(self._awake, dilution)
        return losses.sum(axis=1), 2 * self.guess * x * by_weight


def _least_losses(mixes: _Mixes) -> Floats:
    """BFGS. Each step's length is bisected to the weak Wolfe conditions, which also serve losses with a kink."""
    x = np.ones(mixes.guess.shape)
    loss, gradient = mixes.loss_and_gradient(x)
    inverse = np.eye(len(x[0])) * 0.5 / np.linalg.norm(gradient, axis=1)[:, None, None]
    least = loss.copy()
    learner = np.arange(len(x))
    idle = np.zeros(len(x))
    fresh_search = (0, 1, np.inf, 0)
    searches = np.tile(fresh_search, (len(x), 1))
    for _ in range(TRIALS):
        short, length, long, trials = searches.T
        step = -_apply(inverse, gradient) * length[:, None]
        descent = np.vecdot(gradient, step)
        new_loss, new_gradient = mixes.loss_and_gradient(x + step)
        too_long = ~(new_loss <= loss + 1e-4 * descent)
        too_short = ~too_long & (np.vecdot(new_gradient, step) < 0.9 * descent)
        long[too_long] = length[too_long]
        short[too_short] = length[too_short]
        length[:] = np.minimum(4 * length, (short + long) / 2)
        trials += 1

        moved = ~too_long & ~too_short
        inverse[moved] += _bfgs_change(inverse[moved], step[moved], (new_gradient - gradient)[moved])
        idle[moved] = np.where(loss - new_loss < TOLERANCE * loss, idle + 1, 0)[moved]
        x[moved] += step[moved]
        gradient[moved] = new_gradient[moved]
        loss[moved] = new_loss[moved]
        searches[moved] = fresh_search
        least[learner] = np.fmin(least[learner], new_loss)

        going = (descent < 0) & (idle < 3) & (trials < TRIALS_FOR_A_STEP)
        if not going.any():
            break
        if not going.all():
            mixes.keep(going)
            state = (x, loss, gradient, inverse, learner, idle, searches)
            x, loss, gradient, inverse, learner, idle, searches = (array[going] for array in state)
    return least


def _bfgs_change(inverse: Floats, step: Floats, change: Floats) -> Floats:
    """What a step, and the change in the gradient over it, add to the estimate of the inverse Hessian."""
    image = _apply(inverse, change)
    curvature = np.vecdot(step, change)[:, None]
    stretch = 1 + np.vecdot(change, image)[:, None] / curvature
    half = step[:, :, None] * ((stretch * step / 2 - image) / curvature)[:, None]
    return np.asarray(half + half.mT)


def _apply(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[..., None])[..., 0]
