"""A partition's predictions since its last commit, and the rounds that have left for the history."""

from typing import final

import structlog
from msgspec.structs import replace

from hedgerow.engine import Publisher, Round, Stream
from hedgerow.engine.records import HistoryRecord
from hedgerow.events.codec import Codec
from hedgerow.service.commit_size import Uncommitted
from hedgerow.service.dispatch import MAKE_ROOM

log = structlog.get_logger()


@final
class Outbox(Publisher):
    """Encodes each prediction as it is made, while it is in the processor's cache."""

    def __init__(self, codec: Codec, uncommitted: Uncommitted) -> None:
        self.largest_bytes = 0  # The largest record that the predictions' topic takes.
        self._codec = codec
        self._uncommitted = uncommitted
        self._encoded: list[tuple[str, bytes]] = []
        self._history: list[HistoryRecord] = []

    def wants_history(self) -> bool:
        return True

    def publish(self, stream: Stream, round_: Round) -> None:
        prediction = round_.to_prediction(stream.plan, stream.timed)
        value = self._codec.encode(prediction)
        if len(value) > self.largest_bytes:
            log.warning(f"a prediction goes without its weights and parts: {MAKE_ROOM}")
            value = self._codec.encode(replace(prediction, weights={}, set_aside=None, parts=None))
        self._encoded.append((stream.stream, value))
        self._uncommitted.output_bytes += len(value)

    def archive(self, record: HistoryRecord) -> None:
        self._history.append(record)
        self._uncommitted.output_bytes += len(record.page.entries) + len(record.page.settings)

    def take_history(self) -> list[HistoryRecord]:
        """What was archived since the last call."""
        taken = self._history
        self._history = []
        return taken

    def take(self) -> list[tuple[str, bytes]]:
        """The key and the value of each prediction since the last call."""
        taken = self._encoded
        self._encoded = []
        return taken
