"""What a rule is: two compiled functions over a learner's arrays."""

import hashlib
import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

Function = TypeVar("Function", bound=Callable[..., object])


def _source(entry: Traversable) -> bytes:
    if entry.is_dir() and entry.name != "__pycache__":
        return b"".join(map(_source, sorted(entry.iterdir(), key=str)))
    return entry.read_bytes() if entry.name.endswith(".py") else b""


_EDITION = hashlib.sha256(_source(files("hedgerow.rules"))).hexdigest()[:8]


def kernel(function: Function) -> Function:
    """Compile a function on first use, and keep the machine code on disk."""
    # numba files the code under this name, and would not notice an upgrade that changed only a callee's file.
    function.__qualname__ += f"_{_EDITION}"
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


def inline(function: Function) -> Function:
    """A part of a kernel, compiled into it. It compiles faster than a kernel of its own."""
    return cast(Function, register_jitable(error_model="numpy", forceinline=True)(function))


class Tuning(NamedTuple):
    """A policy's settings as kernels see them. A number that was not given is NaN."""

    loss: int
    gradient: bool
    low: float  # Forecasts are clipped to [low, high] before a rule sees them. Infinite where there is no range.
    high: float
    eta: float
    alpha: float
    penalty: float  # The policy's `lambda`.
    rounds: float
    levels: Floats  # Of pinball loss: the quantiles, or `tau` alone.
    coverages: Floats  # Of the intervals.


class Learner(NamedTuple):
    """Views of one learner's state. All zeros is a new learner, and a row of zeros is a newcomer."""

    ledger: Floats  # Rules only read it. While they learn, it already counts the round.
    state: Floats  # The rule's own scalars.
    experts: Floats  # A row for each expert: the ledger's columns, then the rule's.


class Round(NamedTuple):
    """The awake experts' advice, and room for the answer."""

    awake: Indices  # Their rows in `Learner.experts`.
    forecasts: Floats  # A row for each: one number, the quantiles, or the class probabilities.
    weights: Floats  # Written by `predict`, one for each. NaN sets an expert aside.
    prediction: Floats  # Written by `predict`. In `learn`, what was published.
    memo: Floats  # Written by `predict` and handed back to `learn`, perhaps many rounds later.
    draw: float  # Uniform in [0, 1), and fixed by the seed and the round.
    scratch: Floats  # Room for a number for each awake expert, within one call. In `learn`, so is `weights`.


@dataclass(frozen=True)
class Rule:
    """Each rule's module has a `build(settings)` that returns one of these, or raises `ConfigError`."""

    predict: Callable[[Tuning, Learner, Round], float]
    """Fills in the round and returns the bias. It never changes the learner."""
    learn: Callable[[Tuning, Learner, Round, float], float]
    """Learns from an outcome (a class is its index). Returns a bound on the learner's regret so far, or NaN."""
    scalars: int = 0
    columns: int = 0
    columns_per_expert: int = 0
    """Further columns, last in the row, for a rule that keeps something for each pair of experts."""
    memo: int = 0
    memo_per_component: int = 0
    """Further room in the memo for each quantile or class."""
    gradient: bool = False
    """The default of the policy's `gradient`."""
    eta: float = math.nan
    """The default of the policy's `eta`."""
    random: bool = False
    """Whether it reads `Round.draw`."""
