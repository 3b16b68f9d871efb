"""Which streams are derived, and from what. It all follows from the configuration and a stream's name."""

import math
from collections.abc import Iterable
from fnmatch import fnmatchcase
from graphlib import CycleError, TopologicalSorter
from typing import final

from mypy_extensions import mypyc_attr

from hedgerow.engine.derived.calendar import Calendar, Window
from hedgerow.engine.policy.derivations import Derivations, Period
from hedgerow.engine.policy.policy import Policy, first_match
from hedgerow.errors import ConfigError
from hedgerow.events import limits


@final
@mypyc_attr(acyclic=True)
class Recipe:
    """How one derived stream is made: from several streams at one target, or from one stream over a calendar."""

    def __init__(self, parts: tuple[str, ...], by: str, calendar: Calendar | None) -> None:
        self.parts = parts
        self.by = by
        self.calendar = calendar  # None for a total.
        self.signature = "" if calendar is None else calendar.signature
        self.places = {name: place for place, name in enumerate(parts)}

    def window_at(self, target: int, timed: bool) -> Window | None:
        """The period that a part's target is a step of, if this is a period's recipe and there is one."""
        return self.calendar.window_at(target) if self.calendar is not None and timed else None

    def count_parts(self, target: int, timed: bool) -> int:
        """How many parts this target of the derived stream has. One that starts no period has none."""
        if self.calendar is None:
            return len(self.parts)
        window = self.window_at(target, timed)
        return len(window.offsets) if window is not None and window.start == target else 0

    def combine(self, values: list[float]) -> float:
        """The sum is exact, so it does not depend on the order of the parts."""
        if self.by == "max":
            return max(values)
        return math.fsum(values) / (len(values) if self.by == "mean" else 1)

    def can_do_with(self, present: int, parts: int) -> bool:
        """Whether the outcomes of so many of the parts make an outcome."""
        return present == parts or (self.by != "sum" and 4 * present >= 3 * parts)


@final
class Recipes:
    """A deployment's totals and periods. Making one raises `ConfigError` if they cannot work."""

    def __init__(self, derivations: Derivations, policies: list[Policy]) -> None:
        self._policies = policies
        self._periods: list[Period] = list(derivations.periods)
        self._calendars: dict[tuple[Period, str], Calendar] = {}
        self._totals: dict[str, Recipe] = {}
        self._totals_with: dict[str, list[str]] = {}  # By part.
        for total in derivations.totals:
            if total.stream in self._totals or self._period_behind(total.stream) is not None:
                raise ConfigError(f"the stream {total.stream!r} is derived twice: give the total another name")
            self._totals[total.stream] = Recipe(total.parts, "sum", None)
            self._require_numbers(f"the total {total.stream!r}", [total.stream, *total.parts])
            for part in total.parts:
                self._totals_with.setdefault(part, []).append(total.stream)
        for period in self._periods:
            # A pattern finds the policy that most of its streams have. Any other is found out when it first predicts.
            self._require_numbers(f"the period {period.name!r}", [period.streams, f"{period.streams}/{period.name}"])
        self._refuse_circles()

    def recipe_of(self, name: str) -> Recipe | None:
        """How a stream is derived, if it is."""
        period = self._period_behind(name)
        if period is None:
            return self._totals.get(name)
        part = name.removesuffix(f"/{period.name}")
        return Recipe((part,), period.by, self._calendar(period, name, part))

    def wholes_of(self, name: str) -> tuple[str, ...]:
        """The derived streams that this stream is a part of."""
        periods = [f"{name}/{period.name}" for period in self._periods_of(name)]
        wholes = dict.fromkeys([*self._totals_with.get(name, []), *periods])
        return tuple([whole for whole in wholes if len(whole) <= limits.NAME_LENGTH])

    def derived_from(self, names: Iterable[str]) -> list[str]:
        """All the streams that any of these goes into, directly or through others."""
        found: dict[str, None] = {}
        unvisited = list(names)
        while unvisited:
            for whole in self.wholes_of(unvisited.pop()):
                if whole not in found:
                    found[whole] = None
                    unvisited.append(whole)
        return list(found)

    def _policy_of(self, name: str) -> Policy:
        return self._policies[first_match(self._policies, name)]

    def _periods_of(self, name: str) -> list[Period]:
        matching = [period for period in self._periods if fnmatchcase(name, period.streams)]
        return matching if matching and self._period_behind(name) is None else []

    def _period_behind(self, name: str) -> Period | None:
        """The period that derives this stream. Among several with one name, the first that matches wins."""
        for period in self._periods:
            part = name.removesuffix(f"/{period.name}")
            if part != name and fnmatchcase(part, period.streams) and self._period_behind(part) is None:
                return period
        return None

    def _calendar(self, period: Period, name: str, part: str) -> Calendar:
        """A policy that names one stream does not match its periods, which should still have that stream's days."""
        timezone: str = self._policy_of(name).timezone
        if timezone == "UTC":
            timezone = self._policy_of(part).timezone
        if (period, timezone) not in self._calendars:
            self._calendars[period, timezone] = Calendar(period, timezone)
        return self._calendars[period, timezone]

    def _require_numbers(self, about: str, names: list[str]) -> None:
        for name in names:
            shape = self._policy_of(name).shape
            if shape != "number":
                cause = f"the policy for {name!r} takes {'votes' if shape == 'vote' else shape}, which do not add up"
                raise ConfigError(f"{about} needs streams of plain numbers, and {cause}")

    def _refuse_circles(self) -> None:
        parts_of = {name: recipe.parts for name, recipe in self._totals.items()}
        for part in self._totals_with:
            recipe = self.recipe_of(part)
            if recipe is not None:
                parts_of[part] = recipe.parts
        try:
            TopologicalSorter(parts_of).prepare()
        except CycleError as error:
            circle = " goes into ".join([repr(name) for name in error.args[1]])
            raise ConfigError(f"the totals and periods form a circle: {circle}") from None
