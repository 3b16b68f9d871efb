"""Under a policy's `refresh`, each outcome has the target that lies one lead later predicted again.

The new prediction is a round of its own, at the horizon "refresh-" and the lead, so that it has its own learner. Its
forecasts are each expert's newest for the target, at any horizon. This module chooses them.
"""

from hedgerow.engine.model.forecasts import Forecasts, Submission
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.policy.plan import REFRESH, Lead
from hedgerow.events.types import RejectedError


def rounds_to_refresh(stream: Stream, lead: Lead, settled: int, timestamp: int) -> list[Round]:
    """The rounds that lie one lead after a target that was settled at this timestamp, the newest first."""
    if lead.timed != stream.timed:
        return []
    rounds: list[Round] = []
    for target in lead.targets_after(settled):
        rounds = _advised_rounds(stream, target, timestamp)
        if rounds:
            break
    track = stream.tracks.get(lead.horizon)
    if rounds and track is not None and rounds[0].target in track.rounds:
        return []
    if len(rounds) > 1:
        rounds.sort(key=_age, reverse=True)
    return rounds


def resubmit(source: Forecasts, newer: Forecasts | None = None) -> Submission:
    """A submission with all that a round was told, apart from the experts who have a newer forecast."""
    submission = Submission()
    submission.begin(source.rows, source.width, source.classes)
    submission.binary = source.binary
    for row in range(source.rows):
        name = source.experts.names[row]
        if source.has_reported(row) and not (newer is not None and _has_forecast(newer, name)):
            start = submission.add(name)
            for column in range(source.width):
                submission.numbers[start + column] = source.numbers[row * source.width + column]
    return submission


def fill_gaps(round_: Round, older: Forecasts) -> None:
    """Add the experts who have only an older forecast, unless one round could not hold them all."""
    forecasts = round_.forecasts
    submission = resubmit(older, forecasts)
    try:
        forecasts.match(submission)
    except RejectedError:
        return
    round_.add(submission)
    forecasts.drop_unnamed_classes()  # Some may have been named only by forecasts that are superseded.


def _advised_rounds(stream: Stream, target: int, timestamp: int) -> list[Round]:
    rounds: list[Round] = []
    for track in stream.tracks.values():
        round_ = track.rounds.get(target)
        if round_ is None or track.horizon.startswith(REFRESH) or not round_.forecasts.awake:
            continue
        if round_.deadline is None or timestamp <= round_.deadline:
            rounds.append(round_)
    return rounds


def _age(round_: Round) -> tuple[int, int]:
    return round_.opened_at, round_.serial


def _has_forecast(forecasts: Forecasts, name: str) -> bool:
    row = forecasts.experts.find(name)
    return row >= 0 and forecasts.is_awake(row)
