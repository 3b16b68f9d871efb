"""Deciding when each row's advice happens, so that no forecast sees an outcome too soon.

A row's *cutoff* is the last time whose outcome its forecast could have seen, and its advice happens just after that.
The cutoff comes from its own column, or a hub's reference date, or the row's horizon, or `--delay`. With none of those
it is the policy's gate, or else just before the target. Where a target has several cutoffs and no horizon, the horizons
are inferred from them.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hedgerow.engine.policy import Policy
from hedgerow.history.read.arrays import Ints, Mask, last_up_to, order_by, starts
from hedgerow.history.read.gates import NO_GATE, at_the_gate, gate_timestamps, gates_of
from hedgerow.history.read.layout.columns import ColumnLayout
from hedgerow.history.read.layout.hub import hub_step
from hedgerow.history.read.options import ReadOptions, count
from hedgerow.history.read.sources.cells import Cells
from hedgerow.history.read.values.names import Names
from hedgerow.history.read.values.rows import Rows
from hedgerow.history.read.values.steps import (
    TimeSpan,
    count_steps,
    earlier,
    horizon_leads,
    infer_step,
    parse_span,
    spell_duration,
)
from hedgerow.history.read.values.times import NONE, Times


class Timing(NamedTuple):
    """When each row's advice happens. `Advices` describes the fields."""

    time: Ints
    timestamp: Ints | None


def advice_times(
    cells: Cells, layout: ColumnLayout, rows: Rows, options: ReadOptions, policies: Sequence[Policy]
) -> Timing:
    """Decide when each row's advice happens. A sentence that says so becomes the first note."""
    timed = rows.target.timed
    step = None if options.step is None else parse_span(options.step, "--step", timed)
    lag = lag_of(options, timed)
    is_due = options.earlier is not None and options.earlier.counts_steps(rows.stream.names)
    if is_due and not layout.roles.keys() & {"cutoff", "horizon", "reference"}:
        _add_empty_cutoffs(cells, layout, rows)
    if "cutoff" in rows.times and _infer_horizons(cells, rows, step, is_due):
        layout.roles.pop("horizon", None)

    cutoff, at_cutoff = _cutoffs(cells, layout, rows, options)
    uncut = rows.advised if cutoff is None else rows.advised & cutoff.empty
    gates = gates_of(rows, policies)
    gated = uncut & (gates is not None and options.delay is None and gates != NO_GATE)
    if step is not None and gated.any():
        gated &= ~horizon_leads(rows.horizon, step, timed)[1]  # A horizon that counts steps gives a cutoff.
    implied, otherwise = _implied_cutoffs(cells, layout, rows, uncut & ~gated, step, options)
    if gates is not None and gated.any():
        implied = at_the_gate(implied, rows.target, gates, gated)
        otherwise = "at its gate" if gated[uncut].all() else f"at its gate where it has one, and else {otherwise}"
    times = _less(implied, lag)
    if cutoff is not None:
        times = np.where(cutoff.empty, times, _less(cutoff, lag))
    if "horizon" in layout.roles or cutoff is not None:
        _check_leaks(cells, layout, rows, times >= rows.target.values, uncut)

    if not (without := int(uncut.sum())):
        note = f"Each forecast counts as sent {at_cutoff}." + (
            "" if options.delay is None else " The delay is not used."
        )
    elif without >= rows.advised.sum():
        note = f"Each forecast counts as sent {otherwise}."
    else:
        note = (
            f"Each forecast counts as sent {at_cutoff}, or {otherwise} in the {count(without, 'row')} with no cutoff."
        )
    if options.lag is not None:
        note += f" Outcomes arrive {spell_duration(options.lag)} after their target."
    cells.notes.insert(0, note)
    if gates is None:
        return Timing(times, None)
    cutoffs = implied.values if cutoff is None else np.where(cutoff.empty, implied.values, cutoff.values)
    return Timing(times, gate_timestamps(cutoffs, times, gates))


def lag_of(options: ReadOptions, timed: bool) -> TimeSpan | None:
    return None if options.lag is None else parse_span(options.lag, "--lag", timed, may_be_zero=True)


def _add_empty_cutoffs(cells: Cells, layout: ColumnLayout, rows: Rows) -> None:
    """Give an instalment empty cutoffs, so that its forecasts get horizons as those of the future do."""
    if rows.outcome is not None:
        problem = "is the outcome of a forecast whose horizon is unknown: add a column for its cutoff or its horizon"
        cells.refuse(rows.advised & ~np.isnan(rows.outcome), layout.column("outcome"), problem)
    rows.times["cutoff"] = replace(rows.target, values=np.full(len(rows.advised), NONE))


def _less(times: Times, lag: TimeSpan | None) -> Ints:
    return times.values if lag is None else earlier(times, lag).values


def _cutoffs(cells: Cells, layout: ColumnLayout, rows: Rows, options: ReadOptions) -> tuple[Times | None, str]:
    """The cutoffs that the table gives, if any, and the words for them."""
    if "cutoff" in rows.times or "reference" not in rows.times:
        return rows.times.get("cutoff"), "just after its cutoff"
    reference = rows.times["reference"]
    cutoff = earlier(reference, hub_step(cells, layout, rows.times, options) or TimeSpan())
    cutoff.values = np.where(reference.empty, NONE, cutoff.values)
    return cutoff, "one step before its reference date"


def _implied_cutoffs(
    cells: Cells, layout: ColumnLayout, rows: Rows, uncut: Mask, step: TimeSpan | None, options: ReadOptions
) -> tuple[Times, str]:
    """The cutoffs that follow from each row's horizon and the delay, and the words for them."""
    target = rows.target
    with_horizon = uncut & rows.horizon.where(bool)
    by_step = step is not None and bool(with_horizon.any())
    delay = None if options.delay is None else parse_span(options.delay, "--delay", target.timed, may_be_zero=by_step)
    spelled = "" if options.delay is None else spell_duration(options.delay)
    cutoff = earlier(target, delay or TimeSpan(1))
    words = f"{spelled or 'just'} before its target"
    can_leak = options.earlier is None or options.outcomes is not None or _has_outcomes(layout, rows)
    if not with_horizon.any() or not (can_leak or delay or step):
        return cutoff, words

    column = layout.column("horizon")
    leads, known = horizon_leads(rows.horizon, step or infer_step(rows.stream.codes, target), target.timed)
    if delay is None:
        problem = (
            "is a horizon with no cutoff, so later outcomes could leak into it: "
            "add a cutoff, or give --step for horizons that count steps, or --delay"
        )
        cells.refuse(with_horizon & ~(known & by_step), column, problem)
    at_lead = earlier(target, leads)
    if not by_step:
        problem = (
            f"is a horizon whose lead is longer than --delay {spelled}, so it would see the future: "
            "give --step, the time that one unit of horizon stands for, so that each horizon has its own cutoff"
        )
        cells.refuse(with_horizon & (at_lead.values < cutoff.values), column, problem)
        return cutoff, words
    stepped = earlier(at_lead, delay or TimeSpan())
    if not known[uncut].all():
        stepped.values = np.where(known, stepped.values, cutoff.values)
        stepped.wall = np.where(known, stepped.wall, cutoff.wall)
        stepped.dates = False
    steps = f"its horizon times {spell_duration(options.step or '')}"
    return stepped, f"{steps}{f', and {spelled} more,' if spelled else ''} before its target"


def _has_outcomes(layout: ColumnLayout, rows: Rows) -> bool:
    return "outcome" in layout.roles and (rows.outcome is None or not np.isnan(rows.outcome).all())


def _check_leaks(cells: Cells, layout: ColumnLayout, rows: Rows, leaks: Mask, uncut: Mask) -> None:
    """Refuse advice that would come after its own outcome. In a hub such rows are usual, and are left out."""
    leaks &= rows.advised
    if "reference" in rows.times and "cutoff" not in rows.times:
        if leaks.any():
            cells.notes.append(f"Left out: {count(int(leaks.sum()), 'row')} whose target was already observed.")
            rows.advised = rows.advised & ~leaks
        return
    advice = "if outcomes arrive late, say how late with --lag"
    if "cutoff" in layout.roles:
        problem = "is not before the row's target, so the forecast could have seen its outcome"
        cells.refuse(leaks & ~uncut, layout.column("cutoff"), f"{problem}: give the last time that it saw, or {advice}")
    if "horizon" in layout.roles:
        cells.refuse(leaks, layout.column("horizon"), f"is a horizon that could have seen its own outcome: {advice}")


def _infer_horizons(cells: Cells, rows: Rows, step: TimeSpan | None, is_due: bool) -> bool:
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
    """The step between a stream's targets. If it has only one, its cutoffs or the other streams stand in."""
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
