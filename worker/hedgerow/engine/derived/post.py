"""Turns what happens to a part's rounds into news for the streams that are derived from it."""

from typing import final

from hedgerow.engine.model.outcome import ReceivedOutcome
from hedgerow.engine.model.round import Round
from hedgerow.engine.model.stream import Stream
from hedgerow.engine.records import PartNews


@final
class Post:
    """News waits here until the event that made it is over, so that no round's life interrupts another's."""

    def __init__(self) -> None:
        self.news: list[PartNews] = []

    def tell_prediction(self, part: Stream, round_: Round, is_quiet: bool) -> None:
        publication = round_.publication
        if publication is None or round_.is_void:
            return
        value: float | None = publication.memo.value[0] if part.plan.has_numbers else None
        timestamp = round_.advised_at
        override = round_.override
        if override is not None:
            timestamp = max(timestamp, override.timestamp)
            value = value if override.value is None else override.value
        for whole in part.wholes:
            self.news.append(
                PartNews(
                    whole,
                    part.stream,
                    round_.target,
                    part.timed,
                    timestamp,
                    value,
                    False,
                    round_.label,
                    round_.deadline,
                    is_quiet,
                )
            )

    def tell_outcome(self, part: Stream, outcome: ReceivedOutcome) -> None:
        """Tell of an outcome, a correction or a withdrawal."""
        value = outcome.value
        if part.plan.has_numbers and not isinstance(value, str):
            for whole in part.wholes:
                self.news.append(
                    PartNews(whole, part.stream, outcome.target, part.timed, outcome.timestamp, value, True)
                )

    def take(self) -> list[PartNews]:
        news = self.news
        self.news = []
        return news
