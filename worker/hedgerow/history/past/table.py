"""Past rounds as a history file, of which a backtest repeats the predictions.

Three things make it do so. Each round has the forecasts that went into its last prediction, and no late ones. Its
cutoff is the last target whose outcome its learner knew by then, whenever that was sent. And `hedgerow_excluded`
names the experts who were excluded by hand, whose forecasts are in the file all the same.

Numbers get a column for each expert. Quantiles and classes get a row for each, and so do numbers whose experts' names
would be misread as a header.
"""

import gzip
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from itertools import islice
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from hedgerow.engine import Numbers, PastRound
from hedgerow.engine.policy import Plans
from hedgerow.events import limits
from hedgerow.events.spreadsheets import as_text
from hedgerow.events.targets import spell_time
from hedgerow.history.past.collection import Collection, Contents, Learner
from hedgerow.history.read.layout.columns import ForecastHeader
from hedgerow.history.read.options import HistoryError, ReadOptions
from hedgerow.history.read.published import COMBINED, EXCLUDED, ISSUED, PUBLISHED

_BATCH_CELLS = 500_000  # Only so many are in memory at once.
_SECOND = 1_000_000
_NOMINAL_TIMESTAMP = 1  # A combiner has no clock, and gives its advice this one.
_TIME = pa.timestamp("us", "UTC")

Row = dict[str, Any]


class PastTable:
    """A collection's rounds as rows, by stream, horizon and target. `advance` is told how many rounds were read."""

    def __init__(self, collection: Collection, advance: Callable[[int], object] = int) -> None:
        self.rounds = 0
        """How many have been written."""
        self._collection = collection
        self._advance = advance
        self._plans = Plans(collection.policies)
        contents = self._contents = collection.contents
        self._prefix = "p_" if contents.kind == "classes" else "q"

        target = _TIME if contents.timed else pa.int64()
        keys = {"stream": pa.string(), "target": target, "horizon": pa.string(), "cutoff": target}
        if not any(horizon for _, horizon in collection.learners()):
            del keys["horizon"]
        keys["outcome"] = pa.string() if contents.kind == "classes" else pa.float64()
        self._is_wide = _can_be_wide(contents, list(keys))
        if self._is_wide:
            forecasts = dict.fromkeys(sorted(contents.experts), pa.float64())
        else:
            parts = [self._prefix + name for name in contents.sorted_components()] or ["value"]
            forecasts = {"expert": pa.string(), **dict.fromkeys(parts, pa.float64())}
        value = pa.float64() if contents.kind == "numbers" else pa.string()
        own = {PUBLISHED: value, COMBINED: value, ISSUED: pa.string(), EXCLUDED: pa.string()}
        self._schema = pa.schema(keys | forecasts | own)

    def whole(self) -> Any:
        """An Arrow table."""
        return pa.Table.from_batches(self._batches(), self._schema)

    def write_parquet(self, file: BinaryIO) -> None:
        with pyarrow.parquet.ParquetWriter(file, self._schema) as writer:
            for batch in self._batches():
                writer.write_batch(batch)

    def write_csv(self, file: BinaryIO, compress: bool) -> None:
        header = [as_text(name) for name in self._schema.names]
        schema = _as_text(pa.RecordBatch.from_pylist([], self._schema), header).schema
        with (
            gzip.GzipFile("", "wb", 6, file) if compress else nullcontext(file) as output,
            pyarrow.csv.CSVWriter(output, schema) as writer,
        ):
            for batch in self._batches():
                writer.write_batch(_as_text(batch, header))

    def _batches(self) -> Iterator[Any]:
        rows = (row for learner in self._collection.learners() for row in self._rows(learner))
        size = max(1, _BATCH_CELLS // len(self._schema))
        before = 0
        while chunk := list(islice(rows, size)):
            yield pa.RecordBatch.from_struct_array(pa.array(chunk, pa.struct(self._schema)))
            self._advance(self.rounds - before)
            before = self.rounds

    def _rows(self, learner: Learner) -> Iterator[Row]:
        always_excluded = self._collection.streams[learner[0]].always_excluded
        first_target = None
        for round_ in self._collection.rounds(learner):
            self.rounds += 1
            first_target = round_.target if first_target is None else first_target
            forecasts = {name: each for name, each in (round_.forecasts | round_.excluded).items() if each is not None}
            row: Row = {"stream": round_.stream, "target": round_.target, "cutoff": self._cutoff(round_, first_target)}
            row["outcome"] = round_.outcome if self._contents.kind == "classes" else outcome_number(round_)
            if round_.horizon:
                row["horizon"] = round_.horizon
            if round_.excluded and (by_hand := sorted(round_.excluded.keys() - always_excluded)):
                row[EXCLUDED] = _json(by_hand)
            if round_.is_published and (prediction := round_.prediction):
                row[PUBLISHED] = _cell(prediction.value)
                row[COMBINED] = prediction.override.combined if prediction.override else row[PUBLISHED]
                row[ISSUED] = prediction.issued
            if self._is_wide or not forecasts:
                yield row | forecasts
            else:
                yield from (row | {"expert": name} | self._parts(each) for name, each in sorted(forecasts.items()))

    def _parts(self, forecast: Numbers) -> Row:
        if isinstance(forecast, dict):
            return {self._prefix + name: number for name, number in forecast.items()}
        return {"value": forecast}

    def _cutoff(self, round_: PastRound, first_target: int) -> int:
        """The last target whose outcome a round's prediction knew, or with none, a time before all of them."""
        step = _SECOND if self._contents.timed else 1
        if round_.cutoff is not None:
            # Outcomes that came out of order may have passed this target, and no cutoff can.
            return round_.cutoff if round_.cutoff < round_.target else round_.target - step
        if not self._contents.timed:
            return first_target - step
        gate = self._plans.match(round_.stream).gate_at(round_.horizon, round_.target)
        timestamps = [each for each in (round_.advised_at, gate) if each is not None and each > _NOMINAL_TIMESTAMP]
        return min([first_target - step, *(1000 * timestamp for timestamp in timestamps)])


def outcome_number(round_: PastRound) -> float | None:
    """The outcome of a round whose forecasts are numbers. If those are probabilities, the engine has it as a class."""
    return {"0": 0.0, "1": 1.0}.get(round_.outcome) if isinstance(round_.outcome, str) else round_.outcome


def _can_be_wide(contents: Contents, keys: list[str]) -> bool:
    """Whether each expert's name, as a column, would be read back as that expert. `y` or `gam_lower` may not be."""
    experts = sorted(contents.experts)
    if contents.kind != "numbers" or len(experts) > limits.EXPERTS or "horizon" in experts:
        return False
    with suppress(HistoryError):
        return list(ForecastHeader(ReadOptions()).lay_out([*keys, *experts]).forecasts) == experts
    return not experts


def _cell(value: Numbers) -> float | str:
    return _json(value) if isinstance(value, dict) else value


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _as_text(batch: Any, header: list[str]) -> Any:
    """A batch as a CSV file has it: times as events spell them, and no text that a spreadsheet would run."""
    spellings: dict[Any, Callable[[Any], str]] = {_TIME: spell_time, pa.string(): as_text}
    columns = []
    for column in batch.columns:
        if spell := spellings.get(column.type):
            coded = (column.cast(pa.int64()) if column.type == _TIME else column).dictionary_encode()
            column = pa.array(map(spell, coded.dictionary.to_pylist()), pa.string()).take(coded.indices)
        columns.append(column)
    return pa.RecordBatch.from_arrays(columns, header)
