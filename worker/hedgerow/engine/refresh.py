"""Under a policy's `refresh`, each outcome has the target that lies one lead later predicted again.

The new prediction is a round of its own, at the horizon "refresh-" and the lead, so that it has its own learner. Its
forecasts are each expert's newest for the target, at any horizon. This module chooses them.

A round that is past its gate may have frozen before an expert was excluded or included. The new round is not frozen, so
it takes the forecasts of both tables, and follows the exclusions that are now in force.
"""

from hedgerow.engine.model.forecasts import Forecasts, Submission
from hedgerow.engine.model.roster import NOBODY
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


def fill_gaps(round_: Round, sources: list[Round]) -> None:
    """Add the experts who have no forecast in the table that opened the round, which is the newest source's first."""
    tables = [table for source in sources for table in source.tables()]
    for table in tables[1:]:
        lacking = [name for name in table.experts.names if not round_.forecasts.has_forecast_from(name)]
        round_.absorb(table.told_by(lacking))


def _advised_rounds(stream: Stream, target: int, timestamp: int) -> list[Round]:
    rounds: list[Round] = []
    for track in stream.tracks.values():
        round_ = track.rounds.get(target)
        if round_ is None or track.is_lead or track.horizon.startswith(REFRESH):
            continue
        if not _has_usable_forecast(round_, stream.excluded):
            continue
        if round_.is_exact():  # No reading could change it. Its parts' refreshed rounds make its own.
            continue
        if round_.deadline is None or timestamp <= round_.deadline:
            rounds.append(round_)
    return rounds


def _age(round_: Round) -> tuple[int, int]:
    return round_.opened_at, round_.serial


def _has_usable_forecast(round_: Round, excluded: frozenset[str]) -> bool:
    if not excluded and round_.forecasts.awake:
        return True
    return any(not excluded.issuperset(table.newcomers(NOBODY)) for table in round_.tables())
