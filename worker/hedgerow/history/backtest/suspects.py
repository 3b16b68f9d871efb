"""Looking for faults in a history's forecasts that its scores would not show.

Each check judges one learner's latest rounds at a time, and the learners then vote. Only a sample of the learners is
judged, so the checks cost little however large the history is, and one odd stream raises no alarm.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hedgerow.history.backtest.losses import perfect_predictions
from hedgerow.history.backtest.panel import ScoredPanel, panel_of, scored_learners
from hedgerow.history.backtest.run import Run
from hedgerow.history.read.arrays import Floats, Ints
from hedgerow.history.read.model import History
from hedgerow.history.read.options import count, listed

LEARNERS_JUDGED = 50
MOST_ROUNDS = 2000
FEWEST_ROUNDS = 8
MOST_NAMED = 5

COPY_SHARE_OF_ERROR = 0.15  # Near-copies differ by less than this share of their errors,
COPY_SHARE_OF_VARIATION = 0.06  # and by less than this share of how much their forecasts vary.
COPY_EXPERTS = 200  # Every pair is compared, so only this many experts are, over this many rounds.
COPY_ROUNDS = 200

SHIFT_GAIN = 0.8  # Shifted forecasts fit "much better" if their error falls below this share.
SHIFT_ROUNDS = 20
LONGEST_SHIFT = 2  # In steps. Summer time in Europe is two hours from UTC.


@dataclass
class _Sample:
    """One learner's latest scored rounds."""

    panel: ScoredPanel
    forecasts: dict[str, Floats]
    """By expert, a row for each round, with NaN where the expert slept. Experts with too few rounds are left out."""


def suspicions(history: History, run: Run) -> Iterator[str]:
    """A sentence for each kind of fault that most of the sampled learners show."""
    covariates: Counter[str] = Counter()
    copies: Counter[tuple[str, str]] = Counter()
    shifts: Counter[tuple[str, int]] = Counter()
    judged: Counter[str] = Counter()
    for sample in _samples(history, run):
        judged.update(sample.forecasts.keys())
        if "expert" not in history.columns:  # In a long file, each row says that it is a forecast.
            covariates.update(_covariates(sample))
        copies.update(_near_copies(sample))
        shifts.update(_shifts(history, sample))

    if names := sorted(name for name, votes in covariates.items() if 2 * votes > judged[name]):
        yield (
            f"These columns look like covariates and not forecasts: {listed(names)}. "
            "They were combined like any expert. To leave them out, name each real forecast with --expert."
        )
    if groups := _groups([pair for pair, votes in copies.items() if 2 * votes > min(judged[name] for name in pair)]):
        named = "; ".join(map(listed, groups[:MOST_NAMED]))
        others = f"; and {count(len(groups) - MOST_NAMED, 'more group')}" if groups[MOST_NAMED:] else ""
        yield (
            f"These experts are near-copies of each other: {named}{others}. A model that is sent several times gets "
            "several votes, so try keeping one of each group."
        )
    shifted = sorted(key for key, votes in shifts.items() if 2 * votes > judged[key[0]])
    for shift in sorted({shift for _, shift in shifted}):
        yield (
            f"The forecasts of {listed([name for name, own in shifted if own == shift])} fit the outcomes much better "
            f"{count(abs(shift), 'step')} {'later' if shift > 0 else 'earlier'} than their targets say. Check that "
            "both use one timezone, and that both name a period by its start, or both by its end."
            + ("" if shift > 0 else " If so, these forecasts do little more than repeat an earlier outcome.")
        )


def _samples(history: History, run: Run) -> Iterator[_Sample]:
    learners = scored_learners(history, run)
    for learner in learners[:: math.ceil(len(learners) / LEARNERS_JUDGED) or 1]:
        every = history.rounds_of(learner)
        scored = every.start + np.flatnonzero(run.scored(every))[-MOST_ROUNDS:]
        if len(scored) < FEWEST_ROUNDS:
            continue
        panel = panel_of(history, run, slice(scored[0], scored[-1] + 1))
        if panel.policy.shape == "vote":  # With only two answers, sound experts often agree.
            continue
        round_ = np.arange(len(panel.rounds)).repeat(np.diff(panel.start))
        by_expert = np.split(np.argsort(panel.expert, kind="stable"), np.bincount(panel.expert).cumsum()[:-1])
        forecasts = {}
        for name, entries in zip(panel.experts, by_expert, strict=True):
            if len(entries) >= FEWEST_ROUNDS:
                forecasts[name] = np.full((len(panel.rounds), panel.forecasts.shape[1]), np.nan)
                forecasts[name][round_[entries]] = panel.forecasts[entries]
        yield _Sample(panel, forecasts)


def _covariates(sample: _Sample) -> Iterator[str]:
    """The columns that hold something else than forecasts, such as a temperature beside a load.

    Such a column errs far more than the best one, and more than a constant would. Unlike a forecast that is only
    biased, it does not follow the outcome up and down either.
    """
    if sample.panel.policy.shape != "number":
        return
    misses = {name: rows[:, 0] - sample.panel.outcomes for name, rows in sample.forecasts.items()}
    errors = {name: _typical(miss) for name, miss in misses.items()}
    least = min(errors.values(), default=0)
    for name, miss in misses.items():
        spread = _variation(sample.panel.outcomes[~np.isnan(miss)])
        is_poor = spread > 0 and errors[name] > max(1.2 * spread, 3 * least)
        if is_poor and _variation(miss) >= 0.8 * spread:
            yield name


def _near_copies(sample: _Sample) -> Iterator[tuple[str, str]]:
    """The pairs of experts who forecast mostly the same rounds, and say almost the same in them.

    Where outcomes are mostly chance, as in football, all good forecasts lie close together beside their errors. So a
    copy must also be close beside how much its forecasts vary from round to round.
    """
    panel = sample.panel
    latest = slice(-COPY_ROUNDS, None)
    width = panel.forecasts.shape[1]
    columns = sorted({0, width // 2, width - 1}) if panel.policy.shape == "quantiles" else list(range(width))
    awake = {name: ~np.isnan(rows[latest, 0]) for name, rows in sample.forecasts.items()}
    names = sorted(sorted(awake, key=lambda name: -awake[name].sum())[:COPY_EXPERTS])
    names = [name for name in names if awake[name].sum() >= FEWEST_ROUNDS]
    table = np.array([sample.forecasts[name][latest][:, columns] for name in names])
    truth = perfect_predictions(panel.policy, panel.forecasts, panel.outcomes[latest])
    errors = np.array([_typical(rows - truth) for rows in table])
    variations = np.array([_typical(rows - np.nanmedian(rows, axis=0)) for rows in table])
    allowed = np.minimum(COPY_SHARE_OF_ERROR * errors, COPY_SHARE_OF_VARIATION * variations)
    rounds = np.array([awake[name].sum() for name in names])
    for i, name in enumerate(names):
        later = slice(i + 1, None)
        gaps = np.abs(table[later] - table[i]).mean(axis=2)
        shared = (~np.isnan(gaps)).sum(axis=1)
        is_close = np.nansum(gaps, axis=1) < np.minimum(allowed[later], allowed[i]) * shared
        overlaps = (shared >= FEWEST_ROUNDS) & (2 * shared > np.maximum(rounds[later], rounds[i]))
        yield from ((name, names[later][j]) for j in np.flatnonzero(is_close & overlaps))


def _groups(pairs: list[tuple[str, str]]) -> list[list[str]]:
    """Join the pairs that share a name."""
    group_of: dict[str, set[str]] = {}
    for first, second in pairs:
        if second not in group_of.get(first, ()):
            joined = group_of.get(first, {first}) | group_of.get(second, {second})
            group_of |= dict.fromkeys(joined, joined)
    return sorted(sorted(group) for name, group in group_of.items() if name == min(group))


def _shifts(history: History, sample: _Sample) -> Iterator[tuple[str, int]]:
    """The experts whose forecasts fit another target's outcome much better, each with the steps to that target.

    A sound forecast that is made shortly ahead also fits an earlier outcome best, since it leans on that outcome. So a
    fit to an earlier one counts only if the forecast was made well before it. Where the history does not say when
    forecasts were made, it counts only if no expert does better than to repeat the last outcome.
    """
    panel = sample.panel
    if panel.policy.shape == "classes" or len(panel.rounds) < SHIFT_ROUNDS:
        return
    targets = history.rounds.target[panel.rounds]
    step = float(np.median(np.diff(targets)))
    reach = LONGEST_SHIFT + 1  # One step further shows that the fit gets worse again.
    nearby = {shift: _outcomes_at(targets, panel.outcomes, shift, step) for shift in range(-reach, reach + 1)}
    is_surrounded = ~np.isnan(sum(nearby.values()))
    found = {}
    beats_repeating = False
    for name, rows in sample.forecasts.items():
        judged = is_surrounded & ~np.isnan(rows[:, 0])
        if judged.sum() < SHIFT_ROUNDS:
            continue
        # An offset is left out of the errors: in a rising series, a forecast that is too high would seem early.
        forecasts = rows[judged, rows.shape[1] // 2]
        errors = {shift: _variation(forecasts - outcomes[judged]) for shift, outcomes in nearby.items()}
        luck = 1 / math.sqrt(len(forecasts))  # About the share by which chance alone can lower an error.
        beats_repeating |= errors[0] < (1 - luck) * _variation((nearby[-1] - nearby[0])[judged])
        best = min(errors, key=errors.__getitem__)
        if abs(best) < reach and errors[best] < SHIFT_GAIN * errors[0]:
            found[name] = best
    made = history.advice.time[history.advice.round.searchsorted(panel.rounds, side="right") - 1]
    steps_ahead = round(np.median(targets - made) / step)  # With no cutoff and no delay, this is 0.
    for name, shift in found.items():
        if shift > 0 or steps_ahead > reach or (steps_ahead == 0 and not beats_repeating):
            yield name, shift


def _outcomes_at(targets: Ints, outcomes: Floats, shift: int, step: float) -> Floats:
    """For each target, the outcome that many steps later. NaN where a gap or an end comes between."""
    other = (np.arange(len(targets)) + shift).clip(0, len(targets) - 1)
    is_there = np.abs(targets[other] - targets - shift * step) < step / 4  # Months and local days vary in length.
    return np.where(is_there, outcomes[other], np.nan)


def _variation(values: Floats) -> float:
    """How far the values usually lie from their median."""
    return _typical(values - np.median(values[~np.isnan(values)]))


def _typical(deviations: Floats) -> float:
    """The mean size, less the largest twentieth, so that a few glitches do not count. NaN is passed over."""
    sizes = np.sort(np.abs(deviations[~np.isnan(deviations)]))
    return float(sizes[: math.ceil(0.95 * len(sizes))].mean())
