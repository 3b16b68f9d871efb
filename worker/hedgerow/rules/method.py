"""A method is a rule bound to its settings. It starts, loads and converts the learners of one policy.

Stored state is bare numbers, which mean nothing without the settings that made them. So each stored learner names its
method's *signature*, and `method_of` finds the method again, even after the policy has changed.
"""

import math
from functools import lru_cache
from importlib import import_module
from typing import Final, final

import msgspec
from librt.vecs import vec
from msgspec.structs import replace
from mypy_extensions import i64

from hedgerow.events.limits import LARGEST_NUMBER
from hedgerow.rules.base.fields import Loader
from hedgerow.rules.base.memo import Memo, ThresholdMemo
from hedgerow.rules.base.rule import Rule
from hedgerow.rules.base.scorecard import Scorecard
from hedgerow.rules.base.tuning import Tuning
from hedgerow.rules.learner import Learner
from hedgerow.rules.settings import READ_ON_JOINING, Settings
from hedgerow.rules.uncertainty import intervals, thresholds

_LARGEST_PREDICTION: Final = 10 * LARGEST_NUMBER


@final
class Method:
    """Making one raises `ConfigError` if the rule does not accept the settings."""

    def __init__(self, settings: Settings) -> None:
        module = "auto" if settings.rule == "auto" else f"classic.{settings.rule}"
        rule: Rule = import_module(f"hedgerow.rules.{module}").build(settings)
        priors = {name: float(prior) for name, prior in settings.prior.items()}
        self.settings = settings
        self.signature = _signature(settings)
        self.description = _as_json(settings, ())  # Unlike the signature, it has all that `method_of` could need.
        self.width: i64 = len(settings.quantiles) or 1  # Of a forecast that has no classes.
        self.rule = rule  # It stays blank.
        self.tuning = rule.tuning
        self.threshold_tuning = Tuning(replace(settings, intervals=())) if settings.thresholds else None
        self.gradient = rule.tuning.gradient
        self.is_random = rule.is_random()
        self.uses_calendar = rule.uses_calendar() or bool(settings.intervals or settings.thresholds)
        self.priors = priors
        self.usual_prior = math.fsum(priors.values()) / len(priors) if priors else 1.0

    def start(self) -> Learner:
        """A learner with no experts."""
        return Learner(self)

    def load(self, state: bytes, experts: i64) -> Learner:
        """Read back what `Learner.save` wrote. Raises ValueError if no learner can have written it.

        That is enough to report on. To predict or learn, load the calendar's pages too.
        """
        learner = Learner(self)
        loader = Loader(state, experts)
        learner.visit(loader)
        loader.require(learner.ledger.is_possible())
        loader.require(learner.scorecard is None or learner.scorecard.ledger.has_possible_scores())
        loader.finish()
        return learner

    def load_memo(self, data: bytes, width: i64) -> Memo:
        """Read back what `Memo.save` wrote. Raises ValueError if no memo can have written it."""
        is_score_only = Loader(data, 0).flag(False)
        memo = Memo(width) if is_score_only else self.blank_memo(width)
        loader = Loader(data, 0)
        memo.visit(loader)
        loader.require(self.is_possible(memo))
        loader.finish()
        return memo

    def is_possible(self, memo: Memo) -> bool:
        """Whether the memo's prediction has a finite loss."""
        return all(abs(value) <= _LARGEST_PREDICTION and self.tuning.loss.is_defined_at(value) for value in memo.value)

    def blank_memo(self, width: i64) -> Memo:
        """An empty memo, with the layout of those that the learners make."""
        memo = self.rule.blank_memo(width)
        if len(self.tuning.coverages):
            memo.intervals = intervals.blank_memo(self.tuning)
        memo.thresholds = self.blank_threshold_memo()
        return memo

    def blank_threshold_memo(self) -> ThresholdMemo | None:
        return None if self.threshold_tuning is None else thresholds.blank_memo(self.threshold_tuning)

    def score_only(self, value: vec[float], clip: bool) -> Memo:
        """Keep a prediction that other settings made. `clip` is for a new loss, which may be undefined at it."""
        memo = Memo(len(value))
        memo.is_score_only = True
        for component in range(len(value)):
            memo.value[component] = self.tuning.clip(value[component]) if clip else value[component]
        return memo

    def shares_state(self, old: Settings) -> bool:
        """Whether what was learned under the old settings means the same under these."""
        new = self.settings
        same_loss = old.loss == new.loss and old.tau == new.tau and old.quantiles == new.quantiles
        return same_loss and old.rule == new.rule and old.gradient == new.gradient

    def predicts_like(self, old: Settings) -> bool:
        """Whether settings that share their state with these differ only in their thresholds."""
        new = self.settings
        return _signature(replace(old, thresholds=new.thresholds, gradient=new.gradient)) == self.signature

    def adopt(self, learner: Learner) -> Learner:
        """Carry on from a learner whose settings share their state with these."""
        experts = learner.ledger.experts()
        heir = Learner(self)
        heir.ledger.copy_from(learner.ledger, experts)
        if learner.scorecard is not None:
            heir.scorecard = Scorecard(self.tuning)
            heir.scorecard.carry_on_from(learner.scorecard)
        if not self.predicts_like(learner.method.settings):
            heir.void_bound()
        heir.rule.copy_from(learner.rule, experts)
        heir.calendar.copy_from(learner.calendar, experts)
        heir.calendar.load_pages(learner.calendar.save_pages(), experts)
        same_levels = learner.method.settings.intervals == self.settings.intervals
        if same_levels and heir.intervals is not None and learner.intervals is not None:
            heir.intervals.copy_from(learner.intervals, experts)
        if heir.thresholds is not None and learner.thresholds is not None:
            heir.thresholds.carry_on_from(learner.thresholds)
        return heir


@lru_cache(maxsize=1024)
def method_of(signature: str) -> Method:
    """The method that made a stored state."""
    return Method(msgspec.json.decode(signature, type=Settings))


def _signature(settings: Settings) -> str:
    """The settings that a stored state depends on."""
    return _as_json(settings, READ_ON_JOINING)


def _as_json(settings: Settings, left_out: tuple[str, ...]) -> str:
    fields = {name: getattr(settings, name) for name in Settings.__struct_fields__ if name not in left_out}
    return msgspec.json.encode(Settings(**fields)).decode()
