"""The keywords that say how a frame is read."""

from collections.abc import Iterable, Mapping
from typing import Any

from hedgerow.errors import ConfigError
from hedgerow.history.read.options import ReadOptions
from hedgerow.history.read.values.steps import spell_duration

Reading = dict[str, Any]  # Those that were given, as JSON can hold them.


def reading_of(**keywords: Any) -> Reading:
    return {name: _plain(name, value) for name, value in keywords.items() if value is not None}


def options_of(reading: Mapping[str, Any], **further: Any) -> ReadOptions:
    if reading.get("decimal") not in (None, ".", ","):
        raise ConfigError(f'`decimal` must be "." or ",", not {reading["decimal"]!r}')
    return ReadOptions(**reading, **further)


def _plain(name: str, value: Any) -> Any:
    match name:
        case "delay" | "step" | "lag":
            return spell_duration(value)
        case "columns":
            return {role: _texts(names) for role, names in value.items()}
        case "experts" | "ignore" | "missing":
            return _texts(value)
        case "day_first":
            return bool(value)
    return str(value)


def _texts(names: Any) -> list[str]:
    """One name or several. A frame's columns may be labelled by numbers, and are known by their text."""
    return list(map(str, names)) if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]
