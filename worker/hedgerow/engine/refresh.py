"""What goes into a refreshed round: each expert's newest forecast for the target, at any horizon."""

from hedgerow.engine.forecasts import Forecasts, Submission
from hedgerow.engine.leads import REFRESH, Lead
from hedgerow.engine.rounds import Round
from hedgerow.engine.state import Stream
from hedgerow.events.types import RejectedError


def rounds_to_refresh(stream: Stream, lead: Lead, settled: int, stamp: int) -> list[Round]:
    """The rounds that lie one lead after a target that was settled at this stamp, the newest first."""
    if lead.timed != stream.timed:
        return []
    rounds: list[Round] = []
    for target in lead.targets_after(settled):
        rounds = _advised_rounds(stream, target, stamp)
        if rounds:
            break
    horizon = stream.horizons.get(lead.horizon)
    if rounds and horizon is not None and rounds[0].target in horizon.rounds:
        return []
    if len(rounds) > 1:
        rounds.sort(key=_age, reverse=True)
    return rounds


def resubmit(source: Forecasts, newer: Forecasts | None = None) -> Submission:
    """All that a round was told, apart from the experts who have a newer forecast."""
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


def fill_gaps(forecasts: Forecasts, older: Forecasts) -> None:
    """Add the experts who have only an older forecast, unless one round could not hold them all."""
    submission = resubmit(older, forecasts)
    try:
        forecasts.match(submission)
    except RejectedError:
        return
    forecasts.merge(submission)
    forecasts.drop_unnamed_classes()  # Some may have been named only by forecasts that are superseded.


def _advised_rounds(stream: Stream, target: int, stamp: int) -> list[Round]:
    rounds: list[Round] = []
    for horizon in stream.horizons.values():
        round_ = horizon.rounds.get(target)
        if round_ is None or horizon.name.startswith(REFRESH) or not round_.forecasts.awake:
            continue
        if round_.deadline is None or stamp <= round_.deadline:
            rounds.append(round_)
    return rounds


def _age(round_: Round) -> tuple[int, int]:
    return round_.stamp, round_.serial


def _has_forecast(forecasts: Forecasts, name: str) -> bool:
    row = forecasts.experts.find(name)
    return row >= 0 and forecasts.is_awake(row)
