"""What becomes of a stored stream whose policy has changed.

Two principles decide it. A prediction that was published stands, and is the one that is scored. A learner keeps
whatever still means the same under the new settings.

A change that would discard something must be accepted first. One `PolicyChange` both says what would be discarded and
applies the change, so the two cannot disagree.
"""

from collections.abc import Iterable
from typing import Final, final

import msgspec
from msgspec.structs import replace

from hedgerow.engine.arrival import Arrival
from hedgerow.engine.engine import Lifecycle
from hedgerow.engine.model.forecasts import Forecasts
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.model.track import Track
from hedgerow.engine.steering import follow_exclusions
from hedgerow.events.types import RejectedError
from hedgerow.rules.method import Method
from hedgerow.rules.settings import READ_ON_JOINING, Settings

Discards = dict[str, list[str]]  # Each change with what it would discard, and the streams that it would hit.

_NAMED_STREAMS: Final = 10  # For each change, in a message.


@final
class PolicyChange:
    """The difference between a stream as it was stored, and its plan. Mostly there is none."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._plan = stream.plan
        self._has_too_many_rounds = stream.open_rounds > stream.plan.open_rounds
        self._settings: dict[Track, SettingsChange] = {}
        for track in stream.tracks.values():
            old = track.stored_method()
            if old.signature != stream.plan.method.signature:
                self._settings[track] = SettingsChange(old, stream.plan.method)

    def discards(self) -> list[str]:
        """Say in words what `apply` would throw away."""
        discards = {change.discards(track) for track, change in self._settings.items()} - {""}
        if self._has_too_many_rounds:
            discards.add(f"`open_rounds` is {self._plan.open_rounds}, which discards the open rounds beyond it")
        if self._stream.targets.retention.copy().trim():
            keep = "unset" if self._plan.policy.keep is None else self._plan.policy.keep
            discards.add(f"`keep` is {keep}, which discards the kept rounds beyond it")
        return sorted(discards)

    def apply(self, life: Lifecycle) -> list[str]:
        """Bring the stream in line with its plan. Returns what that did, in words."""
        stream = self._stream
        done: list[str] = []
        for track in stream.tracks.values():
            change = self._settings.get(track)
            if change is not None and change.in_words:
                done.append(change.apply(track, life))
            if track.follow_plan():
                done.append(
                    "the prior changed: what was learned is kept and weighted by it, and no bound applies any more"
                )
        if stream.targets.apply_keep(stream):
            done.append("`keep` was lowered: the oldest kept rounds can no longer be corrected")
        for track in stream.tracks.values():
            life.let_go(stream, track)
        stream.follow_timezone()
        if follow_exclusions(stream, Arrival(life.now_ms, is_undated=not life.now_ms), life):
            done.append("`exclude` changed: the open rounds that are not past their gate or deadline are revised")
        if self._recheck_outcomes(life):
            done.append("outcomes that were waiting for advice are invalid under the new policy, and are dropped")
        if self._has_too_many_rounds:
            life.drop_rounds_beyond(stream, self._plan.open_rounds)
            done.append("`open_rounds` was lowered: the rounds whose targets are furthest past are dropped")
        self._follow_expiry()
        return done

    def _recheck_outcomes(self, life: Lifecycle) -> bool:
        """Drop the waiting outcomes that the policy refuses. Their rounds stay open. Returns whether there were any."""
        targets = self._stream.targets
        is_any_dropped = False
        for outcome in [*targets.held.values(), *targets.unmatched.values()]:
            try:
                value = None if outcome.value is None else self._plan.shape.outcome(outcome.value)
            except RejectedError:
                life.remove_waiting(self._stream, outcome)
                is_any_dropped = True
                continue
            if value != outcome.value:
                outcome.set_value(value)
        return is_any_dropped

    def _follow_expiry(self) -> None:
        """A shorter `expire` counts from now, like a new one. So starting a worker never removes anything."""
        activity = self._stream.activity
        if activity is not None and self._plan.expire_ms > activity.expire_ms:
            activity.lengthen(self._plan.expire_ms)
        elif activity is not None and self._plan.expire_ms < activity.expire_ms:
            self._stream.stop_expiry()


@final
class SettingsChange:
    """The difference between the settings that a learner learned under, and those that it is to go on under."""

    def __init__(self, old_method: Method, method: Method) -> None:
        new = method.settings
        # Spelling out the default of `gradient` changes nothing.
        old = old_method.settings
        old = replace(old, gradient=new.gradient) if old_method.gradient == method.gradient else old
        self.in_words = _differences(old, new)  # Empty where nothing has really changed.
        self.keeps_learning = method.shares_state(old)
        self._keeps_bound = method.predicts_like(old)
        self._keeps_shape = old.shape == new.shape and old.quantiles == new.quantiles
        self._keeps_loss = old.loss == new.loss
        self._keeps_intervals = old.intervals == new.intervals
        self._keeps_thresholds = old.thresholds == new.thresholds
        self._ends_thresholds = bool(old.thresholds) and not new.thresholds
        self._method = method

    def discards(self, track: Track) -> str:
        """Say in words what `apply` would throw away. Empty where that is nothing."""
        track.current()  # A withdrawal may have left it with nothing to lose.
        learner = track.summary()
        lost: list[str] = []
        if self.keeps_learning:
            if not self._keeps_intervals and learner.intervals_scored():
                lost.append("what the intervals have learned")
            if self._ends_thresholds and learner.has_learned():
                lost.append("what the thresholds have learned")
        else:
            if learner.experts:
                lost.append("the weights and regret")
            if any(each.forecasts.awake and not self._round_fits(each) for each in track.rounds.values()):
                lost.append("the open rounds' forecasts")
        return f"{self.in_words}, which discards {' and '.join(lost)}" if lost else ""

    def apply(self, track: Track, life: Lifecycle) -> str:
        """Change the track's learner and open rounds. Returns what that did, in words."""
        if self.keeps_learning:
            track.carry_over()
        else:
            track.start_afresh()
        for round_ in track.rounds.values():
            self._trim_publication(round_)
        fate = self._keep_rounds(track) if self.keeps_learning else self._disown_rounds(track, life)
        return f"{self.in_words}: {fate}"

    def _keep_rounds(self, track: Track) -> str:
        for round_ in track.rounds.values():
            memo = round_.memo
            if not self._keeps_thresholds and memo is not None and not memo.is_score_only:
                memo.thresholds = self._method.blank_threshold_memo()  # Its chances were for other thresholds.
                round_.set_memo(memo)
            if not self._keeps_intervals:
                round_.score_only(self._method)
        if self._keeps_bound:
            return "what was learned is kept"
        fate = "what was learned is kept, and no bound applies any more"
        return fate if self._keeps_intervals else f"{fate}; open rounds are scored but not learned from"

    def _disown_rounds(self, track: Track, life: Lifecycle) -> str:
        """The new learner did not predict the open rounds, so it cannot learn from them."""
        fate = "open rounds are scored but not learned from"
        for round_ in track.rounds.values():
            if self._round_fits(round_):
                round_.score_only(self._method, clip=not self._keeps_loss)
                continue
            if round_.forecasts.awake:
                life.tally.dropped["round"] += 1
                fate = "open rounds whose forecasts no longer fit are emptied"
            round_.empty(self._method.width)
        return f"weights and regret start afresh; {fate}"

    def _round_fits(self, round_: Round) -> bool:
        return self._fits(round_.forecasts) and (round_.excluded is None or self._fits(round_.excluded))

    def _fits(self, forecasts: Forecasts) -> bool:
        """Whether the new policy would have accepted the forecasts."""
        if not self._keeps_shape:
            return False
        return self._method.settings.loss != "relative_entropy" or forecasts.lie_within(0.0, 1.0)

    def _trim_publication(self, round_: Round) -> None:
        """A prediction's numbers get their names from the policy. Forget the numbers that it can no longer name."""
        publication = round_.publication
        if publication is not None:
            trimmed = publication.trimmed(self._keeps_intervals, self._keeps_thresholds)
            round_.replace_publication(trimmed if self._keeps_shape else None)


def discards_in(streams: Iterable[Stream]) -> Discards:
    """What their plans would discard of these streams, which are as they were stored."""
    discards: Discards = {}
    for stream in streams:
        for discard in PolicyChange(stream).discards():
            discards.setdefault(discard, []).append(stream.stream)
    return discards


def describe_discards(discards: Discards) -> str:
    return ". ".join([f"In {_listed(streams)}: {discard}" for discard, streams in discards.items()])


def _listed(streams: list[str]) -> str:
    names = ", ".join([repr(name) for name in sorted(streams)[:_NAMED_STREAMS]])
    more = len(streams) - _NAMED_STREAMS
    return f"{names} and {more} more" if more > 0 else names


def _differences(old: Settings, new: Settings) -> str:
    return ", ".join(
        f"`{field.encode_name}` changed from {_spell(getattr(old, field.name))} to {_spell(getattr(new, field.name))}"
        for field in msgspec.structs.fields(Settings)
        if field.name not in READ_ON_JOINING and getattr(old, field.name) != getattr(new, field.name)
    )


def _spell(setting: object) -> str:
    return "unset" if setting in (None, ()) else str(list(setting) if isinstance(setting, tuple) else setting)
