"""Comparing names that people and programs have spelled in different ways."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_SPACE = re.compile("[\u00a0\u1680\u2000-\u200a\u202f\u205f\u3000]")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_WORD_BREAK = re.compile(r"[\W\d_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


def normalise(name: str) -> str:
    """One spelling for names that look the same: with composed accents, plain spaces, and nothing invisible."""
    if name.isascii():
        return name
    return unicodedata.normalize("NFC", _SPACE.sub(" ", _INVISIBLE.sub("", name))).strip()


def fold(name: str) -> str:
    """The key by which columns are matched: normalised, and in no letter case."""
    return normalise(name).strip().casefold()


def unify(names: Sequence[str]) -> list[str]:
    """Give names that look the same one spelling. A name that has only one keeps it, so that it matches live events."""
    if all(map(str.isascii, names)):
        return list(names)
    spellings = Counter(map(normalise, set(names)))
    return [name if spellings[normalise(name)] == 1 else normalise(name) for name in names]


def words_in(name: str) -> set[str]:
    """The words of a column's name, in lower case: "HourUTC" and "hour_utc" both have "hour" and "utc"."""
    return {word.casefold() for word in _WORD_BREAK.split(normalise(name)) if word}


def has_columns(header: Sequence[str], names: Sequence[str]) -> bool:
    return set(map(fold, header)).issuperset(map(fold, names))
