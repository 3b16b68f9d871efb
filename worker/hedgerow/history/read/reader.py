"""Reading a whole history: running the package's steps in turn, and sorting the rows into rounds.

Rows are sorted by stream, horizon, target and the time of their advice. Each change in that key starts a learner, a
round or one piece of advice. Rows that repeat a forecast must agree.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hedgerow.engine.policy import Policy
from hedgerow.events import limits
from hedgerow.history.read import outcomes
from hedgerow.history.read.arrays import Floats, Index, Ints, Mask, group_of, order_by, starts, where
from hedgerow.history.read.layout import hub, inferred
from hedgerow.history.read.layout.columns import ColumnLayout, ForecastHeader, InstalmentHeader
from hedgerow.history.read.layout.margins import keep_data
from hedgerow.history.read.model import Advices, History, Rounds
from hedgerow.history.read.options import HistoryError, NothingToReadError, ReadOptions, listed, quote
from hedgerow.history.read.outcomes import Releases
from hedgerow.history.read.published import read_published
from hedgerow.history.read.sources.cells import Cells
from hedgerow.history.read.sources.files import open_cells
from hedgerow.history.read.sources.hubs import hub_around
from hedgerow.history.read.timing import Timing, advice_times, lag_of
from hedgerow.history.read.values.rows import Rows, disagreement, read_rows
from hedgerow.history.read.values.steps import TimeSpan


def read_history(source: Any, options: ReadOptions | None = None, policies: Sequence[Policy] = ()) -> History:
    """Read a path or a frame. The policies give each stream's timezone and gate.

    Raises `HistoryError` if the source cannot be read, or could be read in two ways.
    """
    options = options or ReadOptions()
    expected = ForecastHeader(options) if options.earlier is None else InstalmentHeader(options)
    with open_cells(source, expected) as cells:
        home = hub_around(cells.files[0]) if cells.files else None
        expected = replace(expected, hub_names=home.column_names if home else {})
        expected = inferred.name_experts(cells, expected, home)
        options = expected.options
        numbered_rows = len(cells.rows) if inferred.number_rounds(cells, expected) else 0
        layout = expected.lay_out(cells.header)
        shared = hub.select_forecasts(cells, layout, options) if layout.is_hub else {}
        keep_data(cells, layout)
        inferred.find_levels(cells, layout)
        rows = read_rows(cells, layout, options, policies)
        published = read_published(cells, layout, rows, options, policies)
        timing = advice_times(cells, layout, rows, options, policies)
        if not rows.advised.any():
            reasons = [*cells.notes[1:], *cells.warnings]
            raise NothingToReadError(" ".join(["the history has no forecasts that can be used.", *reasons]))
        releases = _releases(outcomes.ForecastFile(cells, layout, rows, shared, home, numbered_rows), options, policies)
        if numbered_rows:
            cells.notes.append("There is no column 'target', so each row is a round, in order.")
            del layout.roles["target"]  # The source has no such column to hand back.
        lag = lag_of(options, rows.target.timed) or TimeSpan()
        history = _assemble(cells, layout, rows, timing, releases, lag.longest)
        published.add_to(history, cells.rows)
        return history


def _releases(forecasts: outcomes.ForecastFile, options: ReadOptions, policies: Sequence[Policy]) -> Releases:
    """The outcomes that the user named, or else the forecasts' own column, or else those of their hub."""
    cells, layout, rows = forecasts.cells, forecasts.layout, forecasts.rows
    if options.outcomes is not None:
        return outcomes.read_outcomes(options.outcomes, forecasts, options, policies)
    if "outcome" not in layout.roles and (releases := outcomes.read_target_data(forecasts, options, policies)):
        return releases
    return outcomes.gather(cells, layout, rows, list(layout.forecasts), rows.stream.codes)


def _assemble(cells: Cells, layout: ColumnLayout, rows: Rows, timing: Timing, releases: Releases, lag: int) -> History:
    keys = rows.stream.codes, rows.horizon.codes, rows.target.values, timing.time
    order = order_by(*keys, among=rows.advised)
    stream, horizon, target, time = (key[order] for key in keys)
    _, new_learner, new_round, new_advice = starts(stream, horizon, target, time)
    source = cells.rows[order]
    heads = where(new_round)
    outcome = releases.outcomes.last_values(stream[heads], target[heads])
    rounds = Rounds(group_of(new_learner)[heads], target[heads], outcome, source[heads])
    firsts = where(new_advice)
    advice = Advices(group_of(new_round)[firsts], time[firsts], *_forecasts(cells, layout, rows, order, new_advice))
    if timing.timestamp is not None:
        advice.timestamp = timing.timestamp[order][firsts]
    experts = rows.expert.names if rows.expert else list(layout.forecasts)
    if len(experts) > limits.EXPERTS and (sizes := np.diff(advice.start)).max() > limits.EXPERTS:
        place = cells.locate(int(source[firsts][sizes.argmax()]))
        raise HistoryError(f"{place}: its round has {sizes.max():,} experts, and the limit is {limits.EXPERTS:,}")
    learners = zip(stream[new_learner].tolist(), horizon[new_learner].tolist(), strict=True)
    components = _components(cells, layout, rows, releases)
    rare_levels = _rare_levels(advice, list(components)) if layout.kind == "quantiles" else []
    if rare_levels:
        cells.notes.append(f"Only some experts give the levels {listed(rare_levels)}, so by default they are not used.")
    return History(
        kind=layout.kind,
        header=cells.header,
        columns=whole_columns(layout),
        components=components,
        rare_levels=rare_levels,
        timed=rows.target.timed,
        dates=rows.target.dates,
        streams=rows.stream.names,
        timezones=rows.timezones,
        experts=experts,
        learners=[(rows.stream.names[s], rows.horizon.names[h] or None) for s, h in learners],
        rounds=rounds,
        advice=advice,
        outcomes=releases.outcomes,
        notes=[*cells.notes, *cells.warnings, *outcomes.describe(releases, lag > 0), *_notes(layout, rows)],
        warnings=cells.warnings,
        lag=lag,
    )


def whole_columns(layout: ColumnLayout) -> dict[str, int]:
    """The column of each role that one column fills alone, so that a frame's own cells can be handed back."""
    columns = {role: found[0] for role, found in layout.roles.items() if len(found) == 1}
    return {role: column for role, column in columns.items() if role != "target" or "period" not in columns}


def _notes(layout: ColumnLayout, rows: Rows) -> Iterator[str]:
    if not rows.target.timed:
        yield "Targets are integers."
    if layout.unused:
        yield f"These columns are not used: {', '.join(map(quote, layout.unused))}."
    if rows.stream.names != ["default"] and "default" in rows.stream.names:
        yield "Rows that name no stream belong to the stream 'default'."


def _components(cells: Cells, layout: ColumnLayout, rows: Rows, releases: Releases) -> dict[str, str]:
    """The classes or the levels, each with the name of its column in the output."""
    if layout.kind == "numbers":
        return {}
    if rows.level:
        return {level: f"q{level}" for level in rows.level.names}
    columns = [min((cells.header[i] for i in columns), key=len) for columns in layout.forecasts.values()]
    return dict(zip(releases.classes, columns, strict=True))


def _rare_levels(advice: Advices, levels: list[str]) -> list[str]:
    """The quantile levels that at most half of the experts usually give, unless that is true of all levels.

    A forecast that lacks one of the policy's levels is rejected, so such levels would cost those experts their place.
    """
    given = ~np.isnan(advice.forecast)
    if given.all():
        return []
    forecasts = np.bincount(advice.expert)
    usually = np.array([2 * np.bincount(advice.expert, column) >= forecasts for column in given.T])[:, forecasts > 0]
    is_rare = 2 * usually.sum(axis=1) <= usually.shape[1]
    return [] if is_rare.all() else [level for level, rare in zip(levels, is_rare, strict=True) if rare]


def _forecasts(
    cells: Cells, layout: ColumnLayout, rows: Rows, order: Index, new_advice: Mask
) -> tuple[Ints, NDArray[Any], Floats]:
    """The `start`, `expert` and `forecast` of `Advices`. `order` lists the rows, and `new_advice` groups them."""
    forecast = rows.forecasts = rows.forecasts[order]  # So that the unsorted table is freed.
    expert_type = np.min_scalar_type(-1 - len(rows.expert.names if rows.expert else layout.forecasts))
    if rows.expert:
        expert = rows.expert.codes[order].astype(expert_type)
        start = np.arange(len(expert) + 1)
    else:
        start, expert, forecast = _awake(forecast, expert_type)
    if new_advice.all() and not rows.level:
        return start, expert, forecast

    # Several rows make one advice, and some may repeat a forecast.
    row = np.repeat(np.arange(len(new_advice)), np.diff(start))
    level = rows.level.codes[order][row] if rows.level else np.zeros(len(row), np.int64)
    keys = group_of(new_advice)[row], expert, level
    by_expert = order_by(*keys)
    advice, expert, level = (key[by_expert] for key in keys)
    forecast = forecast[by_expert]
    new_advice, new_expert, new_level = starts(advice, expert, level)
    again = np.flatnonzero(~new_level)
    differ = ~np.isclose(forecast[again], forecast[again - 1], rtol=0, atol=0, equal_nan=True)
    if differ.any():
        at, component = np.argwhere(differ)[0]
        columns = list(layout.forecasts.values())[component if rows.expert else expert[again[at]]]
        pair = np.arange(len(cells.rows))[order][row[by_expert][again[at] - 1 : again[at] + 1]]
        raise disagreement(cells, rows, pair, columns[0], "round and expert")
    kept = where(new_expert)
    start = np.flatnonzero(np.append(new_advice[kept], True))
    if not rows.level:
        return start, expert[kept], forecast[kept]
    quantiles = np.full((start[-1], len(rows.level.names)), np.nan)
    quantiles[group_of(new_expert), level] = forecast[:, 0]
    return start, expert[kept], quantiles


def _awake(table: Floats, expert_type: np.dtype[Any]) -> tuple[Ints, NDArray[Any], Floats]:
    """List a wide table's filled cells, row by row. Returns where each row starts, and each cell's expert and value."""
    awake = table == table  # NaN differs from itself.
    start = np.zeros(len(table) + 1, np.int64)
    np.cumsum(awake.sum(axis=1, dtype=np.int32), out=start[1:])
    expert = np.broadcast_to(np.arange(table.shape[1], dtype=expert_type), table.shape)[awake]
    return start, expert, (table if awake.all() else table[awake]).reshape(-1, 1)
