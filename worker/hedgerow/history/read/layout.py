"""What each column of a history means, from its header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from hedgerow.events import limits
from hedgerow.history.read.options import ROLES, HistoryError, ReadOptions, quote

Kind = Literal["numbers", "classes", "quantiles"]

_INDEX = re.compile(r"unnamed: \d+|\.\.\.1|__index_level_\d+__|index|level_0", re.IGNORECASE)
_INTERVAL = re.compile(r"(.+-)?(lo|hi)-\d+(\.\d+)?", re.IGNORECASE)
_CLASS = re.compile(r"p[_ ](.+)", re.IGNORECASE | re.DOTALL)
_QUANTILE = re.compile(r"q(0?[.,]\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    roles: dict[str, int]
    kind: Kind
    forecasts: dict[str, int]
    """The columns that hold forecasts, in order: by expert in a wide file, and by class or level in a long one."""
    unused: list[str]
    unnamed: list[int]
    """Columns with no header, which must be empty."""

    @property
    def is_long(self) -> bool:
        return "expert" in self.roles

    @property
    def numbers(self) -> list[int]:
        """The columns that hold numbers: the forecasts, and then the outcome unless it is a class."""
        return [*self.forecasts.values(), *([] if self.kind == "classes" else [self.roles["outcome"]])]


def find_roles(header: Sequence[str], options: ReadOptions) -> dict[str, int]:
    if unknown := options.columns.keys() - ROLES.keys():
        raise HistoryError(f"{quote(min(unknown))} is no column of a history: choose from {', '.join(ROLES)}")
    ignored, roles = set(map(fold, options.ignore)), {}
    folded = [None if fold(name) in ignored else fold(name) for name in header]
    for role in sorted(ROLES, key=lambda role: role not in options.columns):
        for name in (fold(options.columns[role]),) if role in options.columns else ROLES[role]:
            if name in folded:
                roles[role] = folded.index(name)
                folded[roles[role]] = None
                break
    if "expert" not in roles and "value" not in options.columns:
        roles.pop("value", None)  # In a wide file it is an expert like any other.
    return roles


def lay_out(header: Sequence[str], options: ReadOptions) -> Layout:
    roles = find_roles(header, options)
    _check_header(header, roles, options)
    ignored = set(map(fold, options.ignore))
    rest = {name: i for i, name in enumerate(header) if name and i not in roles.values() and fold(name) not in ignored}
    data = {name: i for name, i in rest.items() if not _INDEX.fullmatch(name)}
    kind, forecasts = _long(data, roles) if "expert" in roles else _wide(data, roles)
    first_named = next(i for i, name in enumerate(header) if name)  # Before it stands an index.
    unnamed = [i for i, name in enumerate(header) if not name and i > first_named]
    return Layout(roles, kind, forecasts, [name for name, i in rest.items() if i not in forecasts.values()], unnamed)


def fold(name: str) -> str:
    return name.strip().casefold()


def _check_header(header: Sequence[str], roles: dict[str, int], options: ReadOptions) -> None:
    found = f"the columns are {', '.join(map(quote, [name for name in header if name][:12])) or 'unnamed'}"
    for role in (*options.columns, "target", "outcome"):
        if role not in roles:
            name = quote(options.columns.get(role, role))
            raise HistoryError(f"there is no column {name}: {found}. Name the right one with --{role}-column")
    if missing := [name for name in options.ignore if fold(name) not in map(fold, header)]:
        raise HistoryError(f"there is no column {quote(missing[0])} to ignore: {found}")
    role_names, ignored = {fold(header[i]) for i in roles.values()}, set(map(fold, options.ignore))
    names = Counter(fold(name) if fold(name) in role_names else name for name in header if name)
    for name, count in names.items():
        if count > 1 and fold(name) not in ignored:
            raise HistoryError(f"{count} columns are called {quote(name)}: rename or remove all but one")
        if len(name) > limits.NAME_LENGTH:
            raise HistoryError(f"the name of the column {quote(name)} is over {limits.NAME_LENGTH} characters long")


def _wide(rest: dict[str, int], roles: dict[str, int]) -> tuple[Kind, dict[str, int]]:
    experts = {name: rest[name] for name in sorted(rest) if not _INTERVAL.fullmatch(name)}
    if "value" in roles or (len(experts) > 1 and all(map(_QUANTILE.fullmatch, experts))):
        raise HistoryError("there is no column 'expert' to say whose forecasts these are: name it with --expert-column")
    if not experts:
        raise HistoryError("there are no forecasts: add a column for each expert, or the columns 'expert' and 'value'")
    return "numbers", experts


def _long(rest: dict[str, int], roles: dict[str, int]) -> tuple[Kind, dict[str, int]]:
    classes = {match[1]: i for name, i in rest.items() if (match := _CLASS.fullmatch(name))}
    levels = sorted((float(m[1].replace(",", ".")), i) for name, i in rest.items() if (m := _QUANTILE.fullmatch(name)))
    if ("value" in roles) + bool(classes) + bool(levels) != 1:
        raise HistoryError(
            "a history with a column 'expert' needs just one of these: a column 'value', columns such as 'p_yes' and "
            "'p_no', or columns such as 'q0.1' and 'q0.9'. Use --value-column or --ignore-column"
        )
    if classes:
        return "classes", classes
    if not levels:
        return "numbers", {"value": roles["value"]}
    if len(dict(levels)) < len(levels) or levels[0][0] == 0:
        raise HistoryError("the quantile columns must have different levels, each between 0 and 1")
    return "quantiles", {str(level): i for level, i in levels}
