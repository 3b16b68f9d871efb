"""A rule bound to its settings: all that the engine knows about learning."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from importlib import import_module

import msgspec
import numpy as np

from hedgerow.rules import driver, intervals, losses
from hedgerow.rules import ledger as at
from hedgerow.rules.base import Floats, Rule, Tuning
from hedgerow.rules.settings import Settings


class Method:
    """Makes, reshapes and runs learners' states, which are opaque bytearrays everywhere else."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.rule: Rule = import_module(f"hedgerow.rules.{settings.rule}").build(settings)
        self.tuning = _tuning(settings, self.rule)
        self.signature = _signature(settings)
        self._memo_fixed: int = 1 + intervals.memo_size(len(settings.intervals)) + self.rule.memo
        self._memo_per_component: int = 1 + self.rule.memo_per_component
        self.blank = self._blank()  # Shared by all learners with no experts, on which no step can run.
        self._starter = lru_cache(maxsize=16)(partial(self._grow, self.blank))  # Most learners start alike.

    def memo_size(self, width: int) -> int:
        return self._memo_fixed + self._memo_per_component * width

    def run(self, tape: bytes, states: list[bytearray], results_size: int) -> Floats:
        """Run a tape on these states, and return its results. See `driver`."""
        if states.__class__ is not list or not {bytearray}.issuperset(map(type, states)):
            raise TypeError("the compiled driver would misread anything but a list of bytearrays")
        steps, results = np.frombuffer(bytearray(tape)), np.zeros(results_size)
        sizes = (self.rule.scalars, self._memo_fixed, self._memo_per_component)
        arrays = (steps, steps.view(np.int64), id(states), results)
        room = np.empty(driver.room_size(len(tape) // 8, results_size))
        driver.bind(self.rule.predict, self.rule.learn)(self.tuning, sizes, *arrays, room, room.view(np.int64))
        return results

    def welcome(self, state: bytearray, newcomers: Sequence[str]) -> bytearray:
        """Append experts, each level with the combination and with the mean prior unless the policy names one."""
        return self._starter(tuple(newcomers)).copy() if state == self.blank else self._grow(state, newcomers)

    def _grow(self, state: bytearray, newcomers: Sequence[str]) -> bytearray:
        scalars, experts = _split(state)
        count, named = len(experts), self.settings.prior
        grown = np.zeros((count + len(newcomers), self._columns(count + len(newcomers))))
        grown[:count, : experts.shape[1]] = experts
        priors = experts[:, at.PRIOR].tolist() or list(named.values()) or [1.0]
        usual = math.fsum(priors) / len(priors)
        grown[count:, at.PRIOR] = [named.get(name, usual) for name in newcomers]
        if scalars[at.ROUNDS]:
            scalars[at.TEXTBOOK] = 0
        return _join(scalars, grown)

    def retain(self, state: bytearray, rows: Sequence[int]) -> bytearray:
        """Drop every other expert."""
        scalars, experts = _split(state)
        fixed, step = self._columns(0), self.rule.columns_per_expert
        columns = [*range(fixed), *(fixed + step * row + i for row in rows for i in range(step))]
        scalars[[at.TEXTBOOK, at.UNBROKEN, at.BOUND]] = 0, 0, math.nan
        return _join(scalars, experts[rows][:, columns])

    def adopt(self, state: bytearray, old: Settings, experts: Sequence[str]) -> bytearray:
        """Carry over what still holds from a state that other settings made."""
        scalars, rows = _split(self.welcome(self.blank, experts))
        if not self.shares_ledger(old):
            return _join(scalars, rows)
        old_scalars, old_rows = _split(state)
        scalars[at.ROUNDS : at.LEDGER_SCALARS] = old_scalars[at.ROUNDS : at.LEDGER_SCALARS]
        rows[:, : at.LEDGER_COLUMNS] = old_rows[:, : at.LEDGER_COLUMNS]
        if self.shares_state(old):
            rows[:] = old_rows
            scalars[len(scalars) - self.rule.scalars :] = old_scalars[len(old_scalars) - self.rule.scalars :]
            if old.intervals == self.settings.intervals:
                scalars[:] = old_scalars
        scalars[[at.TEXTBOOK, at.UNBROKEN, at.BOUND]] = 0, 0, math.nan
        return _join(scalars, rows)

    def adopt_memo(self, memo: bytes, width: int) -> bytes:
        """Keep a prediction that other settings made, to be scored but not learned from."""
        adopted = np.zeros(self.memo_size(width))
        adopted[0], adopted[1 : 1 + width] = driver.SCORE_ONLY, np.frombuffer(memo)[1 : 1 + width]
        adopted[1 : 1 + width] = adopted[1 : 1 + width].clip(self.tuning.low, self.tuning.high)
        return adopted.tobytes()

    def shares_ledger(self, old: Settings) -> bool:
        new = self.settings
        return (old.loss, old.tau, old.quantiles) == (new.loss, new.tau, new.quantiles)

    def shares_state(self, old: Settings) -> bool:
        new = self.settings
        return self.shares_ledger(old) and (old.rule, old.gradient) == (new.rule, new.gradient)

    def _columns(self, experts: int) -> int:
        return at.LEDGER_COLUMNS + self.rule.columns + self.rule.columns_per_expert * experts

    def _blank(self) -> bytearray:
        scalars = np.zeros(at.LEDGER_SCALARS + intervals.size(len(self.settings.intervals)) + self.rule.scalars)
        scalars[[at.SCALARS, at.TEXTBOOK, at.UNBROKEN, at.BOUND]] = len(scalars), 1, 1, math.nan
        return _join(scalars, np.zeros((0, self._columns(0))))


def _split(state: bytearray) -> tuple[Floats, Floats]:
    numbers = np.frombuffer(state).copy()
    first = int(numbers[at.SCALARS])
    return numbers[:first], numbers[first:].reshape(int(numbers[at.EXPERTS]), int(numbers[at.COLUMNS]))


def _join(scalars: Floats, experts: Floats) -> bytearray:
    scalars[at.EXPERTS], scalars[at.COLUMNS] = experts.shape
    return bytearray(scalars.tobytes() + experts.tobytes())


def _signature(settings: Settings) -> str:
    """The settings that a stored state depends on. A prior is not among them: it is read when an expert joins."""
    fields = {name: getattr(settings, name) for name in Settings.__struct_fields__ if name != "prior"}
    return msgspec.json.encode(Settings(**fields)).decode()


def _tuning(settings: Settings, rule: Rule) -> Tuning:
    low, high = settings.range or (-math.inf, math.inf)
    if settings.loss in ("log", "relative_entropy"):
        low, high = max(low, losses.LEAST_PROBABILITY), min(high, 1 - losses.LEAST_PROBABILITY)
    return Tuning(
        loss=losses.CODES[settings.loss],
        gradient=rule.gradient if settings.gradient is None else settings.gradient,
        low=float(low),
        high=float(high),
        eta=float(settings.eta or rule.eta),
        alpha=math.nan if settings.alpha is None else float(settings.alpha),
        penalty=float(settings.lambda_ or math.nan),
        rounds=float(settings.rounds or math.nan),
        levels=np.array(settings.quantiles or [settings.tau or math.nan]),
        coverages=np.array(settings.intervals, np.float64),
    )
