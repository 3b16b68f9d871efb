"""When to survey. A small worker is surveyed by each scrape, and a large one in the background, at a bounded cost."""

import threading
import time

from hedgerow.config import MetricsConfig
from hedgerow.monitoring.survey import Engines, Survey

SCRAPE_S = 0.025  # The processor time that a scrape may spend on a survey of its own.
FEW_STREAMS = 40  # With so few it always tries, in case a garbage collection made the last survey look slow.
SLICE_S = 0.003  # A background survey holds the interpreter this long,
PAUSE_S = 0.06  # and then leaves it to the worker for this long.
SHARE_OF_CLOCK = 0.003  # The next one starts once the last is paid for, by this share of the time that passes
SHARE_OF_WORK = 0.025  # and this share of the processor time that the process uses.
REST_S = 1.0


class Surveyor:
    """Surveys one assignment of partitions, until it is retired."""

    def __init__(self, engines: Engines, config: MetricsConfig) -> None:
        self.engines, self._config = engines, config
        self._retired = threading.Event()
        self._last: Survey | None = None
        self._small = True
        threading.Thread(target=self._keep_surveying, name="survey", daemon=True).start()

    def retire(self) -> None:
        self._retired.set()

    def latest(self) -> Survey | None:
        if self._small or sum(len(engine.streams) for engine in self.engines.values()) <= FEW_STREAMS:
            if survey := self._survey_at_once():
                self._last = survey
                return survey
            self._small = False
        return self._last

    def _survey_at_once(self) -> Survey | None:
        survey, until_s = self._new_survey(), time.thread_time() + SCRAPE_S
        for step, _ in enumerate(survey.steps(), 1):
            if not step % 16 and time.thread_time() > until_s:
                return None
        return survey

    def _keep_surveying(self) -> None:
        paid_at_s = 0.0
        while not self._retired.wait(REST_S):
            if (earned_s := _earned_s()) >= paid_at_s:
                started_s = time.thread_time()
                self._survey_slowly()
                cost_s = time.thread_time() - started_s
                self._small, paid_at_s = cost_s < SCRAPE_S, earned_s + cost_s

    def _survey_slowly(self) -> None:
        survey, until_s = self._new_survey(), time.monotonic() + SLICE_S
        for _ in survey.steps():
            if time.monotonic() > until_s:
                if self._retired.wait(PAUSE_S):
                    return
                until_s = time.monotonic() + SLICE_S
        self._last = survey

    def _new_survey(self) -> Survey:
        shown = (last.pinned + last.worst[: self._config.max_streams]) if (last := self._last) else []
        return Survey(self.engines, self._config, {each.stream for each in shown})


def _earned_s() -> float:
    return SHARE_OF_CLOCK * time.monotonic() + SHARE_OF_WORK * time.process_time()
