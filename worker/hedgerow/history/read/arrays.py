"""Sorting, grouping and searching arrays that have an entry for each row.

Most files are in order already. An `Index` that would pick all rows in order is then a slice, so nothing is copied.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Index = Ints | slice


def order_by(*keys: NDArray[Any], among: Mask | None = None) -> Index:
    """The index that sorts the rows by these keys, the first key first. Ties keep their order. `among` picks rows."""
    chosen = slice(None) if among is None else where(among)
    varying = [key[chosen] for key in keys if (key != key[:1]).any()]
    if _in_order(varying):
        return chosen
    order = np.lexsort(varying[::-1])
    return order if isinstance(chosen, slice) else chosen[order]


def where(mask: Mask) -> Index:
    """The index of the rows that the mask picks."""
    return slice(None) if mask.all() else np.flatnonzero(mask)


def starts(*keys: NDArray[Any]) -> list[Mask]:
    """For each key, which rows differ from the one before in it or in an earlier key."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    masks = []
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
        masks.append(changed.copy())
    return masks


def group_of(first_rows: Mask) -> Ints:
    """Each row's group, given the rows that start one."""
    groups = np.zeros(len(first_rows), np.int64)
    if first_rows[1:].any():  # Zeros that are never written to take no memory.
        np.cumsum(first_rows[1:], out=groups[1:])
    return groups


def last_up_to(stream: Ints, time: Ints, asked_stream: Ints, asked_time: Ints) -> Ints:
    """For each asked pair, the last row of its stream that is no later, or -1. Rows are sorted by stream and time."""
    if not len(time):
        return np.full(len(asked_time), -1)
    moments = np.unique(time)
    stride = len(moments) + 1
    keys = stream * stride + moments.searchsorted(time, "right")
    found = keys.searchsorted(asked_stream * stride + moments.searchsorted(asked_time, "right"), "right") - 1
    return np.where(stream[found] == asked_stream, found, -1)


def position_of(stream: Ints, time: Ints, asked_stream: Ints, asked_time: Ints) -> Ints:
    """For each asked pair, the last row that equals it, or -1. The rows are sorted by stream and time."""
    found = last_up_to(stream, time, asked_stream, asked_time)
    return np.where(time[found] == asked_time, found, -1) if len(time) else found


def _in_order(keys: list[NDArray[Any]]) -> bool:
    falls: Any = False
    for key in reversed(keys):
        falls = (key[1:] < key[:-1]) | ((key[1:] == key[:-1]) & falls)
    return not np.any(falls)
