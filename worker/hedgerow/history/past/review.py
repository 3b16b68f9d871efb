"""Scoring what a deployment published, with the backtest's scores and its page.

Scores are sums, so the table takes one learner's rounds at a time, however many learners there are. The page's charts
need all the rounds at once, so a page has a limit.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import asdict, replace

from hedgerow.engine import PastRound
from hedgerow.events import limits
from hedgerow.events.spreadsheets import percent
from hedgerow.history.backtest.panel import losses_of
from hedgerow.history.backtest.run import Run, coverage_of
from hedgerow.history.backtest.scores import MEAN, Score, Scores, compare, overall, totals
from hedgerow.history.backtest.summary import spell_target
from hedgerow.history.backtest.wording import side_by_side
from hedgerow.history.past.collection import Collection, Learner
from hedgerow.history.past.published import COMBINED, PublishedRounds
from hedgerow.history.read.model import History
from hedgerow.history.read.options import HistoryError, count
from hedgerow.history.read.published import BASELINE
from hedgerow.history.report.page import open_curves, render


class Review:
    """Making one reads and scores the whole collection. `advance` is told how many rounds were read."""

    def __init__(self, collection: Collection, with_page: bool, advance: Callable[[int], object] = int) -> None:
        self.scores: Scores = {}
        """By learner. The first score of each is that of the published values."""
        self._collection = collection
        self._rules: dict[str, str] = {}  # By stream.
        self._counts: Counter[str] = Counter()
        self._overrides: list[Score] = []  # The combined values against the overrides, in those rounds alone.
        self._held: defaultdict[float, list[tuple[int, float]]] = defaultdict(list)  # By coverage: rounds and share.
        self._ends: list[tuple[int, str]] = []  # Each learner's first and last scored target, and their spellings.
        self._drawn = PublishedRounds(collection)
        if with_page:
            self._read_whole(advance)
        else:
            self._read_by_learner(advance)

    def table(self) -> list[Score]:
        return overall(self.scores.values())

    def summary(self) -> list[str]:
        """The sentences that go above the table."""
        counts = self._counts
        streams = count(len(self._rules), "stream")
        scored = sum(scores[0].rounds for scores in self.scores.values())
        lines = [f"{count(counts['published'], 'published round')} of {streams}; {scored:,} scored."]
        if self._ends:
            lines.append(f"The scored targets run from {min(self._ends)[1]} to {max(self._ends)[1]}.")
        if counts["unpublished"]:
            lines.append(f"Left out: {count(counts['unpublished'], 'round')} with nothing published, as in a replay.")
        if counts["unissued"]:
            lines.append(f"Imported from a combiner, or stored by release 0.2: {count(counts['unissued'], 'round')}.")
        for score in totals([self._overrides]):
            combined, published = side_by_side(*score.means)
            lines.append(
                f"Overridden: {count(score.rounds, 'scored round')}. Their {score.measure} is {published}, "
                f"and would have been {combined} without the overrides."
            )
        for coverage, parts in sorted(self._held.items()):
            share = sum(rounds * held for rounds, held in parts) / sum(rounds for rounds, _ in parts)
            lines.append(f"The {percent(coverage)}% intervals held {share:.1%} of outcomes.")
        return lines

    def as_json(self) -> dict[str, Any]:
        """The table's rows, and each learner's sums under the names that a backtest gives them."""
        return {
            "learners": [self._learner(stream, horizon, scores) for (stream, horizon), scores in self.scores.items()],
            "scores": [asdict(score) | {"score": score.means[0]} for score in self.table()],
            "summary": self.summary(),
        }

    def page(self, title: str) -> str:
        """The backtest's page, with each learner's open curve. The review must have been made `with_page`."""
        still_open = PublishedRounds(self._collection)
        for learner in self._collection.learners():
            still_open.add(learner, self._collection.open_rounds(learner))
        curves = open_curves(*still_open.finish()) if still_open else []
        if not (self._drawn or still_open):
            raise HistoryError("none of these rounds was published, so a page has nothing to show")
        history, run = (self._drawn or still_open).finish()
        return render(title, history, [run], self.summary(), self.scores, {}, curves)

    def _read_by_learner(self, advance: Callable[[int], object]) -> None:
        for learner in self._collection.learners():
            published = PublishedRounds(self._collection)
            published.add(learner, self._counted(learner, advance))
            self._score(published)

    def _read_whole(self, advance: Callable[[int], object]) -> None:
        for learner in self._collection.learners():
            self._drawn.add(learner, self._counted(learner, advance))
            if self._drawn.numbers > limits.REPORT_NUMBERS:
                raise HistoryError(
                    f"a page takes up to {limits.REPORT_NUMBERS:,} forecasts: choose fewer with --streams, --from and "
                    "--to. Without a FILE, the table takes any number"
                )
        self._score(self._drawn)

    def _counted(self, learner: Learner, advance: Callable[[int], object]) -> Iterable[PastRound]:
        counts = self._counts
        size = 0
        for round_ in self._collection.rounds(learner):
            size += 1
            if round_.is_published and round_.prediction is not None:
                counts["published"] += 1
                counts["unissued"] += round_.prediction.issued is None
            else:
                counts["unpublished"] += 1
            yield round_
        advance(size)

    def _score(self, published: PublishedRounds) -> None:
        if not published:
            return
        history, run = published.finish()
        self._rules |= {name: run.plans.match(name).policy.rule for name in history.streams}
        for learner, (ours, *rivals) in compare(history, [run]).items():
            self.scores[learner] = [replace(ours, name=BASELINE), *rivals]
        self._overrides += _override_scores(history, run)
        for coverage, bounds in run.bounds.items():
            if found := coverage_of(bounds, run.outcomes):
                self._held[coverage].append((found.rounds, found.share))
        scored = np.flatnonzero(run.scored(slice(None)))
        targets = history.rounds.target[scored]
        for round_ in scored[[targets.argmin(), targets.argmax()]].tolist() if len(scored) else ():
            self._ends.append((int(history.rounds.target[round_]), spell_target(history, round_)))

    def _learner(self, stream: str, horizon: str | None, scores: list[Score]) -> dict[str, Any]:
        ours = scores[0]
        baselines = {score.name: score.loss for score in scores if score.kind == "baseline"}
        return {
            "stream": stream,
            "horizon": horizon,
            "rule": self._rules[stream],
            "loss_name": ours.loss_name,
            "rounds": ours.rounds,
            "loss": ours.loss,
            "score": ours.means[0],
            "combined_loss": baselines.get(COMBINED, ours.loss),
            "average_loss": baselines[MEAN],
            "experts": {
                each.name: {"rounds": each.rounds, "loss": each.loss, "regret": each.combination_loss - each.loss}
                for each in scores
                if each.kind == "expert"
            },
        }


def _override_scores(history: History, run: Run) -> Iterator[Score]:
    """Score the combined values against the published ones, in the rounds where they differ."""
    combined = history.baselines.get(COMBINED, run.values)
    overridden = np.flatnonzero(run.scored(slice(None)) & (combined != run.values)[:, 0] & (history.kind == "numbers"))
    for plan, follows in run.followers(history, overridden):
        if len(rounds := overridden[follows]):
            theirs, ours = (
                losses_of(history, plan.policy, values[rounds], run.outcomes[rounds])
                for values in (combined, run.values)
            )
            yield Score.of(COMBINED, "baseline", plan.policy.loss, theirs, ours)
