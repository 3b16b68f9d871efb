"""A partition's predictions since its last commit."""

from typing import final

import structlog
from msgspec.structs import replace

from hedgerow.engine import Publisher, Round, Stream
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

    def publish(self, stream: Stream, round_: Round) -> None:
        prediction = round_.to_prediction(stream.plan, stream.timed)
        value = self._codec.encode(prediction)
        if len(value) > self.largest_bytes:
            log.warning(f"a prediction goes without its weights: {MAKE_ROOM}")
            value = self._codec.encode(replace(prediction, weights={}, set_aside=None))
        self._encoded.append((stream.stream, value))
        self._uncommitted.output_bytes += len(value)

    def take(self) -> list[tuple[str, bytes]]:
        """The key and the value of each prediction since the last call."""
        taken = self._encoded
        self._encoded = []
        return taken
