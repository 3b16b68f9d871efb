"""Giving each column of a table its role, from the header alone.

A column has a role if the user's options name it, or else if it has one of the role's usual names. The rest hold the
forecasts. A table is one of three shapes:

- wide: a column for each expert.
- long: a column `expert`, with `value`, or a `p_CLASS` for each class, or a `qLEVEL` for each quantile.
- a hub's: long, with a row for each quantile, and with names of its own.

There is a header class for each kind of source. All have the same methods, which the loaders use to find the header.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from hedgerow.events import limits
from hedgerow.history.read.layout.bounds import bounds_among
from hedgerow.history.read.layout.wording import fold, has_columns, normalise, unify
from hedgerow.history.read.options import (
    HistoryError,
    NoChosenExpertError,
    NothingToReadError,
    ReadOptions,
    listed,
    quote,
)

Kind = Literal["numbers", "classes", "quantiles"]
Roles = dict[str, list[int]]
"""The positions of each role's columns. A stream or a time may take several."""

# Each role's usual names, the preferred one first. `unique_id`, `ds` and `y` are Nixtla's.
USUAL_NAMES = {
    "stream": ("stream", "unique_id"),
    "target": ("target", "ds"),
    "cutoff": ("cutoff",),
    "horizon": ("horizon",),
    "outcome": ("outcome", "y"),
    "expert": ("expert",),
    "value": ("value",),
}
# In a hub, the column `target` says what is forecast, and not for when.
HUB_NAMES = {
    "stream": ("location",),
    "target": ("target_end_date", "target_date"),
    "reference": ("reference_date", "origin_date", "forecast_date"),
    "horizon": ("horizon",),
    "outcome": ("observation", "oracle_value", "observed", "outcome"),
    "expert": ("model_id", "model"),
    "value": ("value",),
    "output_type": ("output_type",),
    "level": ("output_type_id",),
}
OUTCOME_NAMES = {
    "stream": (*USUAL_NAMES["stream"], *HUB_NAMES["stream"]),
    "target": (*HUB_NAMES["target"], "truth_date", *USUAL_NAMES["target"], "date"),
    "outcome": (*USUAL_NAMES["outcome"], *HUB_NAMES["outcome"], "value"),
    "as_of": ("as_of", "asof"),
}

_SHARED_ROLES = ("stream", "target", "period", "outcome")  # The roles that a file of outcomes has too.
_OWN_PREFIX = "hedgerow_"  # Of the columns that Hedgerow itself writes.
_INDEX = re.compile(r"unnamed: \d+|\.\.\.1|__index_level_\d+__|index|level_0", re.IGNORECASE)
_CLASS = re.compile(r"p[_ ](.+)", re.IGNORECASE | re.DOTALL)
_QUANTILE = re.compile(r"q(0?[.,]\d+|\d([.,]\d+)?e-\d+)", re.IGNORECASE)


@dataclass
class ColumnLayout:
    """What each of a table's columns holds."""

    roles: Roles
    kind: Kind = "numbers"
    forecasts: dict[str, list[int]] = field(default_factory=dict)
    """The columns of each expert, or in a long table of each class or level. Two spellings of a name share an entry."""
    unused: dict[str, int] = field(default_factory=dict)
    unnamed: list[int] = field(default_factory=list)
    """Columns with no header, which must be empty."""

    @property
    def is_hub(self) -> bool:
        return "output_type" in self.roles

    @property
    def keys(self) -> list[int]:
        """The columns that say which forecast a row holds."""
        return [i for role, columns in self.roles.items() if role not in ("value", "outcome") for i in columns]

    @property
    def forecast_columns(self) -> list[int]:
        return [column for columns in self.forecasts.values() for column in columns]

    @property
    def outcome_numbers(self) -> list[int]:
        """The outcome's column, if there is one and it holds numbers."""
        return [] if self.kind == "classes" else self.roles.get("outcome", [])

    @property
    def numbers(self) -> list[int]:
        return self.forecast_columns + self.outcome_numbers

    @property
    def time_column(self) -> int:
        """The target's first column. A hub may have none, and then its reference date stands in."""
        return (self.roles.get("target") or self.roles["reference"])[0]

    def column(self, role: str) -> int:
        return self.roles[role][0]


@dataclass
class ForecastHeader:
    """Interprets the header of a file of forecasts."""

    options: ReadOptions
    hub_names: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Further names for a hub's roles, from its configuration."""

    def lacks(self, header: Sequence[str]) -> list[str]:
        """The roles that are needed, and that no column has."""
        roles = self.roles(header)
        return [role for role in self._needed(roles) if role not in roles]

    def check_part(self, header: Sequence[str]) -> None:
        """Raise if one of a folder's files lacks a column, since the joined table would not show that."""
        roles = self.roles(header)
        options = self._own_options(header)
        needed = ["value"] if "output_type" in roles else self._needed(roles)  # A hub may name its dates elsewhere.
        _require(header, roles, [*options.columns, *needed] if options.earlier is None else needed, options)

    def roles(self, header: Sequence[str]) -> Roles:
        options = self._own_options(header)
        hub_names = {role: (*names, *self.hub_names.get(role, ())) for role, names in HUB_NAMES.items()}
        hub = _find_roles(header, hub_names, options)
        is_hub = hub.keys() >= {"output_type", "level"}
        roles = hub if is_hub else _find_roles(header, USUAL_NAMES, options)
        if not is_hub and "expert" not in roles and "value" not in self.options.columns:
            roles.pop("value", None)  # In a wide file it is an expert like any other.
        return roles

    def lay_out(self, header: Sequence[str]) -> ColumnLayout:
        """Raises `HistoryError` if a column is missing, or could mean two things."""
        options = self._own_options(header)
        roles = self.roles(header)
        _require(header, roles, [*options.columns, *self._needed(roles)], options)
        if absent := [name for name in options.ignore if not has_columns(header, [name])]:
            raise HistoryError(f"there is no column {quote(absent[0])} to ignore: {_columns(header)}")
        taken = {column for columns in roles.values() for column in columns}
        ignored = set(map(fold, options.ignore))
        rest = {name: i for i, name in enumerate(header) if name and i not in taken and fold(name) not in ignored}
        layout = self._forecasts(header, roles, rest)
        used = set(layout.forecast_columns)
        _check_names(header, taken, used)
        if options.outcomes is not None:
            rest |= {header[i]: i for i in roles.pop("outcome", ())}
        layout.unused = {name: i for name, i in rest.items() if i not in used}
        first_named = next(i for i, name in enumerate(header) if name)  # Before it stands an index.
        layout.unnamed = [i for i, name in enumerate(header) if not name and i > first_named and i not in taken]
        return layout

    def _own_options(self, header: Sequence[str]) -> ReadOptions:
        """The options, less the column names that are meant for the file of outcomes."""
        if self.options.outcomes is None:
            return self.options
        forecasts = [*self.options.experts, *self.options.columns.get("value", ())]
        free = [name for name in header if not has_columns(forecasts, [name])]
        own = {
            role: names
            for role, names in self.options.columns.items()
            if role not in _SHARED_ROLES or has_columns(free, names)
        }
        return replace(self.options, columns=own)

    def _needed(self, roles: Roles) -> list[str]:
        if "output_type" in roles:
            return ["value"] if roles.keys() >= {"reference", "horizon"} else ["target", "value"]
        has_outcomes = self.options.outcomes is None and self.options.earlier is None
        return ["target", "outcome"] if has_outcomes else ["target"]

    def _forecasts(self, header: Sequence[str], roles: Roles, rest: dict[str, int]) -> ColumnLayout:
        if "output_type" in roles:
            return ColumnLayout(roles, "numbers", {"value": roles["value"]})
        data = {name: i for name, i in rest.items() if not (is_index(name) or fold(name).startswith(_OWN_PREFIX))}
        if "expert" in roles:
            return _long(data, roles)
        if not self.options.experts:
            return _wide(data, roles)
        chosen = choose_experts(self.options.experts, list(rest))
        return ColumnLayout(roles, "numbers", _by_name({name: rest[name] for name in chosen}))


@dataclass
class OutcomeHeader:
    """Interprets the header of a file of outcomes. It may name its columns as the forecasts' file does, or as usual."""

    options: ReadOptions
    kind: Kind
    hub_names: Mapping[str, Sequence[str]] | None = field(default=None, kw_only=True)
    """Given for a hub's outcomes: further names for its roles, from its configuration."""

    def lacks(self, header: Sequence[str]) -> list[str]:
        return [role for role in ("target", "outcome") if role not in self.roles(header)]

    def check_part(self, header: Sequence[str]) -> None:
        _require(header, self.roles(header), self.lacks(header), self.options)

    def roles(self, header: Sequence[str]) -> Roles:
        columns = {
            role: names
            for role, names in self.options.columns.items()
            if role == "outcome" or (role in _SHARED_ROLES and has_columns(header, names))
        }
        usual = dict(OUTCOME_NAMES)
        if self.hub_names is not None:  # There `target` says what was observed, unless nothing else says when.
            dates = [name for name in usual["target"] if name != "target"]
            usual["target"] = (*self.hub_names.get("target", ()), *dates, "target")
        return _find_roles(header, usual, ReadOptions(columns=columns))

    def lay_out(self, header: Sequence[str]) -> ColumnLayout:
        roles = self.roles(header)
        _require(header, roles, ["target", "outcome"], self.options)
        taken = {column for columns in roles.values() for column in columns}
        _check_names(header, taken, set())
        unused = {name: i for i, name in enumerate(header) if name and i not in taken}
        return ColumnLayout(roles, self.kind, unused=unused, unnamed=[len(header) - 1] if not header[-1] else [])


class InstalmentHeader(ForecastHeader):
    """Interprets the header of an instalment, which may lack some of the columns that the options name."""

    def lay_out(self, header: Sequence[str]) -> ColumnLayout:
        options = self.options
        columns = {
            role: names
            for role, names in options.columns.items()
            if role not in ("outcome", "cutoff") or has_columns(header, names)
        }
        ignore = [name for name in options.ignore if has_columns(header, [name])]
        roles = self.roles(header)
        taken = {column for found in roles.values() for column in found}
        spare = {"as_of", *map(fold, ignore)}
        rest = [
            name for i, name in enumerate(header) if i not in taken and not is_index(name) and fold(name) not in spare
        ]
        experts = [name for name in options.experts if "expert" in roles or has_columns(rest, [name])]
        if "value" not in roles and not (experts if options.experts else rest):
            raise NoChosenExpertError(options.experts, rest) if rest else NothingToReadError("there are no forecasts")
        if not (options.experts or roles.keys() & {"outcome", "value"}) and list(map(fold, rest)) == ["value"]:
            ways = 'give it as `outcomes=`, or with `experts=["value"]`'
            raise HistoryError(f"the column {quote(rest[0])} could hold outcomes or forecasts: {ways}")
        return ForecastHeader(
            replace(options, columns=columns, ignore=ignore, experts=experts), self.hub_names
        ).lay_out(header)


Header = ForecastHeader | OutcomeHeader


def is_index(name: str) -> bool:
    """Whether this is what pandas or R calls the column of a frame's index."""
    return not name or bool(_INDEX.fullmatch(name))


def level_name(level: float) -> str:
    """A quantile level's name. Levels that agree to nine decimals get the same one."""
    return str(round(level, 9))


def choose_experts(wanted: Sequence[str], names: list[str]) -> list[str]:
    """The names that the user asked for. Letter case matters only between names that differ in nothing else."""
    chosen = []
    for expert in wanted:
        found = [name for name in names if normalise(name) == normalise(expert)]
        found = found or [name for name in names if fold(name) == fold(expert)]
        if not found:
            raise HistoryError(f"there is no expert {quote(expert)}: choose from {listed(names)}")
        chosen += found
    return chosen


def _find_roles(header: Sequence[str], usual: Mapping[str, Sequence[str]], options: ReadOptions) -> Roles:
    ignored = set(map(fold, options.ignore))
    free = {name: i for i, name in reversed(list(enumerate(map(fold, header)))) if name not in ignored}
    for name in options.experts:
        free.pop(fold(name), None)
    roles = {}
    for role, names in options.columns.items():
        wanted = list(map(fold, names))
        if len(free.keys() & wanted) == len(wanted):
            roles[role] = [free.pop(name) for name in wanted]
    for role in [role for role in usual if role not in options.columns]:
        spellings = [fold(name).replace("_", gap) for gap in "_ " for name in usual[role]]
        if found := [name for name in spellings if name in free]:
            roles[role] = [free.pop(found[0])]
    if "target" not in roles and "target" not in options.columns and "output_type" not in roles:
        leading = next((i for i, name in enumerate(header) if not is_index(name)), 0)
        roles |= {"target": [leading - 1]} if leading else {}  # pandas gives a time index no name.
    return roles


def _require(header: Sequence[str], roles: Roles, needed: Sequence[str], options: ReadOptions) -> None:
    for role in needed:
        if role not in roles:
            names = options.columns.get(role, [role])
            name = next((name for name in names if not has_columns(header, [name])), names[-1])
            other_way = ", or give --outcomes FILE" if role == "outcome" and options.outcomes is None else ""
            advice = f"Name the right one with --{role}-column{other_way}"
            raise HistoryError(f"there is no column {quote(name)}: {_columns(header)}. {advice}")


def _columns(header: Sequence[str]) -> str:
    return f"the columns are {listed([name for name in header if name]) or 'unnamed'}"


def _check_names(header: Sequence[str], roles: set[int], forecasts: set[int]) -> None:
    """Refuse a name that is repeated or too long, among the columns that are used."""
    role_names = {fold(header[i]) for i in roles}
    used = role_names | {header[i] for i in forecasts}
    names = Counter(fold(name) if fold(name) in role_names else name for name in header if name)
    for name in filter(used.__contains__, names):
        if names[name] > 1:
            advice = "rename or remove all but one, or choose the experts with --expert"
            raise HistoryError(f"{names[name]} columns are called {quote(name)}: {advice}")
        if len(name) > limits.NAME_LENGTH:
            raise HistoryError(f"the name of the column {quote(name)} is over {limits.NAME_LENGTH} characters long")


def _by_name(columns: dict[str, int]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for name, column in sorted(zip(unify(list(columns)), columns.values(), strict=True)):
        found.setdefault(name, []).append(column)
    return found


def _wide(rest: dict[str, int], roles: Roles) -> ColumnLayout:
    if "value" in roles or (len(rest) > 1 and all(map(_QUANTILE.fullmatch, rest))):
        raise HistoryError("there is no column 'expert' to say whose forecasts these are: name it with --expert-column")
    bounds = bounds_among(list(rest))
    experts = {name: i for name, i in rest.items() if name not in bounds}
    if not experts:
        raise NothingToReadError(
            "there are no forecasts: add a column for each expert, or the columns 'expert' and 'value'"
        )
    return ColumnLayout(roles, "numbers", _by_name(experts))


def _long(rest: dict[str, int], roles: Roles) -> ColumnLayout:
    classes = {match[1]: i for name, i in rest.items() if (match := _CLASS.fullmatch(name))}
    levels = sorted((float(m[1].replace(",", ".")), i) for name, i in rest.items() if (m := _QUANTILE.fullmatch(name)))
    if ("value" in roles) + bool(classes) + bool(levels) != 1:
        raise HistoryError(
            "a history with a column 'expert' needs just one of these: a column 'value', columns such as 'p_yes' and "
            "'p_no', or columns such as 'q0.1' and 'q0.9'. Use --value-column or --ignore-column"
        )
    if "value" in roles:
        return ColumnLayout(roles, "numbers", {"value": roles["value"]})
    if not all(0 < float(level_name(level)) < 1 for level, _ in levels):
        raise HistoryError("the level of each quantile column must be between 0 and 1")
    names = unify(list(classes)) or [level_name(level) for level, _ in levels]
    layout = ColumnLayout(roles, "classes" if classes else "quantiles")
    for name, column in zip(names, classes.values() or [i for _, i in levels], strict=True):
        layout.forecasts.setdefault(name, []).append(column)
    return layout
