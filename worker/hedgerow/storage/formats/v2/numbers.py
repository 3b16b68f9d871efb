"""Rearranges learners' states and memos, which are arrays of doubles in both formats.

    a state:  ledger | rule | intervals | thresholds | scorecard, and in format 3 | calendar
    a memo:   whether it is only scored | rounds before | prediction | intervals | thresholds | rule

Format 3 changed what `auto` knows of outcomes and how it corrects a blend. The ledger, the guard and all that gives the
weights are copied as they are. What is new starts at 0, unless the code says otherwise.
"""

import math
import struct
from array import array
from functools import lru_cache

import msgspec
from msgspec import Struct

Numbers = list[float]

_ABSURD = 20.0  # Format 2 stored this many yardsticks, where format 3 stores one.
_PEAK = 3.0  # Format 2 knew no largest error. This many RMS errors stand in for it.
_BLANK_CALENDAR = [False, 0, 0, 0, False, False]
_BLANK_MARGIN = [0.0] * 23
_INTERVAL_MEMO_NUMBERS = 6  # Beside the two ends of each level.

# The state of each classic rule: its single numbers, and its columns with a number for each expert.
_CLASSIC = {
    "adahedge": (4, 1),
    "aggregating": (3, 1),
    "bayes": (3, 1),
    "boa": (0, 2),
    "fixed_share": (3, 1),
    "flipflop": (6, 1),
    "follow_the_leader": (3, 1),
    "halving": (3, 2),
    "hedge": (4, 1),
    "mean": (0, 0),
    "median": (0, 0),
    "ml_ewa": (0, 2),
    "ml_poly": (1, 2),
    "randomized_weighted_majority": (3, 1),
    "ridge": (2, 2),  # And a table of experts by experts.
    "weighted_majority": (3, 1),
}


class Settings(Struct, frozen=True):
    """The settings on which the layouts depend."""

    rule: str = "auto"
    loss: str = "square"
    tau: float | None = None
    quantiles: tuple[float, ...] = ()
    intervals: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()

    @property
    def has_probabilities(self) -> bool:
        return self.loss in ("log", "brier", "relative_entropy")


@lru_cache(maxsize=1024)
def settings_of(text: str) -> Settings:
    return msgspec.json.decode(text, type=Settings)


class _Cursor:
    """Takes numbers from an array, in order."""

    def __init__(self, data: bytes) -> None:
        self._numbers = array("d", data).tolist()
        self._position = 0

    def take(self, count: int) -> Numbers:
        taken = self._numbers[self._position : self._position + count]
        self._position += count
        if len(taken) != count:
            raise ValueError("stored state is too short for its rule and experts")
        return taken

    def optional(self, count: int) -> Numbers:
        """A flag, and so many numbers if it is set."""
        (is_present,) = self.take(1)
        return [is_present, *self.take(count if is_present else 0)]

    def rest(self) -> Numbers:
        return self._numbers[self._position :]


def learner_state(state: bytes, settings: Settings, experts: int) -> bytes:
    """Convert the state of a learner, or of a snapshot of one. Raises ValueError if it is malformed."""
    old = _Cursor(state)
    new = [*old.take(10 + experts), *old.optional(experts), *old.optional(experts)]
    new += [*old.take(experts), *old.optional(experts), *old.take(4 * experts)]
    new += _rule(old, settings, experts)
    if settings.intervals:
        new += _intervals(old, len(settings.intervals))
    if settings.thresholds:  # They start with intervals that have no level.
        new += _intervals(old, 0)
    return _packed([*new, *old.rest(), *_BLANK_CALENDAR])


def memo(data: bytes, settings: Settings) -> bytes:
    """Convert the memo of a prediction, if there is one. Raises ValueError if it is malformed."""
    numbers = array("d", data).tolist()
    if not numbers or numbers[0] or settings.rule != "auto":
        return data
    # The rule's part comes last: five numbers, and then seven more, or one for each component of the prediction.
    is_vector = settings.has_probabilities or bool(settings.quantiles)
    width = len(settings.quantiles) or 1
    if settings.loss in ("log", "brier"):
        width = (len(numbers) - 7) // 2
    old = _Cursor(data)
    head = old.take(max(len(numbers) - 5 - (width if is_vector else 7), 2 + width))
    value = head[2 : 2 + width]
    mode, known_experts, median, reach, centre = old.take(5)
    new = [*head, mode, known_experts, median, reach / _ABSURD, False, centre]
    if is_vector:
        return _packed([*new, *old.take(width), *([*value, 0] if settings.quantiles else [])])

    blend, contrast, foreseen, *signals = old.take(7)
    if settings.tau is None:
        return _packed([*new, blend, contrast, *_widened(signals), foreseen, value[0] - blend])
    margin = [blend, blend, value[0], value[0], *[0] * _INTERVAL_MEMO_NUMBERS]
    return _packed([*new, blend, contrast, *_widened(signals), 0, 0, *margin])


def _rule(old: _Cursor, settings: Settings, experts: int) -> Numbers:
    if settings.rule != "auto":
        singles, columns = _CLASSIC[settings.rule]
        return old.take(singles + columns * experts + (experts**2 if settings.rule == "ridge" else 0))
    guard_and_blend = 8 + 3 * experts
    if settings.has_probabilities:
        return old.take(guard_and_blend + experts)

    believed, mse_of_median, doubt, _, _, last, lowest, highest, *readings = old.take(11)
    outcomes = [*_scale(believed, mse_of_median), last, lowest, highest, 0, *readings, doubt, 0, 0]
    dissent = old.optional(2 * experts)
    dissent += [0] * (experts if dissent[0] else 0)
    kept = [*outcomes, *dissent, *old.take(guard_and_blend)]
    if settings.quantiles:
        widening = [0] * (6 + len(settings.quantiles))
        return [*kept, *old.take(1 + 2 * experts), *widening]

    mse_of_blend, quick, slow, payoff, stake, *slopes = old.take(9)
    old.take(10)  # How certain the filter was. With new signals beside the old, it must learn that again.
    if settings.tau is not None:  # The slopes aimed at the quantile. They now aim at the mean, and a margin is added.
        payoff, stake, slopes = 0, 0, [0] * 4
    bias = [quick, quick, slow, payoff, stake, *_widened(slopes), *[0] * 36]
    experience = old.take(1)
    lulls = _lulls(*old.take(2))
    form = old.take(experts)
    offsets = [0] * (2 * experts)
    margin = [] if settings.tau is None else _BLANK_MARGIN
    return [*kept, *experience, *form, *offsets, *bias, *_scale(believed, mse_of_blend), *lulls, *margin]


def _intervals(old: _Cursor, levels: int) -> Numbers:
    *kept, unanimous_rounds, share_right = old.take(15 + 3 * levels)
    return [*kept, *_lulls(unanimous_rounds, share_right), share_right]


def _lulls(unanimous_rounds: float, share_right: float) -> Numbers:
    """Unanimous rounds that were mostly right become lulls with no error."""
    return [unanimous_rounds if share_right > 0.5 else 0, 0, 0, 0]


def _scale(count: float, mean_square: float) -> Numbers:
    return [count, mean_square, _PEAK * math.sqrt(mean_square)]


def _widened(four: Numbers) -> Numbers:
    """The bias had four signals. It now has one before them, and three after."""
    return [0, *four, 0, 0, 0]


def _packed(numbers: Numbers) -> bytes:
    return struct.pack(f"<{len(numbers)}d", *numbers)
