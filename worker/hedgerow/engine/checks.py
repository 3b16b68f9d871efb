"""What an event must pass, given what its stream holds. Nothing here changes anything."""

from hedgerow.engine import refusals
from hedgerow.engine.forecasts import Forecasts, Submission
from hedgerow.engine.plans import Moment
from hedgerow.engine.rounds import Round
from hedgerow.engine.settled import VACANT
from hedgerow.engine.shapes import Value
from hedgerow.engine.state import Stream


def refuse_other_kind(stream: Stream, moment: Moment) -> None:
    if moment.timed != stream.timed and not stream.is_untouched():
        raise refusals.mixed_targets(stream)


def is_news(round_: Round, submission: Submission, completes: bool, stamp: int) -> bool:
    """Match advice to its open round. Raises if it does not fit, or is news that comes too late."""
    news = round_.forecasts.match(submission) or completes
    if news and round_.deadline is not None and stamp > round_.deadline:
        raise refusals.past_deadline(round_.deadline, stamp)
    return news


def refuse_settled(stream: Stream, target: int, has_learner: bool) -> None:
    if stream.settled.is_beyond(target):
        return
    ordinal = stream.settled.ordinal_of(target)
    if ordinal >= 0 and stream.settled.fingerprint_at(ordinal) != VACANT:
        raise refusals.already_settled(stream, target, has_learner)
    span = stream.settled.span_of(target)
    if span is not None:
        raise refusals.forgotten(stream, target, span, has_learner)


def refuse_unknown_class(rounds: list[Forecasts], value: Value | None) -> None:
    if isinstance(value, str):
        advised = [forecasts for forecasts in rounds if forecasts.awake]
        if advised and all(not forecasts.can_score(value) for forecasts in advised):
            raise refusals.unknown_class(value)
