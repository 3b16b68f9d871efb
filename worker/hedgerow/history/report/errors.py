"""Each forecaster's errors, as sums that add up over horizons and streams."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.engine.policy import Policy
from hedgerow.history.backtest.losses import round_losses
from hedgerow.history.backtest.panel import panel_of, vectors
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.scores import MEAN, MEDIAN, Role
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History

HOURS = 24
QUARTER_HOUR = 900_000_000  # In microseconds. Every timezone's offset is a multiple of it.


@dataclass
class Errors:
    moments: Floats
    """The rounds; their errors, absolute errors and squares; the outcomes that are not 0, and the errors over them."""
    by_hour: Floats
    """The rounds in each hour of the day, and their losses."""

    def __add__(self, other: "Errors") -> "Errors":
        return Errors(self.moments + other.moments, self.by_hour + other.by_hour)

    def accuracy(self) -> list[float]:
        """RMSE, MAE, MAPE and bias."""
        rounds, errors, sizes, squares, nonzero, shares = self.moments
        with np.errstate(invalid="ignore"):
            return [np.sqrt(squares / rounds), sizes / rounds, shares / nonzero, errors / rounds]


ErrorsByForecaster = dict[tuple[Role, str], Errors]


def add_errors(total: ErrorsByForecaster, more: ErrorsByForecaster) -> None:
    for key, errors in more.items():
        total[key] = total[key] + errors if key in total else errors


def measure_errors(history: History, runs: Sequence[Run], learner: int, hours: Ints) -> ErrorsByForecaster:
    """`hours` has the hour of the day of each of the history's rounds."""
    panel = panel_of(history, runs[0], history.rounds_of(learner))
    stream, _ = history.learners[learner]
    combinations: dict[tuple[Role, str], Floats] = {}
    for run in runs:
        policy = run.plans.match(stream).policy
        combinations["rule", policy.rule] = vectors(history, policy, run.values[panel.rounds])
    combinations["baseline", MEAN] = panel.means()
    combinations["baseline", MEDIAN] = panel.medians()

    keys = [*combinations, *(("expert", name) for name in panel.experts)]
    every = np.arange(len(panel.rounds))
    round_ = np.concatenate([np.tile(every, len(combinations)), every.repeat(np.diff(panel.start))])
    who = np.concatenate(
        [np.arange(len(combinations)).repeat(len(every)), len(combinations) + panel.expert.astype(int)]
    )
    forecasts = np.concatenate([*combinations.values(), panel.forecasts])
    outcomes = panel.outcomes[round_]

    losses = round_losses(panel.policy, forecasts, outcomes)
    cell = HOURS * who + hours[panel.rounds][round_]
    by_hour = [_sums(cell, terms, HOURS * len(keys)).reshape(-1, HOURS) for terms in (~np.isnan(losses), losses)]
    errors = _points(panel.policy, forecasts) - outcomes
    shares = np.abs(errors / np.where(outcomes, outcomes, np.nan))
    terms = (~np.isnan(errors), errors, np.abs(errors), errors**2, ~np.isnan(shares), shares)
    moments = [_sums(who, term, len(keys)) for term in terms]
    return dict(zip(keys, map(Errors, np.stack(moments, axis=1), np.stack(by_hour, axis=1)), strict=True))


def local_hours(history: History) -> Ints:
    """Each round's hour of the day in its stream's timezone. All are 0 where targets are integers or dates."""
    hours = np.zeros(len(history.rounds.target), np.int64)
    if not history.timed or history.dates:
        return hours
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    for zone in set(history.timezones):
        chosen = (np.array(history.timezones) == zone)[history.stream_of][history.rounds.learner]
        quarters, position = np.unique(history.rounds.target[chosen] // QUARTER_HOUR, return_inverse=True)
        times = (epoch + timedelta(minutes=15 * quarter) for quarter in quarters.tolist())
        hours[chosen] = np.array([time.astimezone(ZoneInfo(zone)).hour for time in times])[position]
    return hours


def _points(policy: Policy, forecasts: Floats) -> Floats:
    """The number or the median, where forecasts have one."""
    if policy.shape == "number":
        return forecasts[:, 0]
    if 0.5 in policy.quantiles:
        return forecasts[:, policy.quantiles.index(0.5)]
    return np.full(len(forecasts), np.nan)


def _sums(groups: Ints, terms: ArrayLike, size: int) -> Floats:
    return np.asarray(np.bincount(groups, np.nan_to_num(terms), size), float)
