"""Questions about one stream, for callers that have the engine at hand."""

import math
from collections.abc import Sequence
from typing import Any, Final, final

from hedgerow.engine.journal.journal import Unpacked
from hedgerow.engine.lookup.answers import LearnerReport
from hedgerow.engine.lookup.summary import LearnerSummary
from hedgerow.engine.model.forecasts import Forecasts, Submission
from hedgerow.engine.model.leads import LEAD
from hedgerow.engine.model.roster import NOBODY
from hedgerow.engine.model.round import Round, horizon_of
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.targets import Known
from hedgerow.engine.policy.plan import Plan
from hedgerow.events.types import RejectedError

_UNPACKED_PAGES: Final = 256  # The most that one question keeps in memory.


@final
class StreamView:
    """No question changes what the stream will predict."""

    def __init__(self, stream: Stream) -> None:
        self.plan: Final[Plan] = stream.plan
        self.timed: Final = stream.timed  # Whether its targets are times.
        self.open_rounds: Final = stream.open_rounds
        self._stream = stream

    def horizons(self) -> list[str]:
        """Those of its advice and of `refresh`."""
        return [horizon for horizon, track in self._stream.tracks.items() if not track.is_lead]

    def takes_targets(self, timed: bool) -> bool:
        """Whether the stream would accept targets that are times, or else integers."""
        return self._stream.takes_targets(timed)

    def classes(self) -> set[str]:
        """The classes that its open rounds and its last kept rounds name."""
        classes: set[str] = set()
        for track in self._stream.tracks.values():
            kept = [round_ for page in track.journal.pages[-2:] for round_ in page.read()]
            for round_ in [*track.rounds.values(), *kept]:
                classes.update(() if round_.forecasts.binary else round_.forecasts.classes.names)
        return classes

    # How it is doing.

    def report(self, label: str | int | None) -> LearnerReport | None:
        """One horizon's report, with every correction learned."""
        track = self._stream.tracks.get(horizon_of(label))
        return None if track is None else track.report()

    def learners(self) -> list[LearnerSummary]:
        """Cheap, and changes nothing. So the last second's corrections may not show yet."""
        return [track.summary() for track in self._stream.tracks.values()]

    def missing_parts(self) -> list[str]:
        """Of a total or a period, the parts that its recent rounds lack."""
        return [] if self._stream.assembly is None else self._stream.assembly.missing()

    def excluded(self) -> list[str]:
        return sorted(self._stream.excluded)

    def missing_rounds(self) -> dict[str, int]:
        """For each expert who is missing, how many open rounds lack it."""
        return self._stream.missing_rounds()

    def overridden_rounds(self) -> int:
        """How many of its open rounds are published with a value that was set by hand."""
        return len([round_ for round_ in self._rounds_ahead() if round_.overridden_with() is not None])

    def exceedance_ahead(self) -> dict[str, float]:
        """For each threshold, the highest probability that an open round's last prediction gives it."""
        highest: dict[str, float] = {}
        for round_ in self._rounds_ahead():
            if round_.publication is not None:
                for threshold, chance in zip(self.plan.thresholds, round_.publication.memo.chances(), strict=False):
                    highest[threshold] = max(highest.get(threshold, 0.0), chance)
        return highest

    def waiting_since_ms(self) -> float:
        """Since when the stream has had an outcome due, and has scored none. It may lie ahead, or be infinite."""
        due = math.inf
        if not self._stream.open_rounds:
            return due
        for round_ in self._rounds_ahead():
            due = min(due, float(round_.deadline or round_.opened_at))
        return max(due, float(self._scored_at()))

    def _rounds_ahead(self) -> list[Round]:
        """The open rounds, less those that later outcomes have passed over, which are gaps in the readings.

        A round that opened after the last outcome has not been passed over, whatever its target.
        """
        rounds = self._stream.rounds()
        passed = self._stream.targets.fingerprints.highest_lately()
        if passed is None:
            return rounds
        scored_at = self._scored_at()
        return [round_ for round_ in rounds if round_.target > passed or round_.opened_at > scored_at]

    def _scored_at(self) -> int:
        latest = 0
        for track in self._stream.tracks.values():
            latest = max(latest, track.scored_at or 0)
        return latest

    # Its rounds. They are live: read them, and do not change them.

    def rounds(self) -> list[Round]:
        """The open rounds, apart from the copies that a rolling curve's leads learn from."""
        return [round_ for round_ in self._stream.rounds() if not round_.horizon.startswith(LEAD)]

    def is_open(self, label: str | int | None, target: int) -> bool:
        track = self._stream.tracks.get(horizon_of(label))
        return track is not None and target in track.rounds

    def rounds_at(self, target: int) -> list[Round]:
        return [round_ for round_ in self._stream.rounds_at(target) if not round_.horizon.startswith(LEAD)]

    # What it has had already. A job that sends overlapping history asks these, so as to send only what is new.

    def find(self, targets: list[int]) -> list[Known]:
        """What has happened to each of these targets. It is quickest if they are sorted."""
        unpacked: Unpacked = {}
        found: list[Known] = []
        for target in targets:
            if len(unpacked) > _UNPACKED_PAGES:
                unpacked.clear()
            found.append(self._stream.targets.find(target, unpacked))
        return found

    def has_closed(self, horizon: str, targets: list[int], found: list[Known]) -> list[bool]:
        """For each target, whether its round at this horizon is over: settled, dropped or expired.

        `found` is what `find` said of the targets. A round that plainly never opened is not over, even if its target
        is settled. Advice for it is late, and the sender should hear so.
        """
        stream = self._stream
        track = stream.tracks.get(horizon)
        highest_kept = None if track is None else track.journal.highest_target()
        highest_gone = stream.highest_gone()
        closed: list[bool] = []
        for index, target in enumerate(targets):
            known = found[index]
            if track is not None and target in track.rounds:
                closed.append(False)
            elif known.is_settled() and known.is_correctable:
                closed.append(highest_kept is not None and target <= highest_kept)
            else:
                closed.append(known.is_settled() or (highest_gone is not None and target <= highest_gone))
        return closed

    def count_taken(self, round_: Round, advice: Sequence[dict[str, Any]]) -> int:
        """How many of these forecasts, sent in this order, an open round has had already.

        That is the longest run from the start that, all together, says what the round now holds.
        """
        excluded = self._stream.excluded
        held = Forecasts(NOBODY, round_.forecasts.width, round_.forecasts.classes)
        for table in round_.tables():
            held.absorb(table.told_by(table.experts.names))
        submission = Submission()
        taken = 0
        revisions = 0
        so_far: dict[str, Any] = {}
        for count, forecasts in enumerate(advice, 1):
            revisions += int(any(so_far.get(name) != forecasts[name] for name in forecasts.keys() - excluded))
            if revisions > max(round_.revisions, 1):
                break  # It has not had so many. Forecasts that return to an earlier value are news.
            so_far |= forecasts
            try:
                self.plan.shape.read(so_far, submission)
                is_news = held.match(submission)
            except RejectedError:
                continue
            if not is_news:
                taken = count
        return taken
