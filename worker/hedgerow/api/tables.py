"""Tables for the user: frames of the library that a history came in, or for a file, dictionaries of columns."""

import sys
from collections import defaultdict
from contextlib import suppress
from datetime import date, datetime
from functools import cached_property
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from hedgerow.events.targets import spell_time
from hedgerow.history.backtest.derived import NO_ROW
from hedgerow.history.backtest.output import has_leads, predicted
from hedgerow.history.backtest.run import Run
from hedgerow.history.events import label
from hedgerow.history.read.arrays import Ints
from hedgerow.history.read.model import History
from hedgerow.history.read.sources.frames import comes_from, with_index

Columns = dict[str, Any]


class Tables:
    """A frame's own streams, targets and horizons are handed back, so that the tables join on to it."""

    def __init__(self, source: Any, history: History) -> None:
        self._library = next((name for name in ("pandas", "polars") if comes_from(source, name)), None)
        self._source = with_index(source) if self._library == "pandas" else source
        self._history = history
        self.make = sys.modules[self._library].DataFrame if self._library else dict

    @cached_property
    def keys(self) -> Columns:
        """What names each of the history's rounds."""
        return self._keys(slice(None))

    def _keys(self, chosen: slice | Ints) -> Columns:
        history = self._history
        learners = history.rounds.learner[chosen]
        keys = {
            "stream": np.array([stream for stream, _ in history.learners], object)[learners].tolist(),
            "target": self._targets(history.rounds.target[chosen]),
        }
        if history.has_horizons:
            keys["horizon"] = np.array([label(horizon) for _, horizon in history.learners], object)[learners].tolist()
        rows = history.rounds.row[chosen]
        for role in keys.keys() & history.columns.keys() if self._library else ():
            column = self._column(role)
            keys[role] = column.iloc[rows].reset_index(drop=True) if self._library == "pandas" else column.gather(rows)
        if self._library and len(added := np.flatnonzero(rows == NO_ROW)):
            self._name_derived_rounds(keys, added, learners[added], history.rounds.target[chosen][added])
        return keys

    def _name_derived_rounds(self, keys: Columns, places: Ints, learners: Ints, targets: Ints) -> None:
        """Put in, at these places, the keys of rounds that no row of the source has."""
        streams, horizons = zip(*(self._history.learners[learner] for learner in learners), strict=True)
        theirs = self._keys_like_the_sources(list(zip(streams, targets.tolist(), strict=True)))
        theirs["horizon"] = list(map(label, horizons))
        for role in keys.keys() & self._history.columns.keys():
            order = np.arange(len(keys[role]))
            order[places] = len(order) + np.arange(len(places))
            joined = self._joined(keys[role], theirs[role])
            keys[role] = (
                joined.iloc[order].reset_index(drop=True) if self._library == "pandas" else joined.gather(order)
            )

    def keys_of_predictions(self, run: Run) -> Columns:
        """What names each round that has advice or was refreshed."""
        return self._keys_with_refreshed(run, slice(None)) if has_leads([run]) else self.keys

    def own_predictions(self, run: Run) -> Any:
        """A row for each prediction that the run has, under the source's names for its columns."""
        history = self._history
        refreshed = run.refreshed
        has_value = ~np.isnan(run.values).all(axis=1)
        is_earlier = refreshed.rounds < 0
        rows = np.flatnonzero(np.append(has_value, ~is_earlier))
        keys = self._keys_with_refreshed(run, rows) if has_leads([run]) else self._keys(rows)
        values = predicted(history, [run])
        columns = keys | _rows(values, rows)
        if is_earlier.any():
            further = self._keys_like_the_sources(refreshed.earlier)
            further["horizon"] = [horizon or None for horizon in refreshed.horizons[is_earlier]]
            further |= _rows(values, len(run.values) + np.flatnonzero(is_earlier))
            columns = {name: self._joined(column, further[name]) for name, column in columns.items()}
        names = {role: history.header[column] or role for role, column in history.columns.items()}
        return self.make({names.get(name, name): column for name, column in columns.items()})

    def _keys_with_refreshed(self, run: Run, rows: slice | Ints) -> Columns:
        """`rows` picks among the history's rounds, followed by the refreshed ones."""
        history = self._history
        keys = self._keys(np.append(np.arange(len(history.rounds.target)), run.refreshed.rounds)[rows])
        horizons = np.array([horizon for _, horizon in history.learners], object)[history.rounds.learner]
        keys["horizon"] = np.append(horizons, run.refreshed.horizons)[rows].tolist()  # As text: a column has one type.
        return keys

    def _targets(self, targets: Ints) -> Any:
        return targets.astype("datetime64[us]" if self._history.timed else np.int64)

    def _column(self, role: str) -> Any:
        position = self._history.columns[role]
        return self._source.iloc[:, position] if self._library == "pandas" else self._source.to_series(position)

    def _keys_like_the_sources(self, rounds: list[tuple[str, int]]) -> Columns:
        """For streams and targets that none of its forecasts have."""
        history = self._history
        streams = [stream for stream, _ in rounds]
        targets: list[Any] = [target for _, target in rounds]
        keys = {"stream": streams, "target": self._targets(np.array(targets))}
        if history.timed:
            # A derived stream may not be in the history.
            zones: dict[str, ZoneInfo] = defaultdict(lambda: ZoneInfo(history.timezones[0]))
            zones.update(zip(history.streams, map(ZoneInfo, history.timezones), strict=True))
            moments = (datetime.fromisoformat(spell_time(target)).astimezone(zones[name]) for name, target in rounds)
            targets = [moment.date() if history.dates else moment for moment in moments]
        for role, values in (("stream", streams), ("target", targets)):
            if self._library and role in history.columns:
                column = self._column(role)
                sample = next(iter(column.dropna() if self._library == "pandas" else column.drop_nulls()), "")
                keys[role] = [_like(sample, value) for value in values]
        return keys

    def _joined(self, first: Any, second: Any) -> Any:
        if isinstance(first, list):
            return first + second
        if isinstance(first, np.ndarray):
            return np.append(first, second)
        library = sys.modules[str(self._library)]
        if self._library == "pandas":
            return library.Series([*first, *second])
        return library.Series([*first, *second], dtype=first.dtype if first.dtype.is_temporal() else None, strict=False)


def _rows(columns: Columns, rows: slice | Ints) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def _like(sample: Any, value: str | int | date) -> Any:
    """The value as a column that holds the sample would have it. Text does where nothing else fits."""
    if isinstance(value, datetime) and isinstance(sample, datetime):
        return value.astimezone(sample.tzinfo) if sample.tzinfo else value.replace(tzinfo=None)
    if isinstance(value, date):
        return value if isinstance(sample, date) else value.isoformat()
    with suppress(TypeError, ValueError):
        return type(sample)(value)
    return value
