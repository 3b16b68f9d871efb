"""Refuses Avro schemas under which a few bytes could stall or crash their reader.

Avro spends no bytes on a null or on a record as such, so ten bytes can be an array of 2**60 nulls. A record that holds
itself can be nested until the C stack overflows. Under a schema that passes, the work grows only with the bytes.
"""

from collections.abc import Mapping
from itertools import count
from typing import Any

_DEEPEST = 32
_MOST_TYPES = 10_000
_VALUES_PER_BYTE = 4
_PRIMITIVES = {"boolean", "bytes", "double", "float", "int", "long", "string"}


def check_bounded(schema: Any, named: Mapping[str, Any]) -> None:
    """Raises ValueError."""
    visited = count()

    def unpaid(node: Any, depth: int) -> int:
        """At most how many values reading the type makes, less those that its bytes pay for."""
        if depth > _DEEPEST or next(visited) > _MOST_TYPES:
            raise ValueError("it is recursive, or too large: send a record with fewer levels and fields")
        paid = 1 - _VALUES_PER_BYTE  # One value of at least one byte.
        match node:
            case "null":
                return 1
            case str(name):
                return paid if name in _PRIMITIVES else unpaid(named[name], depth)
            case list(branches):
                return paid + max((unpaid(branch, depth + 1) for branch in branches), default=0)
            case {"type": "record" | "error", "fields": fields}:
                return 1 + sum(unpaid(field["type"], depth + 1) for field in fields)
            case {"type": "array", "items": item}:
                each = unpaid(item, depth + 1)
            case {"type": "map", "values": item}:
                each = paid + unpaid(item, depth + 1)
            case {"type": "fixed", "size": size}:
                return paid if size > 0 else 1
            case {"type": "enum"}:
                return paid
            case _:
                return unpaid(node["type"], depth)
        if each > 0:
            raise ValueError("it repeats items that take next to no bytes, such as nulls: remove that array or map")
        return paid

    unpaid(schema, 0)
