"""Taking a journal's steps again, from a snapshot."""

from typing import final

from mypy_extensions import i64

from hedgerow.engine.journal.page import JournalPage
from hedgerow.engine.model.ensemble import Ensemble
from hedgerow.engine.model.round import Round
from hedgerow.rules.base.panel import Panel
from hedgerow.rules.method import Method


@final
class Relearning:
    """One pass over a journal's last pages, of which the first has a snapshot."""

    def __init__(self, pages: list[JournalPage]) -> None:
        self.bytes_read: i64 = 0
        self._pages = pages
        self._panel = Panel()
        self._rounds: dict[JournalPage, list[Round]] = {}
        # By position, the rounds to predict there. Each comes with the settings that later changed the thresholds.
        self._due: dict[int, list[tuple[Round, Method | None]]] = {}
        self._new_thresholds = pages[0]  # The last page so far whose settings changed the thresholds.
        start = pages[0].start()
        for page in pages:
            if page.method().settings.thresholds != self._new_thresholds.method().settings.thresholds:
                self._new_thresholds = page
            self._rounds[page] = page.read()
            self.bytes_read += i64(page.size)
            for round_ in self._rounds[page]:
                was_predicted = round_.publication is not None and round_.forecasts.awake > 0
                if round_.predicted_position >= start and was_predicted and not round_.is_score_only():
                    self.predict_again(round_)

    def predict_again(self, round_: Round) -> None:
        """Have `run` give this round a new memo, at the position where it was first predicted."""
        change = self._new_thresholds
        later = change.method() if round_.predicted_position < change.start() else None
        self._due.setdefault(round_.predicted_position, []).append((round_, later))

    def run(self) -> Ensemble:
        """Take all the steps, and return the learner that they leave. The pages get new memos and snapshots."""
        ensemble = self._pages[0].restore()
        for page in self._pages:
            if page is not self._pages[0]:
                ensemble = self._turn_to(page, ensemble)
            position = page.start()
            for round_ in self._rounds[page]:
                self._predict(ensemble, position)
                round_.is_doubted = ensemble.learn(round_, self._panel)
                position += 1
            self._predict(ensemble, position)
            page.rewrite(self._rounds[page])
        return ensemble

    def _turn_to(self, page: JournalPage, ensemble: Ensemble) -> Ensemble:
        """Do to the learner what was done before this page's first round, and remake the page's snapshot."""
        if page.is_fresh:
            return page.restore()
        if page.settings != ensemble.learner.method.description:
            ensemble.learner = page.method().adopt(ensemble.learner)
            ensemble.learner.follow_prior(ensemble.experts.names)
        if page.retired:
            ensemble.retire(set(page.retired))
        if page.has_snapshot():
            page.set_snapshot(ensemble.to_snapshot())
        return ensemble

    def _predict(self, ensemble: Ensemble, position: i64) -> None:
        rounds = self._due.pop(position, None)
        if rounds is None:
            return
        for round_, later in rounds:
            memo = ensemble.predict(round_, self._panel, is_complete=True).memo
            if later is not None:  # The thresholds changed while the round was open, which blanked its chances.
                memo.thresholds = later.blank_threshold_memo()
            round_.set_memo(memo)
