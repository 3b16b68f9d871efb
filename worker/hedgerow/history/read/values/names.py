"""Reading the names of streams, horizons, experts, levels and classes."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hedgerow.events import limits
from hedgerow.history.read.arrays import Floats, Ints, Mask
from hedgerow.history.read.layout.columns import fold, level_name, unify
from hedgerow.history.read.options import listed
from hedgerow.history.read.sources.cells import Cells, text


@dataclass
class Names:
    names: list[str]
    codes: Ints
    """Each row's position among the names."""

    def where(self, holds: Callable[[str], object]) -> Mask:
        """The rows for whose name it holds."""
        return np.array([bool(holds(name)) for name in self.names])[self.codes]


def read_names(cells: Cells, columns: Sequence[int], tidy: Callable[[str], str] = str) -> Names:
    """The cells of several columns are joined with slashes."""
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
    """With none listed twice."""
    distinct = sorted(set(names), key=key)
    if distinct == names:
        return Names(names, codes)
    positions = {name: i for i, name in enumerate(distinct)}
    return Names(distinct, np.array([positions[name] for name in names], np.int64)[codes])


def read_horizons(cells: Cells, columns: Sequence[int]) -> Names:
    return read_names(cells, columns, lambda cell: "" if cells.means_missing(cell) else _whole(cell))


def read_levels(cells: Cells, column: int) -> Names:
    """Quantile levels, in rising order."""
    texts, codes = cells.distinct(f"coalesce(try_cast(replace({text(column)}, ',', '.') AS DOUBLE), 0)::VARCHAR")
    levels = Names([level_name(float(cell)) for cell in texts], codes)
    cells.refuse(levels.where(lambda level: not 0 < float(level) < 1), column, "is no level between 0 and 1")
    return sort_names(levels.names, codes, key=float)


def read_classes(cells: Cells, column: int, classes: list[str]) -> tuple[list[str], Floats]:
    """The classes as the outcomes spell them, since a header may be in any letter case; and each row's outcome."""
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
    """pandas writes 1.0 for 1 in a column with a gap."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell)
