"""What becomes of a stored stream whose policy has changed.

A prediction that was published stands, and is the one that is scored. A learner keeps what still means the same.
"""

import msgspec
from msgspec.structs import replace

from hedgerow.engine import keeping
from hedgerow.engine.engine import Engine
from hedgerow.engine.forecasts import Forecasts
from hedgerow.engine.roster import NOBODY, sorted_roster
from hedgerow.engine.rounds import Round
from hedgerow.engine.state import Horizon, Stream
from hedgerow.events.types import RejectedError
from hedgerow.rules.base.memo import Memo
from hedgerow.rules.method import Method
from hedgerow.rules.settings import READ_ON_JOINING, Settings


def follow_policy(engine: Engine, stream: Stream) -> list[str]:
    """Bring a stream that was just loaded in line with its plan. Returns what that did, in words."""
    done: list[str] = []
    for horizon in stream.horizons.values():
        if not horizon.journal.suits(stream.plan.method.description, stream.plan.keep):
            engine.relearn(horizon)
        if horizon.learner.method.signature != stream.plan.method.signature:
            done += _follow_settings(engine, stream, horizon)
        horizon.learner.method = stream.plan.method  # Only this one knows the prior.
        if horizon.experts.size and horizon.learner.follow_prior(horizon.experts.names):
            engine.changes.write(horizon)
            done.append("the prior changed: what was learned is kept and weighted by it, and no bound applies any more")
        if stream.plan.keep:
            keeping.note_settings(horizon, engine.changes)
        elif horizon.journal.pages:
            keeping.keep_nothing(horizon, engine.changes)
    if stream.settled.keep_at_most(stream.plan.keep):
        engine.changes.write(stream)
    if stream.timezone != stream.plan.policy.timezone:
        stream.timezone = stream.plan.policy.timezone
        engine.changes.write(stream)
    if stream.plan.excluded and _follow_exclusions(engine, stream):
        done.append("experts were excluded: their forecasts are withdrawn from open rounds")
    if _recheck_outcomes(engine, stream):
        done.append("outcomes that were waiting for advice are invalid under the new policy, and are dropped")
    if stream.open_rounds > stream.plan.open_rounds:
        engine.keep_rounds(stream, stream.plan.open_rounds)
        done.append("`open_rounds` was lowered: the rounds whose targets are furthest past are dropped")
    _follow_expiry(engine, stream)
    return done


def start_afresh(engine: Engine, stream: Stream) -> None:
    """Blank every learner. The predictions already published will be scored, but not learned from."""
    engine.relearn_all(stream)
    for horizon in stream.horizons.values():
        _blank(engine, stream, horizon)
    for round_ in stream.rounds():
        _score_only(engine, stream, round_)


def _follow_settings(engine: Engine, stream: Stream, horizon: Horizon) -> list[str]:
    method = stream.plan.method
    old = old_settings(horizon.learner.method, method)
    new = method.settings
    engine.changes.write(horizon)
    changes = differences(old, new)
    if not changes:
        return []
    for round_ in horizon.rounds.values():
        _trim_publication(round_, old, new)
        engine.changes.write(round_)
    if method.shares_state(old):
        horizon.learner = method.adopt(horizon.learner)
        if old.thresholds != new.thresholds:
            _drop_chances(engine, stream, horizon)
        if method.predicts_like(old):
            return [f"{changes}: what was learned is kept"]
        fate = ""
        if old.intervals != new.intervals:
            fate = "; open rounds are scored but not learned from"
            for round_ in horizon.rounds.values():
                _score_only(engine, stream, round_)
        return [f"{changes}: what was learned is kept, and no bound applies any more{fate}"]
    # Rules read the ledger, so one that counted another rule's rounds would mislead this one.
    _blank(engine, stream, horizon)
    fate = "open rounds are scored but not learned from"
    for round_ in horizon.rounds.values():
        if suits(old, new, round_.forecasts):
            _score_only(engine, stream, round_, clip=old.loss != new.loss)
        elif _abandon(engine, new, round_):
            fate = "open rounds whose forecasts no longer fit are emptied"
    return [f"{changes}: weights and regret start afresh; {fate}"]


def _trim_publication(round_: Round, old: Settings, new: Settings) -> None:
    """The policy names a prediction's numbers. Those that it no longer can are forgotten."""
    publication = round_.publication
    if publication is None:
        return
    if old.shape != new.shape or old.quantiles != new.quantiles:
        round_.publication = None
        return
    memo = Memo(0)
    memo.value = publication.memo.value
    memo.intervals = publication.memo.intervals if old.intervals == new.intervals else None
    memo.thresholds = publication.memo.thresholds if old.thresholds == new.thresholds else None
    publication.memo = memo


def _drop_chances(engine: Engine, stream: Stream, horizon: Horizon) -> None:
    """Those of the open rounds, which are for other thresholds. The rule still learns from these rounds."""
    for round_ in horizon.rounds.values():
        if round_.memo is not None and not round_.memo.is_score_only:
            round_.memo.thresholds = stream.plan.method.blank_threshold_memo()
            engine.changes.write(round_)


def old_settings(old: Method, new: Method) -> Settings:
    """Spelling out a default changes nothing."""
    return replace(old.settings, gradient=new.settings.gradient) if old.gradient == new.gradient else old.settings


def differences(old: Settings, new: Settings) -> str:
    return ", ".join(
        f"`{field.encode_name}` changed from {_spell(getattr(old, field.name))} to {_spell(getattr(new, field.name))}"
        for field in msgspec.structs.fields(Settings)
        if field.name not in READ_ON_JOINING and getattr(old, field.name) != getattr(new, field.name)
    )


def _spell(setting: object) -> str:
    return "unset" if setting in (None, ()) else str(list(setting) if isinstance(setting, tuple) else setting)


def _follow_exclusions(engine: Engine, stream: Stream) -> bool:
    excluded = stream.plan.excluded
    withdrawn = False
    for horizon in stream.horizons.values():
        if not excluded.isdisjoint(horizon.expected.names):
            horizon.expected = sorted_roster(set(horizon.expected.names) - excluded)
            engine.changes.write(horizon)
    for round_ in stream.rounds():
        forecasts = round_.forecasts
        width = forecasts.width
        if forecasts.withdraw(excluded):
            withdrawn = True
            _score_only(engine, stream, round_)
            if forecasts.awake and forecasts.width != width and not round_.unpublished:
                # A class left with its only expert, so the last prediction cannot be scored.
                engine.postpone(stream, round_)
    return withdrawn


def _follow_expiry(engine: Engine, stream: Stream) -> None:
    """A shorter `expire` counts from now, like a new one, so that no start of a worker removes anything."""
    activity = stream.activity
    if activity is None or activity.expire_ms == stream.plan.expire_ms:
        return
    if stream.plan.expire_ms > activity.expire_ms:
        activity.expire_ms = stream.plan.expire_ms
        engine.changes.write(activity)
    else:
        stream.activity = None
        engine.changes.erase(activity)


def _recheck_outcomes(engine: Engine, stream: Stream) -> bool:
    """A dropped outcome's rounds stay open for a valid one."""
    dropped = False
    for pending in [*stream.held.values(), *stream.unmatched.values()]:
        try:
            value = None if pending.value is None else stream.plan.shape.outcome(pending.value)
        except RejectedError:
            stream.remove_pending(pending)
            if pending.held:
                engine.outcome_timers.cancel(pending, stream.plan.hold_ms)
            engine.changes.erase(pending)
            dropped = True
            continue
        if value != pending.value:
            pending.value = value
            engine.changes.write(pending)
    return dropped


def suits(old: Settings, new: Settings, forecasts: Forecasts) -> bool:
    """Whether the new policy would have taken the forecasts."""
    if old.shape != new.shape or old.quantiles != new.quantiles:
        return False
    if new.loss != "relative_entropy":
        return True
    return all(0 <= forecasts.numbers[row] <= 1 for row in range(forecasts.rows) if forecasts.is_awake(row))


def _blank(engine: Engine, stream: Stream, horizon: Horizon) -> None:
    horizon.experts = NOBODY
    horizon.learner = stream.plan.method.start()
    keeping.note_fresh_start(horizon, engine.changes)
    engine.changes.write(horizon)


def _score_only(engine: Engine, stream: Stream, round_: Round, clip: bool = False) -> None:
    """`clip` is for a new loss, which may be infinite or undefined at the published prediction."""
    engine.changes.write(round_)
    if round_.memo is not None and round_.publication is not None:
        published = round_.memo if round_.memo.is_score_only else round_.publication.memo
        round_.memo = stream.plan.method.score_only(published.value, clip) if round_.forecasts.awake else None


def _abandon(engine: Engine, new: Settings, round_: Round) -> bool:
    """Empty a round. It stays open, so that its revisions count on. Returns whether it had a forecast."""
    had_forecasts = round_.forecasts.awake > 0
    round_.forecasts = Forecasts(NOBODY, len(new.quantiles) or 1, NOBODY)
    round_.declared = False
    round_.memo = None
    round_.publication = None
    engine.changes.write(round_)
    if had_forecasts:
        engine.tally.dropped["round"] += 1
    return had_forecasts
