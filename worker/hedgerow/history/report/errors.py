"""Each rival's errors beside the combination's over the same rounds, as sums that add up over horizons and streams."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.engine.policy import Policy
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.panel import ScoredPanel, vectors
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.scores import MEAN, MEDIAN, Role, baselines_in
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History

HOURS = 24


@dataclass
class Errors:
    moments: Floats
    """Six sums of errors (see `_moments`), each for the rival and then for the combination."""
    by_hour: Floats
    """For each hour of the day: the rounds, the rival's loss, and the combination's."""

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.moments + other.moments, self.by_hour + other.by_hour)

    def accuracy(self) -> dict[str, list[float]]:
        """Each measure, for the rival and then for the combination. NaN where forecasts have no number or median."""
        rounds, errors, sizes, squares, nonzero, shares = self.moments
        with np.errstate(invalid="ignore"):
            pairs = np.sqrt(squares / rounds), sizes / rounds, 100 * shares / nonzero, errors / rounds
        return {name: pair.tolist() for name, pair in zip(("RMSE", "MAE", "MAPE", "Bias"), pairs, strict=True)}


ErrorsByRival = dict[tuple[Role, str], Errors]


def add_errors(total: ErrorsByRival, more: ErrorsByRival) -> None:
    for key, errors in more.items():
        total[key] = total[key] + errors if key in total else errors


def measure_errors(
    history: History, runs: Sequence[Run], stream: str, panel: ScoredPanel, hours: Ints
) -> ErrorsByRival:
    """One learner's errors. `hours` has the hour of the day of each of the panel's rounds."""
    first, *others = runs
    every = np.arange(len(panel.rounds))
    rivals: dict[tuple[Role, str], tuple[Ints, Floats]] = {
        ("baseline", MEAN): (every, panel.means()),
        ("baseline", MEDIAN): (every, panel.medians()),
    }
    for name, rounds_and_forecasts in panel.excluded.items():
        rivals["expert", name] = rounds_and_forecasts
    for name, predicted in baselines_in(history, panel).items():
        rivals["baseline", name] = predicted
    for run in others:
        policy = run.plans.match(stream).policy
        shared = np.flatnonzero(run.scored(panel.rounds))
        rivals["rule", policy.rule] = shared, vectors(history, policy, run.values[panel.rounds[shared]])

    # Lay all rivals' forecasts end to end, each with its maker and its round, so that one pass sums them all.
    keys = [*rivals, *(("expert", name) for name in panel.experts)]
    sizes = [len(rounds) for rounds, _ in rivals.values()]
    maker = np.append(np.arange(len(rivals)).repeat(sizes), len(rivals) + panel.expert.astype(int))
    round_ = np.concatenate([*(rounds for rounds, _ in rivals.values()), every.repeat(np.diff(panel.start))])
    forecasts = np.concatenate([*(forecasts for _, forecasts in rivals.values()), panel.forecasts])
    outcomes = panel.outcomes[round_]

    cell = HOURS * maker + hours[round_]
    terms = None, round_losses(panel.policy, forecasts, outcomes), panel.losses[round_]
    by_hour = np.stack([np.bincount(cell, term, HOURS * len(keys)).reshape(-1, HOURS) for term in terms], axis=2)
    ours = _points(panel.policy, vectors(history, panel.policy, first.values[panel.rounds]))[round_]
    theirs = _points(panel.policy, forecasts)
    moments = np.stack([_moments(points, outcomes, maker, len(keys)) for points in (theirs, ours)], axis=2)
    return dict(zip(keys, map(Errors, moments, by_hour), strict=True))


def _moments(points: Floats, outcomes: Floats, maker: Ints, makers: int) -> Floats:
    """For each maker: its rounds; its errors, their sizes and their squares; and MAPE's rounds and relative errors."""
    errors = points - outcomes
    shares = np.abs(errors / np.where(outcomes, outcomes, np.nan))
    terms = ~np.isnan(errors), errors, np.abs(errors), errors**2, ~np.isnan(shares), shares
    return np.stack([np.bincount(maker, np.nan_to_num(term), makers) for term in terms], axis=1, dtype=float)


def _points(policy: Policy, forecasts: Floats) -> Floats:
    """Each forecast's number or median, or NaN if it has neither."""
    if policy.shape == "number":
        return forecasts[:, 0]
    if 0.5 in policy.quantiles:
        return forecasts[:, policy.quantiles.index(0.5)]
    return np.full(len(forecasts), np.nan)
