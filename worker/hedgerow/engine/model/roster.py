"""Names in a fixed order. Most streams have the same experts, so they share one roster."""

from collections.abc import Callable
from functools import lru_cache
from typing import Final, final

from mypy_extensions import i64, mypyc_attr


@final
@mypyc_attr(acyclic=True)
class Roster:
    """An immutable list of names. Get one from `roster_of`, so that equal rosters are mostly the same object."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self.names = names
        self.size: i64 = len(names)
        self._places = {name: place for place, name in enumerate(names)}
        if len(self._places) < len(names):
            raise ValueError("a name is listed twice")

    def find(self, name: str) -> i64:
        """The name's place in the list, or -1."""
        place = self._places.get(name)
        return -1 if place is None else place

    def find_near(self, name: str, guess: i64) -> i64:
        """Like `find`, and quicker if the guess is right, as it is where events list their experts in one order."""
        return guess if guess < self.size and self.names[guess] == name else self.find(name)

    def place_in(self, other: "Roster", place: i64) -> i64:
        """Where the other roster has the name that is at this place here, or -1."""
        return place if other is self else other.find(self.names[place])

    def followed_by(self, names: list[str]) -> "Roster":
        return roster_of(self.names + tuple(names))


roster_of: Final[Callable[[tuple[str, ...]], Roster]] = lru_cache(maxsize=1024)(Roster)

NOBODY: Final = roster_of(())


def sorted_roster(names: set[str]) -> Roster:
    return roster_of(tuple(sorted(names)))
