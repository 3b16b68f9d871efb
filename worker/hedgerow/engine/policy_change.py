"""What becomes of a stored stream whose policy has changed.

A prediction that was published stands, and is the one that is scored. A learner keeps what still means the same.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

import msgspec
from msgspec.structs import replace

from hedgerow.engine.engine import Engine
from hedgerow.engine.records import Learner, Round
from hedgerow.engine.stream import Stream
from hedgerow.events.types import RejectedError
from hedgerow.rules import ledger as at
from hedgerow.rules.method import Method
from hedgerow.rules.settings import Settings

_DOUBLE_BYTES = 8


def follow_policy(engine: Engine, stream: Stream) -> Iterator[str]:
    """Bring a stream that was just loaded in line with its plan. Yields what that did, in words."""
    method = stream.plan.method
    for learner in stream.learners.values():
        if learner.signature != method.signature:
            yield from _follow_settings(engine, stream, learner)
        if learner.experts and _follow_prior(method, learner):
            engine.changes.write(learner)
            yield "the prior changed: what was learned is kept and weighted by it, and no bound applies any more"
    if stream.plan.excluded and _follow_exclusions(engine, stream):
        yield "experts were excluded: their forecasts are withdrawn from open rounds"
    if (stream.held or stream.unmatched) and _recheck_outcomes(engine, stream):
        yield "outcomes that were waiting for advice are invalid under the new policy, and are dropped"


def start_afresh(engine: Engine, stream: Stream) -> None:
    """Blank every learner. The predictions already published will be scored, but not learned from."""
    for learner in stream.learners.values():
        _blank(engine, stream, learner)
    for round_ in stream.rounds.values():
        _score_only(engine, stream, round_)


@lru_cache(maxsize=64)
def method_of(signature: str) -> Method:
    """The method that made a stored state."""
    return Method(msgspec.json.decode(signature, type=Settings))


def _follow_settings(engine: Engine, stream: Stream, learner: Learner) -> Iterator[str]:
    method, former = stream.plan.method, method_of(learner.signature)
    old, new = former.settings, method.settings
    if former.tuning.gradient == method.tuning.gradient:
        old = replace(old, gradient=new.gradient)  # Spelling out a default changes nothing.
    learner.signature = method.signature
    engine.changes.write(learner)
    if not (changes := _differences(old, new)):
        return
    rounds = (round_ for round_ in stream.rounds.values() if round_.horizon == learner.horizon)
    if method.shares_state(old):
        learner.state, fate = method.adopt(learner.state, old, learner.experts), ""
        if old.intervals != new.intervals:
            fate = "; open rounds are scored but not learned from"
            for round_ in rounds:
                _score_only(engine, stream, round_)
        yield f"{changes}: what was learned is kept, and no bound applies any more{fate}"
        return
    # Rules read the ledger, so one that counted another rule's rounds would mislead this one.
    _blank(engine, stream, learner)
    fate = "open rounds are scored but not learned from"
    for round_ in rounds:
        round_.unpack()
        if _suits(stream, old, round_):
            _score_only(engine, stream, round_, clip=old.loss != new.loss)
        elif round_.forecasts:
            _abandon(engine, round_)
            fate = "open rounds whose forecasts no longer fit are emptied"
    yield f"{changes}: weights and regret start afresh; {fate}"


def _differences(old: Settings, new: Settings) -> str:
    return ", ".join(
        f"`{field.encode_name}` changed from {_spell(before)} to {_spell(after)}"
        for field in msgspec.structs.fields(Settings)
        if field.name != "prior" and (before := getattr(old, field.name)) != (after := getattr(new, field.name))
    )


def _spell(setting: object) -> str:
    return "unset" if setting in (None, ()) else str(list(setting) if isinstance(setting, tuple) else setting)


def _follow_prior(method: Method, learner: Learner) -> bool:
    """A signature leaves the prior out, so a change shows only in the experts' rows."""
    named, stored = method.settings.prior, _priors(learner.state).tolist()
    if not named and set(stored) == {1}:
        return False
    if named and all(named.get(expert, prior) == prior for expert, prior in zip(learner.experts, stored, strict=True)):
        return False
    learner.state = method.adopt(learner.state, method.settings, learner.experts)
    _priors(learner.state)[:] = _priors(method.welcome(method.blank, learner.experts))
    return True


def _priors(state: bytearray) -> "memoryview[float]":
    numbers = memoryview(state).cast("d")
    return numbers[int(numbers[at.SCALARS]) + at.PRIOR :: int(numbers[at.COLUMNS])]


def _follow_exclusions(engine: Engine, stream: Stream) -> bool:
    excluded, shape, withdrawn = stream.plan.excluded, stream.plan.shape, False
    for round_ in stream.rounds.values():
        if excluded.isdisjoint(round_.experts or round_.forecasts) and excluded.isdisjoint(round_.passes or ()):
            continue
        round_.unpack()
        width, withdrawn = shape.flatten(round_.forecasts, ())[0], True
        _score_only(engine, stream, round_)
        round_.forecasts = {expert: each for expert, each in round_.forecasts.items() if expert not in excluded}
        round_.passes = (round_.passes or set()) - excluded or None
        if round_.forecasts and not round_.unpublished and shape.flatten(round_.forecasts, ())[0] != width:
            # A class left with its only expert, so the last prediction cannot be scored.
            engine.rounds.postpone(stream, round_, engine.now_ms)
    return withdrawn


def _recheck_outcomes(engine: Engine, stream: Stream) -> bool:
    """A dropped outcome's rounds stay open for a valid one."""
    dropped = False
    for pending in [*stream.held.values(), *stream.unmatched.values()]:
        try:
            if (value := stream.plan.shape.outcome(pending.value)) != pending.value:
                pending.value = value
                engine.changes.write(pending)
        except RejectedError:
            del (stream.held if pending.held else stream.unmatched)[pending.target]
            engine.outcomes.timers.cancel(pending, stream.plan.hold_ms)
            engine.changes.erase(pending)
            dropped = True
    return dropped


def _suits(stream: Stream, old: Settings, round_: Round) -> bool:
    """Whether the new policy would have taken the round's forecasts."""
    new = stream.plan.method.settings
    if (old.shape, old.quantiles) != (new.shape, new.quantiles):
        return False
    with suppress(RejectedError):
        if not new.quantiles:  # Those are stored as lists, and any with the right levels will do.
            stream.plan.shape.read(round_.forecasts)
        return True
    return False


def _blank(engine: Engine, stream: Stream, learner: Learner) -> None:
    learner.experts, learner.state = (), stream.plan.method.blank
    engine.changes.write(learner)


def _score_only(engine: Engine, stream: Stream, round_: Round, clip: bool = False) -> None:
    """`clip` is for a new loss, which may be infinite or undefined at the published prediction."""
    round_.unpack()
    engine.changes.write(round_)
    memo = round_.memo
    if round_.unpublished or not round_.forecasts or isinstance(memo, int):
        round_.memo = b""  # It will be predicted again before it is scored.
        return
    width, _ = stream.plan.shape.flatten(round_.forecasts, ())
    adopted = bytearray(stream.plan.method.adopt_memo(memo, width))
    if not clip:
        prediction = slice(_DOUBLE_BYTES, _DOUBLE_BYTES * (1 + width))
        adopted[prediction] = memo[prediction]
    round_.memo = bytes(adopted)


def _abandon(engine: Engine, round_: Round) -> None:
    """It stays open, so that its revisions count on."""
    round_.forecasts, round_.passes, round_.declared, round_.memo = {}, None, False, b""
    engine.changes.write(round_)
    engine.tally.dropped["round"] += 1
