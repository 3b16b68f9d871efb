"""Under a policy's `refresh`, each outcome has the target that lies one lead later predicted again.

The new prediction is a round of its own, at the horizon "refresh-" and the lead, so that it has its own learner. Its
forecasts are each expert's newest for the target, at any horizon. This module chooses them.
"""

from hedgerow.engine.model.forecasts import Forecasts, Submission
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.policy.plan import REFRESH, Lead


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


def resubmit(source: Forecasts) -> Submission:
    return source.told_by(source.experts.names)


def fill_gaps(round_: Round, older: Forecasts) -> None:
    """Add the experts who have only an older forecast."""
    round_.absorb(older.told_by([name for name in older.experts.names if not _has_forecast(round_.forecasts, name)]))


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
