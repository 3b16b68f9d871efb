"""Reading a history: its rows are sorted into rounds, advice and outcomes, and checked against each other."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.policy import Policy
from hedgerow.events import limits
from hedgerow.history.read.cells import Cells, Ints
from hedgerow.history.read.layout import Layout, lay_out
from hedgerow.history.read.model import Advices, History, Outcomes, Rounds
from hedgerow.history.read.numbers import Floats
from hedgerow.history.read.options import HistoryError, ReadOptions, quote
from hedgerow.history.read.rows import Names, Rows, read_rows
from hedgerow.history.read.sources import open_cells
from hedgerow.history.read.times import NONE
from hedgerow.history.read.timing import advice_times

Mask = NDArray[np.bool_]


def read_history(source: Any, options: ReadOptions | None = None, policies: Sequence[Policy] = ()) -> History:
    """`source` is a path or a frame. The policies give each stream's timezone."""
    options = options or ReadOptions()
    with open_cells(source, options) as sheet:
        layout = lay_out(sheet.header, options)
        return _assemble(sheet, layout, read_rows(sheet, layout, options, policies), options)


def _assemble(sheet: Cells, layout: Layout, rows: Rows, options: ReadOptions) -> History:
    if not rows.advised.any():
        raise HistoryError("the history has no forecasts: every expert's cells are empty")
    if "horizon" in layout.roles and options.delay is None:
        _refuse_leaks(sheet, layout, rows)
    times, timing = advice_times(rows, options.delay)
    outcomes, outcome_of, repeats = _outcomes(sheet, layout, rows)
    ranked = rows.horizon.names == [""] and repeats and _rank_horizons(rows)

    learner = rows.stream.codes * len(rows.horizon.names) + rows.horizon.codes
    order = _sorted(np.flatnonzero(rows.advised), learner, rows.target.values, times)
    new_learner, new_round, new_advice = _changes(order, learner, rows.target.values, times)
    heads, firsts = order[new_round], order[new_advice]
    rounds = Rounds(_number(new_learner)[new_round], rows.target.values[heads], outcome_of[heads], rows.source[heads])
    forecasts = _forecasts(sheet, layout, rows, order, _number(new_advice))
    advice = Advices(_number(new_round)[new_advice], times[firsts], *forecasts)
    if (sizes := np.diff(advice.start)).max() > limits.EXPERTS:
        place = sheet.locate(int(rows.source[firsts[sizes.argmax()]]))
        raise HistoryError(f"{place}: its round has {sizes.max():,} experts, and the limit is {limits.EXPERTS:,}")
    streams, horizons = rows.stream.codes[order[new_learner]], rows.horizon.codes[order[new_learner]]
    return History(
        kind=layout.kind,
        columns={role: i for role, i in layout.roles.items() if not (ranked and role == "horizon")},
        components=_components(sheet, layout, rows),
        timed=rows.target.timed,
        dates=rows.target.dates,
        streams=rows.stream.names,
        timezones=rows.timezones,
        experts=rows.expert.names if rows.expert else list(layout.forecasts),
        learners=[
            (rows.stream.names[s], rows.horizon.names[h] or None) for s, h in zip(streams, horizons, strict=True)
        ],
        rounds=rounds,
        advice=advice,
        outcomes=outcomes,
        notes=[timing, *_notes(layout, rows, ranked)],
    )


def _refuse_leaks(sheet: Cells, layout: Layout, rows: Rows) -> None:
    problem = "is a horizon with no cutoff, so later outcomes could leak into it: add a cutoff, or give --delay"
    named = np.array([bool(name) for name in rows.horizon.names])[rows.horizon.codes]
    sheet.refuse(rows.advised & named & (rows.cutoff == NONE), layout.roles["horizon"], problem)


def _notes(layout: Layout, rows: Rows, ranked: bool) -> Iterator[str]:
    if ranked:
        yield "Targets appear under several cutoffs, so a row's horizon is its rank within its cutoff."
    if not rows.target.timed:
        yield "Targets are integers."
    if layout.unused:
        yield f"These columns are not used: {', '.join(map(quote, layout.unused))}."
    if rows.stream.names != ["default"] and "default" in rows.stream.names:
        yield "Rows that name no stream belong to the stream 'default'."


def _components(sheet: Cells, layout: Layout, rows: Rows) -> dict[str, str]:
    if layout.kind == "numbers":
        return {}
    return {name: sheet.header[i] for name, i in zip(rows.components, layout.forecasts.values(), strict=True)}


def _outcomes(sheet: Cells, layout: Layout, rows: Rows) -> tuple[Outcomes, Floats, bool]:
    """The outcomes; each row's, which another row may have given; and whether any target has several rows."""
    stream, target = rows.stream.codes, rows.target.values
    order = _sorted(np.arange(len(target)), stream, target)
    new_target = _changes(order, stream, target)[-1]
    known = ~np.isnan(rows.outcome[order])
    group, given = _number(new_target)[known], order[known]
    first = np.diff(group, prepend=-1) != 0
    if (clash := ~first[1:] & (np.diff(rows.outcome[given]) != 0)).any():
        at = clash.argmax()
        raise _disagreement(sheet, rows.source[given[at : at + 2]], layout.roles["outcome"], "stream and target")
    chosen, by_group, outcome_of = given[first], np.full(new_target.sum(), np.nan), np.empty(len(target))
    by_group[group[first]] = rows.outcome[chosen]
    outcome_of[order] = by_group[_number(new_target)]
    outcomes = Outcomes(stream[chosen], target[chosen], rows.outcome[chosen])
    return outcomes, outcome_of, not new_target.all()


def _rank_horizons(rows: Rows) -> bool:
    """Give each row its rank within its cutoff as its horizon, if some target has several cutoffs."""
    stream, target, cutoff = rows.stream.codes, rows.target.values, rows.cutoff
    order = _sorted(np.flatnonzero(rows.advised & (cutoff != NONE)), stream, target, cutoff)
    _, new_target, new_cutoff = _changes(order, stream, target, cutoff)
    if (new_target == new_cutoff).all():
        return False
    order = _sorted(np.flatnonzero(cutoff != NONE), stream, cutoff, target)
    _, new_cutoff, new_target = _changes(order, stream, cutoff, target)
    count = _number(new_target)
    ranks = np.zeros(len(target), np.int64)
    ranks[order] = 1 + count - count[new_cutoff][_number(new_cutoff)]
    rows.horizon = Names(["", *map(str, range(1, ranks.max() + 1))], ranks)
    return True


def _forecasts(
    sheet: Cells, layout: Layout, rows: Rows, order: Ints, advice: Ints
) -> tuple[Ints, NDArray[np.int32], Floats]:
    """Where each advice starts, and its experts and their forecasts. `order` lists the rows, `advice` their advice."""
    forecast, columns = rows.forecasts[order], list(layout.forecasts.values())
    if rows.expert:
        expert, counts = rows.expert.codes[order].astype(np.int32), np.ones(len(order), np.int64)
    else:
        awake = ~np.isnan(forecast)
        expert = np.broadcast_to(np.arange(len(columns), dtype=np.int32), awake.shape)[awake]
        forecast, counts = (forecast if awake.all() else forecast[awake]).reshape(-1, 1), awake.sum(axis=1)
    if advice[-1] + 1 == len(order):
        return np.append(0, np.cumsum(counts)), expert, forecast

    advice, source = np.repeat(advice, counts), np.repeat(rows.source[order], counts)
    by_expert = _sorted(np.arange(len(expert)), advice, expert)
    new = _changes(by_expert, advice, expert)[-1]
    again, before = by_expert[~new], by_expert[np.flatnonzero(~new) - 1]
    differ = ~np.isclose(forecast[again], forecast[before], rtol=0, atol=0, equal_nan=True)
    if differ.any():
        at, component = np.argwhere(differ)[0]
        column = columns[component if rows.expert else expert[again[at]]]
        raise _disagreement(sheet, source[[before[at], again[at]]], column, "round and expert")
    kept = by_expert[new]
    return np.append(0, np.cumsum(np.bincount(advice[kept]))), expert[kept], forecast[kept]


def _disagreement(sheet: Cells, pair: Ints, column: int, subject: str) -> HistoryError:
    first, second = sorted(pair.tolist())
    other = f"{quote(sheet.cell(first, column))} in {sheet.locate(first)}"
    advice = "remove one, or tell them apart with --stream-column, --horizon-column or --cutoff-column"
    return sheet.error(second, column, f"disagrees with {other}, for the same {subject}: {advice}")


def _sorted(rows: Ints, *keys: NDArray[Any]) -> Ints:
    """The rows by these keys, the first key first. Ties keep their order."""
    return rows[np.lexsort([key[rows] for key in reversed(keys)])]


def _changes(order: Ints, *keys: NDArray[Any]) -> list[Mask]:
    """For each key, which of the ordered rows differ from the one before in it or in an earlier key."""
    changed, masks = np.arange(len(order)) == 0, []
    for key in keys:
        values = key[order]
        changed = changed | (values != np.roll(values, 1))
        masks.append(changed)
    return masks


def _number(starts: Mask) -> Ints:
    """Each row's group, given the rows that start one."""
    return np.cumsum(starts) - 1
