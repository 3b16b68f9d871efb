"""What became of replayed events. The counts go to the inbox with each commit, where `hedgerow replay` adds them up."""

from collections import Counter, defaultdict
from typing import Literal

import msgspec

from hedgerow.engine import Verdict
from hedgerow.events.envelope import Envelope
from hedgerow.events.types import MissedError, RejectedError
from hedgerow.ports import Headers, Output, Topic

# Outcomes count under their verdicts. Any dead letter is *rejected*. It is also *unkept* if it is another value for a
# target that is not kept, or *lost* if a round goes with it.
Entry = Verdict | Literal["rejected", "unkept", "lost"]


class Receipts:
    """Counts one partition's replayed events between commits. Live events are ignored."""

    def __init__(self, partition: int) -> None:
        self._partition = partition
        self._counts: defaultdict[int, Counter[Entry]] = defaultdict(Counter)  # By replay.

    def count(self, envelope: Envelope, entry: Entry) -> None:
        if envelope.replay:
            self._counts[envelope.replay][entry] += 1

    def count_rejection(self, envelope: Envelope, error: RejectedError) -> None:
        """Count a dead letter. Rejected advice loses no round by itself: with no other, the outcome is unmatched."""
        self.count(envelope, "rejected")
        is_last_outcome = envelope.kind == "outcome" and not envelope.quiet
        if error.reason == "conflicting_outcome":
            self.count(envelope, "unkept")
        elif is_last_outcome or isinstance(error, MissedError):
            self.count(envelope, "lost")

    def take(self) -> list[Output]:
        """Return a receipt for each replay, to go into the next commit, and start counting anew."""
        outputs = [
            Output(Topic.INBOX, self._partition, None, msgspec.json.encode(counts), _headers(replay))
            for replay, counts in self._counts.items()
        ]
        self._counts.clear()
        return outputs


def _headers(replay: int) -> Headers:
    return Envelope("receipt", 0, replay=replay).headers()
