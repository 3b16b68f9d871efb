"""Small steps of arithmetic that the rules share."""

import math
from typing import Final

from librt.vecs import vec
from mypy_extensions import i64

TINY: Final = 1e-300  # Stands in for what has underflowed.
TIE: Final = 1e-12  # Sums that differ by less than this share of their size differ only by rounding.
_FEW: Final = 16  # So few numbers are sorted sooner than they are partitioned.


def zeros(count: i64) -> vec[float]:
    return vec[float]([0.0] * count)


def every_row(count: i64) -> vec[i64]:
    """The rows 0 to `count` - 1."""
    return vec[i64]([row for row in range(count)])  # noqa: C416 (compiled, this form builds no list)


def square(value: float) -> float:
    return value * value


def cube(value: float) -> float:
    return value * value * value


def clip(value: float, low: float, high: float) -> float:
    """The number in [low, high] that is nearest to the value."""
    return min(max(value, low), high)


def normalise(numbers: vec[float], count: i64) -> None:
    """Make the first `count` numbers sum to 1. They become equal where all are 0."""
    total = 0.0
    for i in range(count):
        total += numbers[i]
    for i in range(count):
        numbers[i] = numbers[i] / total if total > 0 else 1 / float(count)


def softmax(numbers: vec[float], count: i64) -> None:
    """Turn logarithms of weights into weights that sum to 1."""
    largest = -math.inf
    for i in range(count):
        largest = max(largest, numbers[i])
    for i in range(count):
        numbers[i] = math.exp(numbers[i] - largest)
    normalise(numbers, count)


def middle_pair(numbers: vec[float], count: i64) -> tuple[float, float]:
    """The two middle values of the first `count` numbers, which it reorders. An odd count has one, given twice."""
    middle = count >> 1
    _select(numbers, count, middle)
    upper = numbers[middle]
    lower = upper if count & 1 else -math.inf
    for i in range(middle):
        lower = max(lower, numbers[i])
    return lower, upper


def median(numbers: vec[float], count: i64) -> float:
    """The median of the first `count` numbers, which it reorders."""
    lower, upper = middle_pair(numbers, count)
    return (lower + upper) / 2


def _select(numbers: vec[float], count: i64, rank: i64) -> None:
    """Quickselect: put the number of this rank in its place, with none larger before it."""
    start: i64 = 0
    end = count
    while end - start > _FEW:
        pivot = numbers[rank]
        smaller_end = _partition(numbers, start, end, pivot, False)
        if rank < smaller_end:
            end = smaller_end
            continue
        start = _partition(numbers, smaller_end, end, pivot, True)
        if rank < start:
            return
    _sort_few(numbers, start, end)


def _sort_few(numbers: vec[float], start: i64, end: i64) -> None:
    """An insertion sort in which no branch depends on the numbers.

    `min` and `max` take their arguments in one order, or the C compiler would merge the two into a branch.
    """
    for i in range(start + 1, end):
        carried = numbers[i]
        for j in range(start, i):
            number = numbers[j]
            numbers[j] = min(number, carried)
            carried = max(number, carried)
        numbers[i] = carried


def _partition(numbers: vec[float], start: i64, end: i64, pivot: float, or_equal: bool) -> i64:
    """Move the numbers below the pivot to the front, and return where they end.

    It swaps every number, since a branch here would be mispredicted half of the time.
    """
    front = start
    for i in range(start, end):
        number = numbers[i]
        numbers[i] = numbers[front]
        numbers[front] = number
        front += number <= pivot if or_equal else number < pivot
    return front
