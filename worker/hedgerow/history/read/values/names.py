"""Reading the names of streams, horizons, experts, levels and classes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.events import limits
from hedgerow.history.read.arrays import Floats, Ints, Mask
from hedgerow.history.read.layout.columns import level_name
from hedgerow.history.read.layout.wording import fold, unify
from hedgerow.history.read.options import count, listed
from hedgerow.history.read.sources.cells import Cells, text

_LEVEL = re.compile(r"(?P<word>[a-z_ ]*)(?P<number>\d*[.,]?\d+(e-\d+)?) ?(?P<percent>%?)", re.IGNORECASE)


@dataclass
class Names:
    """A column of names, as the sorted distinct ones and a code for each row."""

    names: list[str]
    codes: Ints
    """Each row's position among the names."""

    def where(self, holds: Callable[[str], object]) -> Mask:
        """Which rows have a name that passes the test."""
        return np.array([bool(holds(name)) for name in self.names])[self.codes]


def read_names(cells: Cells, columns: Sequence[int], tidy: Callable[[str], str] = str) -> Names:
    """Read names from one column, or from several joined with slashes. `tidy` is applied to each."""
    if not columns:
        return Names([tidy("")], np.zeros(len(cells.rows), np.int64))
    joined = f"concat_ws('/', {', '.join(map(text, columns))})"
    texts, codes = cells.distinct(joined if columns[1:] else f"coalesce(c{columns[0]}::VARCHAR, '')")
    tidied = unify([tidy(cell.strip()) for cell in texts])
    if max(map(len, tidied)) > limits.NAME_LENGTH:
        too_long = Names(tidied, codes).where(lambda name: len(name) > limits.NAME_LENGTH)
        cells.refuse(too_long, columns[0], f"makes a name over {limits.NAME_LENGTH} characters long: shorten it")
    return sort_names(tidied, codes)


def sort_names(names: list[str], codes: Ints, key: Callable[[str], float] | None = None) -> Names:
    """Sort the names, merge equal ones, and renumber the rows' codes to match."""
    distinct = sorted(set(names), key=key)
    if distinct == names:
        return Names(names, codes)
    positions = {name: i for i, name in enumerate(distinct)}
    return Names(distinct, np.array([positions[name] for name in names], np.int64)[codes])


def read_horizons(cells: Cells, columns: Sequence[int]) -> Names:
    return read_names(cells, columns, lambda cell: "" if cells.means_missing(cell) else _whole(cell))


def read_levels(cells: Cells, column: int, advised: Mask, is_hub: bool) -> Names:
    """Read quantile levels, in rising order.

    Outside a hub, a row with no number there is a point forecast. It is taken out of `advised`.
    """
    texts, codes = cells.distinct(text(column))
    levels = parse_levels(texts, "" if is_hub else cells.header[column])
    if not is_hub and (points := advised & Names(texts, codes).where(lambda cell: not re.search(r"\d", cell))).any():
        cells.notes.append(f"The quantiles are used. Left out: {count(int(points.sum()), 'row')} with no level.")
        advised &= ~points
    cells.refuse(advised & Names(levels, codes).where(lambda level: not level), column, "is no level between 0 and 1")
    stand_in = next(filter(None, levels), "0.5")  # For the rows that hold no forecast.
    return sort_names([level or stand_in for level in levels], codes, key=float)


def parse_levels(texts: Sequence[str], header: str) -> list[str]:
    """The level that each text names, such as "0.1", "q0.1" or "10%". Empty where it names none.

    Numbers from 1 up are percentages if they have a sign or a letter, or if the header speaks of quantiles.
    """
    matches = [_LEVEL.fullmatch(cell) for cell in texts]
    numbers = [float(match["number"].replace(",", ".")) if match else 0.0 for match in matches]
    is_marked = any(match["word"] or match["percent"] for match in matches if match)
    in_percent = max(numbers) > 1 and (is_marked or re.search("quantil|percentil", fold(header)))
    levels = [level_name(number / 100 if in_percent else number) for number in numbers]
    return [level if 0 < float(level) < 1 else "" for level in levels]


def read_classes(cells: Cells, column: int, classes: list[str]) -> tuple[list[str], Floats]:
    """Read outcomes that are classes.

    Returns the classes as the outcomes spell them, since a header may be in any letter case, and each row's position
    among them, or NaN.
    """
    texts, codes = cells.distinct(text(column))
    folded = list(map(fold, classes))
    spelled = list(classes)
    positions = []
    for cell in texts:
        if cell in classes:
            positions.append(float(classes.index(cell)))
        elif folded.count(fold(_whole(cell))) == 1:
            position = folded.index(fold(_whole(cell)))
            positions.append(position)
            if classes[position] not in texts:
                spelled[position] = min(_whole(other) for other in texts if fold(_whole(other)) == folded[position])
        else:
            positions.append(np.nan if cells.means_missing(cell) else np.inf)
    outcomes = np.array(positions, np.float64)[codes]
    problem = f"is none of the classes {listed(classes)}: correct it, or add its p_ column"
    cells.refuse(np.isinf(outcomes), column, problem)
    return spelled, outcomes


def _whole(cell: str) -> str:
    """Drop the ".0" that pandas adds to the integers of a column with a gap."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)
