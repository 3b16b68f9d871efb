"""Inferring horizons, where a target appears under several cutoffs."""

from dataclasses import replace

import numpy as np

from hedgerow.history.read.cells import Cells, Ints, Mask
from hedgerow.history.read.groups import last_up_to, order_by, starts
from hedgerow.history.read.names import Names
from hedgerow.history.read.rows import Rows
from hedgerow.history.read.steps import TimeSpan, count_steps, infer_step


def infer_horizons(cells: Cells, rows: Rows, step: TimeSpan | None, is_due: bool) -> bool:
    """Make each row's horizon the number of steps from its cutoff to its target. Returns whether it did.

    Horizons that the file gives stand. If they count steps too, they are completed for forecasts of the future.
    `is_due` says that earlier instalments had such horizons, so that one cutoff is enough.
    """
    cutoff = rows.times["cutoff"]
    named = rows.horizon.where(bool)
    future = rows.advised & cutoff.empty & ~named
    if rows.outcome is not None:
        future &= np.isnan(rows.outcome)
    if not (future.any() if named.any() else is_due or _has_several_cutoffs(rows)):
        return False
    step = step or _step(rows)
    counts = np.maximum(count_steps(cutoff, rows.target, step), 1)
    given = np.array([int(name) if name.isdecimal() and len(name) < 10 else 0 for name in rows.horizon.names])
    if named.any() and (named & (cutoff.empty | (given[rows.horizon.codes] != counts))).any():
        return False
    wanted = (named if named.any() else ~cutoff.empty) | future
    if future.any():
        counts[future] = _date_the_future(rows, future, step)
        cells.notes.append("Rows with no cutoff and no outcome were forecast at their stream's last known target.")
    numbers, codes = np.unique(np.where(wanted, counts, 0), return_inverse=True)
    rows.horizon = Names([str(number or "") for number in numbers.tolist()], codes)
    cells.notes.append("A row's horizon is the number of steps from its cutoff to its target.")
    return True


def _has_several_cutoffs(rows: Rows) -> bool:
    cutoff = rows.times["cutoff"]
    keys = rows.stream.codes, rows.target.values, cutoff.values
    order = order_by(*keys, among=rows.advised & ~cutoff.empty)
    _, new_target, new_cutoff = starts(*(key[order] for key in keys))
    return bool((new_target != new_cutoff).any())


def _step(rows: Rows) -> TimeSpan:
    """That between a stream's targets, or if it has only one, that between its cutoffs, or the other streams'."""
    everyone = np.zeros(len(rows.advised), np.int64)
    step = infer_step(rows.stream.codes, rows.target)
    for stream, times in ((rows.stream.codes, rows.times["cutoff"]), (everyone, rows.target)):
        if np.any(unknown := (step.length == 0) & (step.months == 0)):
            other = infer_step(stream, times)
            step = TimeSpan(np.where(unknown, other.length, step.length), np.where(unknown, other.months, step.months))
    return step


def _date_the_future(rows: Rows, future: Mask, step: TimeSpan) -> Ints:
    """Give such rows as those of Nixtla's `forecast()` a cutoff, and return their horizons.

    The cutoff is the last earlier target that has a cutoff or an outcome. A stream with none starts at horizon 1.
    """
    stream = rows.stream.codes
    target = rows.target
    cutoff = rows.times["cutoff"]
    known = ~cutoff.empty if rows.outcome is None else ~cutoff.empty | ~np.isnan(rows.outcome)
    every = np.arange(len(stream))
    past = every[order_by(stream, target.values, among=known)]
    found = last_up_to(stream[past], target.values[past], stream[future], target.values[future] - 1)
    ahead = every[order_by(stream, target.values, among=future)]
    first = ahead[stream[ahead].searchsorted(stream[future])]
    is_new = found < 0
    origin = np.where(is_new, first, past[found]) if len(past) else first
    cutoff = rows.times["cutoff"] = replace(cutoff, values=cutoff.values.copy(), wall=cutoff.wall.copy())
    cutoff.values[future] = target.values[origin]
    cutoff.wall[future] = target.wall[origin]
    counts = count_steps(cutoff, target, step)[future] + is_new
    cutoff.values[future] -= is_new
    return np.asarray(np.maximum(counts, 1))
