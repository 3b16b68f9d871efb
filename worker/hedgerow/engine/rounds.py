"""One target of one horizon: its advice, and its last prediction."""

from typing import Final, final

from mypy_extensions import i64, mypyc_attr

from hedgerow.engine import records
from hedgerow.engine.changes import SMALL_RECORD_BYTES, Stored
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.index import IndexPage
from hedgerow.engine.publication import Publication
from hedgerow.engine.records import Key, Record, RoundRecord
from hedgerow.rules.base.memo import Memo

BEFORE_ALL: Final = -1  # The position of a prediction that was made before its learner had a journal.

# Rough sizes in a record.
NAME_BYTES: Final = 16
_FORECAST_BYTES: Final = 24  # Of one number, with its share of the last prediction.


@final
@mypyc_attr(acyclic=True)
class Round(Stored):
    """It is stored by itself while it is open."""

    def __init__(self, stream: str, horizon: str, target: int, forecasts: Forecasts) -> None:
        super().__init__(stream)
        self.horizon = horizon
        self.target = target
        self.forecasts = forecasts
        self.label: str | int | None = None  # The horizon as its first advice spelled it.
        self.serial: i64 = 0  # Orders a stream's rounds by when they opened.
        self.stamp = 0  # Of its first advice.
        self.heard_at = 0  # Under `expire`, the stream's clock at its last advice.
        self.deadline: int | None = None  # Set once it has advice stamped in time.
        self.declared = False  # Some advice said that it is complete.
        self.unpublished = False  # It has news that no prediction has used.
        self.revisions: i64 = 0
        self.turn: i64 = 0  # Of its target's rounds, the one that was predicted last has the highest.
        self.publication: Publication | None = None
        self.memo: Memo | None = None  # What to learn from, while it has no news. A replay may replace it.
        self.predicted_at: i64 = BEFORE_ALL  # A position in its learner's journal.
        self.refreshed_by: int | None = None  # The target whose outcome opened it, under `refresh`.
        self.is_void = False  # That outcome is withdrawn, so the round is scored but teaches nothing.
        self.listed_in: IndexPage | None = None

    def estimated_bytes(self) -> i64:
        return SMALL_RECORD_BYTES + self.forecasts.experts.size * (NAME_BYTES + self.forecasts.width * _FORECAST_BYTES)

    def key(self) -> Key:
        return records.ROUND, self.stream, self.target, self.horizon

    def record(self) -> Record:
        publication = self.publication
        classes = self.forecasts.classes.names
        return RoundRecord(
            self.stream,
            self.target,
            self.horizon,
            self.label,
            self.serial,
            self.stamp,
            self.deadline,
            self.declared,
            self.unpublished,
            self.revisions,
            self.forecasts.experts.names,
            classes,
            self.forecasts.binary,
            self.forecasts.save(),
            b"" if self.memo is None else self.memo.save(),
            self.heard_at,
            b"" if publication is None else publication.save(),
            None if publication is None or publication.classes.names == classes else publication.classes.names,
            self.predicted_at,
            self.refreshed_by,
            self.is_void,
            self.turn,
        )
