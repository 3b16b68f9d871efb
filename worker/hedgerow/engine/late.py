"""Outcomes that come too late for `keep`. They teach nothing, so the user must hear of those that bring news.

A repeat is told from a correction by the target's fingerprint or checksum. A target that is older than those has
neither, so we look at the company in which its outcome comes, and wait for the *run* of such outcomes to end:

- A run of all those targets is compared with their digest.
- A run that leads up to values that the stream knows is a long table that was sent again. It passes unchecked.
- Any other, such as a lone value, is reported as one that may be a correction.

A run is not stored. It only decides what is reported, and a restart in its midst can hide no more than that run.
"""

from typing import Final, final

from hedgerow.engine.model.checksums import Digest, checksum_of
from hedgerow.engine.model.fingerprints import fingerprint_of
from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.tally import Tally
from hedgerow.engine.timers import Timers

RUN_ENDS_AFTER_MS: Final = 10_000  # Since its last outcome.


@final
class Run:
    def __init__(self, stream: Stream, target: int) -> None:
        self.stream = stream
        self.count = 0
        self.digest = Digest()
        self.low = target
        self.high = target
        self.meets_known_values = False


@final
class LateOutcomes:
    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}  # By stream.
        self._timers: Timers[Run] = Timers()

    def note_unchecked(self, stream: Stream, outcome: ReceivedOutcome, now_ms: int) -> None:
        """Take an outcome whose target is settled, and has neither a fingerprint nor a checksum."""
        run = self._runs.get(stream.stream)
        if run is None:
            run = self._runs[stream.stream] = Run(stream, outcome.target)
        run.count += 1
        run.digest.add(outcome.target, checksum_of(fingerprint_of(outcome.value)))
        run.low = min(run.low, outcome.target)
        run.high = max(run.high, outcome.target)
        self._timers.cancel(run, RUN_ENDS_AFTER_MS)
        self._timers.start(run, RUN_ENDS_AFTER_MS, now_ms)

    def note_repeat(self, stream: Stream) -> None:
        """Be told that an outcome has repeated a value that the stream knows."""
        run = self._runs.get(stream.stream)
        if run is not None:
            run.meets_known_values = True

    def is_any_due(self, now_ms: int) -> bool:
        return self._timers.any_due(now_ms)

    def end_due_runs(self, caught_up_ms: int, tally: Tally, now_ms: int) -> None:
        for run in self._timers.due(caught_up_ms):
            self.end_run(run.stream, tally, now_ms)

    def end_run(self, stream: Stream, tally: Tally, now_ms: int) -> None:
        """Judge the stream's run, if it has one."""
        run = self._runs.pop(stream.stream, None)
        if run is None:
            return
        self._timers.cancel(run, RUN_ENDS_AFTER_MS)
        pages = stream.targets.checksums.pages
        digest = pages[0].earlier if pages else None
        last = pages[0].last_earlier if pages else None
        reaches_the_end = last is None or run.high >= last
        if digest is not None and digest.count == run.digest.count and reaches_the_end:
            if digest.total != run.digest.total:
                report(stream, run.low, 1, tally, now_ms)
        elif not (run.meets_known_values and reaches_the_end):
            tally.troubles["stale_outcome", stream.stream] += run.count
            _remember(stream, run.low, run.count, tally, now_ms)


def report(stream: Stream, target: int, count: int, tally: Tally, now_ms: int) -> None:
    """Count corrections that came too late, of which this target's is the oldest."""
    tally.troubles["late_correction", stream.stream] += count
    _remember(stream, target, count, tally, now_ms)


def _remember(stream: Stream, target: int, count: int, tally: Tally, now_ms: int) -> None:
    """A worker stores them for `status` and `doctor`. A caller with no clock warns its user at once instead."""
    reach = stream.targets.reach_of(target, stream.timed)
    tally.note_reach(stream.stream, reach)
    if now_ms:
        stream.changing_drops().count_late(count, reach, now_ms)
