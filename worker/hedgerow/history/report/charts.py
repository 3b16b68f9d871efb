"""The report's charts over time: forecasts and outcomes, weights, and regret.

Numbers are rounded here, once, and the page shows them as they come.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import ArrayLike

from hedgerow.events.spreadsheets import percent
from hedgerow.history.backtest.panel import ScoredPanel
from hedgerow.history.backtest.run import Run
from hedgerow.history.backtest.wording import MOST_DIGITS
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History, spans

MOST_LINES = 8  # A chart names no more experts or classes than this.
CHART_DIGITS = 6
HOUR = 3_600_000_000  # In microseconds.

Chart = dict[str, Any]
Lines = dict[str, Floats]
Bands = dict[str, tuple[Floats, Floats]]


class Charts:
    """Learners are given by their positions in the history. Weights and regret are drawn at up to `moments` targets."""

    def __init__(self, history: History, run: Run, moments: int) -> None:
        self._history = history
        self._run = run
        self._moments = moments
        self._clock = _clock_times(history)
        self._first_forecasts = history.advice.start[history.advice.round.searchsorted(np.arange(len(run.values) + 1))]
        # An expert has one colour throughout the page. The heaviest experts get the first, which differ most.
        heft = np.bincount(run.weighted + 1, np.abs(np.nan_to_num(run.weights)), len(history.experts) + 1)[1:]
        self._colours = np.argsort(np.argsort(-heft, kind="stable")).tolist()
        self._bounds: defaultdict[int, dict[int, float]] = defaultdict(dict)  # By learner, and by its rounds so far.
        for learner, noted in run.trail:
            if noted.regret_bound is not None:
                self._bounds[learner][noted.rounds] = noted.regret_bound
        self._bounded = {(one.stream, one.horizon): one.rounds for one in run.learners if one.regret_bound is not None}

    def hours(self, rounds: Ints) -> Ints:
        """Each round's hour of the day in its stream's timezone. All are 0 where targets are integers or dates."""
        has_hours = self._history.timed and not self._history.dates
        return self._clock[rounds] // HOUR % 24 if has_hours else np.zeros_like(rounds)

    def forecasts(self, learner: int, most: int) -> Chart:
        """The latest rounds' outcomes and predictions, in the form that suits their kind."""
        history = self._history
        run = self._run
        every = history.rounds_of(learner)
        span = slice(max(every.start, every.stop - most), every.stop)
        values = run.values[span]
        outcomes = run.outcomes[span]
        lines: Lines = {"prediction": values[:, 0]}
        bands: Bands = {f"{percent(level)}% interval": tuple(ends[span].T) for level, ends in run.bounds.items()}
        digits = CHART_DIGITS
        if history.kind == "classes":
            lines = {f"P({name})": values[:, i] for i, name in enumerate(history.components) if i < MOST_LINES}
            given = values[np.arange(len(values)), np.nan_to_num(outcomes).astype(np.int64)]
            outcomes = np.where(np.isnan(outcomes), np.nan, given)
        else:
            if history.kind == "quantiles":
                lines, bands = _fan(dict(zip(map(float, history.components), values.T, strict=True)))
            digits = digits_to_show_errors(next(iter(lines.values())), outcomes)
        stream, _ = history.learners[learner]
        return {
            "allRounds": every.stop - every.start,
            "targets": self._axis(span),
            # Probabilities and votes are about separate events, such as matches, so no line leads from one to the next.
            "joined": run.plans.match(stream).policy.shape in ("number", "quantiles"),
            "outcomes": rounded(outcomes, digits),
            "lines": [[name, rounded(line, digits)] for name, line in lines.items()],
            "bands": [[name, rounded(low, digits), rounded(high, digits)] for name, (low, high) in bands.items()],
            "spread": [rounded(edge, digits) for edge in self._spread(span)] if history.kind == "numbers" else None,
        }

    def weights(self, learner: int) -> Chart:
        """The weights that went into each target's prediction: the heaviest experts', and the sum of the others'."""
        run = self._run
        span = self._history.rounds_of(learner)
        predicted = span.start + np.flatnonzero(~np.isnan(run.values[span]).all(axis=1))
        rounds = predicted[self._sample(len(predicted))]
        entries, sizes = spans(self._first_forecasts, rounds)
        is_used = run.weighted[entries] >= 0
        experts, row = np.unique(run.weighted[entries][is_used], return_inverse=True)
        table = np.zeros((len(experts), len(rounds)))
        table[row, np.arange(len(rounds)).repeat(sizes)[is_used]] = run.weights[entries][is_used]

        named, rest = np.split(np.argsort(-np.abs(table).sum(axis=1), kind="stable"), [MOST_LINES])
        lines = [[self._history.experts[experts[i]], self._colours[experts[i]], table[i]] for i in named]
        lines.sort(key=lambda line: line[1])
        if len(rest):
            lines.append([f"{len(rest):,} more", None, table[rest].sum(axis=0)])
        return {
            "allRounds": len(predicted),
            "at": self._axis(rounds),
            "lines": [[name, colour, weights.round(3).tolist()] for name, colour, weights in lines],
        }

    def regret(self, panels: Mapping[int, ScoredPanel], best: str) -> Chart:
        """The combination's summed loss minus the best expert's and the mean's, over some learners of one stream."""
        rounds = np.concatenate([panel.rounds for panel in panels.values()])
        order = np.argsort(self._history.rounds.target[rounds], kind="stable")
        last_at_target = np.flatnonzero(np.append(np.diff(self._history.rounds.target[rounds[order]]), 1))
        drawn = last_at_target[self._sample(len(last_at_target))]
        to_best = np.concatenate([panel.regrets_against(best) for panel in panels.values()])
        to_mean = np.concatenate([panel.losses - panel.losses_of(panel.means()) for panel in panels.values()])
        return {
            "at": self._axis(rounds[order[drawn]]),
            "best": best,
            "toBest": rounded(to_best[order].cumsum()[drawn]),
            "toMean": rounded(to_mean[order].cumsum()[drawn]),
            "bound": self._bound(next(iter(panels)), rounds) if len(panels) == 1 else None,
        }

    def _bound(self, learner: int, scored: Ints) -> Chart | None:
        """The bound on the regret at each checkpoint, if one still covers all of the learner's rounds at the end."""
        if self._bounded.get(self._history.learners[learner]) != len(scored):
            return None
        bounds = self._bounds[learner]
        # A round stops counting once its outcome is corrected to a class that none of its forecasts named.
        reached = scored.take([rounds - 1 for rounds in bounds], mode="clip")
        return {"at": self._axis(reached), "values": rounded(list(bounds.values()))}

    def _spread(self, span: slice) -> list[Floats]:
        """Each round's lowest and highest forecast."""
        edges = self._first_forecasts[span.start : span.stop + 1]
        numbers = self._history.advice.forecast[edges[0] : edges[-1], 0]
        return [extreme.reduceat(numbers, edges[:-1] - edges[0]) for extreme in (np.minimum, np.maximum)]

    def _sample(self, size: int) -> Ints:
        """Evenly spaced positions, among them the first and the last."""
        return np.linspace(0, size - 1, min(size, self._moments)).round().astype(np.int64)

    def _axis(self, rounds: Ints | slice) -> Any:
        """The user's own integers, or local times in milliseconds."""
        return (self._clock[rounds] // (1000 if self._history.timed else 1)).tolist()


def rounded(numbers: ArrayLike, digits: int = CHART_DIGITS) -> list[float]:
    """Keep this many significant digits, and all digits before the decimal point. NaN reaches the page as null."""
    whole = 10**digits
    return [round(x, 0) if abs(x) >= whole else float(f"{x:.{digits}g}") for x in np.asarray(numbers, float).tolist()]


def digits_to_show_errors(predictions: Floats, outcomes: Floats) -> int:
    """The significant digits that leave four for a usual error, however large the outcomes are beside it."""
    missed = np.abs(predictions - outcomes) > 0
    if not missed.any():
        return MOST_DIGITS
    ratio = np.median(np.abs(outcomes[missed])) / np.median(np.abs(predictions - outcomes)[missed])
    return max(CHART_DIGITS, 4 + math.ceil(math.log10(np.clip(ratio, 1, 10 ** (MOST_DIGITS - 4)))))


def _clock_times(history: History) -> Ints:
    """Each round's target, moved by its timezone's offset, so that read as UTC it shows the local time."""
    times = history.rounds.target.copy()
    epoch = datetime(1970, 1, 1, tzinfo=UTC)
    microsecond = timedelta(microseconds=1)
    limits = [
        (day - epoch) // microsecond for day in (datetime(1, 1, 2, tzinfo=UTC), datetime(9999, 12, 30, tzinfo=UTC))
    ]
    for name in set(history.timezones) - {"UTC"} if history.timed else ():
        chosen = (np.array(history.timezones) == name)[history.streams_of_rounds()]
        # Clocks change only on a quarter of an hour, so one look-up serves all targets within it.
        quarters, position = np.unique(times[chosen].clip(*limits) // (HOUR // 4), return_inverse=True)
        zone = ZoneInfo(name)
        moments = (epoch + timedelta(minutes=15 * quarter) for quarter in quarters.tolist())
        offsets = [(moment.astimezone(zone).utcoffset() or timedelta()) // microsecond for moment in moments]
        times[chosen] += np.array(offsets, np.int64)[position]
    return times


def _fan(quantiles: dict[float, Floats]) -> tuple[Lines, Bands]:
    """The levels nearest to the median, and to the central 50% and 90%."""
    levels = [level for level, row in quantiles.items() if not np.isnan(row).all()] or list(quantiles)
    low, lower, middle, upper, high = (min(levels, key=lambda q: abs(q - aim)) for aim in (0.05, 0.25, 0.5, 0.75, 0.95))
    bands = {f"quantiles {a} to {b}": (quantiles[a], quantiles[b]) for a, b in ((low, high), (lower, upper)) if a < b}
    return {f"quantile {middle}": quantiles[middle]}, bands
