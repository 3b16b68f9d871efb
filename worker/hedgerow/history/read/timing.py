"""When each row's advice happens, so that none sees an outcome too soon."""

from dataclasses import replace

import numpy as np

from hedgerow.history.read.cells import Cells, Ints, Mask
from hedgerow.history.read.horizons import infer_horizons
from hedgerow.history.read.hub import hub_step
from hedgerow.history.read.layout import ColumnLayout
from hedgerow.history.read.options import ReadOptions, count
from hedgerow.history.read.rows import Rows
from hedgerow.history.read.steps import TimeSpan, earlier, horizon_leads, infer_step, parse_span, spell_duration
from hedgerow.history.read.times import NONE, Times


def advice_times(cells: Cells, layout: ColumnLayout, rows: Rows, options: ReadOptions) -> Ints:
    """The time just after which each row's advice happens. The first note says it in words."""
    timed = rows.target.timed
    step = None if options.step is None else parse_span(options.step, "--step", timed)
    lag = lag_of(options, timed)
    is_due = options.earlier is not None and options.earlier.counts_steps(rows.stream.names)
    if is_due and not layout.roles.keys() & {"cutoff", "horizon", "reference"}:
        _add_empty_cutoffs(cells, layout, rows)
    if "cutoff" in rows.times and infer_horizons(cells, rows, step, is_due):
        layout.roles.pop("horizon", None)

    cutoff, at_cutoff = _cutoffs(cells, layout, rows, options)
    uncut = rows.advised if cutoff is None else rows.advised & cutoff.empty
    implied, otherwise = _implied_cutoffs(cells, layout, rows, uncut, step, options)
    times = _less(implied, lag)
    if cutoff is not None:
        times = np.where(cutoff.empty, times, _less(cutoff, lag))
    if "horizon" in layout.roles or cutoff is not None:
        _check_leaks(cells, layout, rows, times >= rows.target.values, uncut)

    if not (without := int(uncut.sum())):
        note = f"Advice happens {at_cutoff}." + ("" if options.delay is None else " The delay is not used.")
    elif without >= rows.advised.sum():
        note = f"Advice happens {otherwise}."
    else:
        note = f"Advice happens {at_cutoff}, or {otherwise} in the {count(without, 'row')} with no cutoff."
    if options.lag is not None:
        note += f" Outcomes arrive {spell_duration(options.lag)} after their target."
    cells.notes.insert(0, note)
    return times


def lag_of(options: ReadOptions, timed: bool) -> TimeSpan | None:
    return None if options.lag is None else parse_span(options.lag, "--lag", timed, may_be_zero=True)


def _add_empty_cutoffs(cells: Cells, layout: ColumnLayout, rows: Rows) -> None:
    """So that the forecasts count as those of the future, which they must be."""
    if rows.outcome is not None:
        problem = "is the outcome of a forecast whose horizon is unknown: add a column for its cutoff or its horizon"
        cells.refuse(rows.advised & ~np.isnan(rows.outcome), layout.column("outcome"), problem)
    rows.times["cutoff"] = replace(rows.target, values=np.full(len(rows.advised), NONE))


def _less(times: Times, lag: TimeSpan | None) -> Ints:
    return times.values if lag is None else earlier(times, lag).values


def _cutoffs(cells: Cells, layout: ColumnLayout, rows: Rows, options: ReadOptions) -> tuple[Times | None, str]:
    if "cutoff" in rows.times or "reference" not in rows.times:
        return rows.times.get("cutoff"), "just after its cutoff"
    reference = rows.times["reference"]
    cutoff = earlier(reference, hub_step(cells, layout, rows.times, options) or TimeSpan())
    cutoff.values = np.where(reference.empty, NONE, cutoff.values)
    return cutoff, "one step before its reference date"


def _implied_cutoffs(
    cells: Cells, layout: ColumnLayout, rows: Rows, uncut: Mask, step: TimeSpan | None, options: ReadOptions
) -> tuple[Times, str]:
    """For the rows that have no cutoff, from their horizon and the delay."""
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
