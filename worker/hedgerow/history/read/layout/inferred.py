"""Roles that a header does not name, and that the rest of the source shows.

- The expert, from the names of the files, where each model has its own.
- The target, from the order of the rows, where there is no time column.
- The quantile level, from a column's cells, where each quantile has a row.

Each is inferred only for a table that could not be read without it.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from os.path import commonpath
from pathlib import Path

import numpy as np

from hedgerow.history.read.layout.columns import ColumnLayout, ForecastHeader, Header, is_index
from hedgerow.history.read.layout.wording import fold, has_columns, words_in
from hedgerow.history.read.options import HistoryError, count
from hedgerow.history.read.sources.cells import Cells, literal, text
from hedgerow.history.read.sources.hubs import Hub
from hedgerow.history.read.values.names import parse_levels
from hedgerow.history.read.values.spellings import parse_day, split_time

_SAMPLE_ROWS = 20
_SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|parquet|arrows?|feather|ipc|xls[xmb]?|ods|gz|gzip|zip|snappy|zstd?|lz4))+$", re.I
)
_HUB_ROUND = re.compile(r"^(\d{4}-\d\d-\d\d|[^-]*\d[^-]*(?=-[^-]+-[^-]+$))-")  # A hub's file is ROUND-TEAM-MODEL.
_DATE = re.compile(r"[-_. ]*(?<!\d)(19|20)\d\d([-_.:T ]?[QWH]?\d\d?){0,5}Z?(?!\d)|^\d+$|^part[-_]?\d.*")
_TIME_WORDS = re.compile(
    r".*(time|date|stamp).*|t|ts|dt|day|hour|hr|week|month|quarter|year|yr|period|step|round|epoch|zeit|datum|fecha"
)
_LEVEL_WORDS = {"quantile", "quantiles", "quantil", "percentile", "level", "tau", "q", "p", "prob", "probability"}


def name_experts(cells: Cells, expected: ForecastHeader, hub: Hub | None) -> ForecastHeader:
    """Add a column of experts, named after the files, if the table needs one. Returns the header to lay it out by."""
    roles = expected.roles(cells.header)
    if "output_type" in roles and cells.files:
        models = _by_file([_hub_model(path, hub) for path in cells.files])
        if "expert" not in roles:
            cells.add_column("model_id", models)
        elif len(cells.files) > 1:
            [column] = roles["expert"]
            cells.replace_column(column, f"coalesce(c{column}::VARCHAR, {models})")
    elif len(cells.files) > 1 and "target" in roles and "expert" not in {*roles, *expected.options.columns}:
        return _with_a_model_for_each_path(cells, expected)
    return expected


def _hub_model(file: Path, hub: Hub | None) -> str:
    """The name of the model's folder, or else the file's name less its round."""
    if hub and (folders := file.relative_to(hub.model_output).parent.parts):
        return folders[0].rpartition("=")[2]
    stem = _SUFFIXES.sub("", file.name)
    return file.parent.name if stem.endswith(f"-{file.parent.name}") else _HUB_ROUND.sub("", stem)


def _with_a_model_for_each_path(cells: Cells, expected: ForecastHeader) -> ForecastHeader:
    """Paths name models where their files give different forecasts, in the same columns, for the same rounds."""
    columns = {**expected.options.columns, "expert": ["expert"]}
    experts = expected.options.experts
    if len(experts) == 1 and has_columns(cells.header, experts):  # The option chooses a column, and not a model.
        columns["value"], experts = experts, ()
    elif lone := _lone_forecast(cells, expected):
        columns["value"] = [lone]
    as_long = replace(expected, options=replace(expected.options, columns=columns, experts=experts))
    try:
        layout = as_long.lay_out([*cells.header, "expert"])
    except HistoryError:
        return expected
    for names in _names_in_paths(cells.files):
        if len(set(names)) > 1 and all(names) and _are_rivals(cells, layout, _by_file(names)):
            cells.add_column("expert", _by_file(names))
            cells.notes.append("Each expert is named after its folder or its file.")
            return as_long
    return expected


def _lone_forecast(cells: Cells, expected: ForecastHeader) -> str | None:
    """The name of the only column of forecasts, if there is just one."""
    with suppress(HistoryError):
        layout = replace(expected, options=replace(expected.options, experts=())).lay_out(cells.header)
        partitions = {part.partition("=")[0] for part in cells.files[0].parts if "=" in part}
        names = [name for name in layout.forecasts if name not in partitions and not words_in(name) <= _LEVEL_WORDS]
        return names[0] if len(names) == 1 else None
    return None


def _names_in_paths(files: list[Path]) -> Iterator[list[str]]:
    """Ways to name each file: by each level of folders from the top, then by its own name. Dates are left out."""
    root = commonpath(files)
    paths = [path.relative_to(root) for path in files]
    for level in range(min(len(path.parent.parts) for path in paths)):
        yield [_DATE.sub("", path.parts[level].rpartition("=")[2]).strip("-_. ") for path in paths]
    yield [_DATE.sub("", _SUFFIXES.sub("", path.name)).strip("-_. ") for path in paths]


def _by_file(names: list[str]) -> str:
    """SQL for the name that belongs to each row's file."""
    return literal(names[0]) if len(names) == 1 else f"[{', '.join(map(literal, names))}][file + 1]"


def _are_rivals(cells: Cells, layout: ColumnLayout, name: str) -> bool:
    """Whether several names forecast a round, and differ, in most rounds of the name that has the fewest.

    Parts of one model's history, such as `january.csv` and `february.csv`, share few rounds, or agree on them.
    """
    key = ", ".join(f"c{i}" for i in layout.keys if i < len(cells.header))
    forecast = ", ".join(f"c{i}" for i in layout.forecast_columns)
    rounds = f"SELECT ({key}) AS key, {name} AS name, bit_xor(hash({forecast})) AS said FROM {cells.table} GROUP BY ALL"
    disputed = "SELECT key FROM rounds GROUP BY key HAVING count(DISTINCT said) > 1"
    fewest = "SELECT count(*) AS size FROM rounds GROUP BY name ORDER BY size LIMIT 1"
    query = f"WITH rounds AS ({rounds}) SELECT 2 * (SELECT count(*) FROM ({disputed})) > ({fewest})"
    return bool(cells.workspace.db.execute(query).fetchall()[0][0])


def number_rounds(cells: Cells, expected: Header) -> bool:
    """Where nothing says when a row is for, add a column of targets that counts each stream's rows from 1.

    Returns whether it did. It does not where some column may be the time, since that would pass for an expert.
    """
    roles = expected.roles(cells.header)
    named = {*roles, *expected.options.columns}
    if named - {"stream", "outcome", "target"} or "target" in expected.options.columns:
        return False
    if (
        expected.options.earlier
        or len(cells.files) > 1
        or not len(cells.rows)
        or "outcome" in expected.lacks(cells.header)
    ):
        return False
    if "target" in roles and not _holds_row_labels(cells, roles["target"][0]):
        return False
    taken = {column for columns in roles.values() for column in columns}
    others = [i for i, name in enumerate(cells.header) if i not in taken and not is_index(name)]
    if any(_may_be_time(cells, i) for i in others if not has_columns(expected.options.ignore, [cells.header[i]])):
        return False
    streams = ", ".join(map(text, roles.get("stream", ()))) or "true"
    cells.add_column("target", f"row_number() OVER (PARTITION BY {streams} ORDER BY row)")
    cells.store()
    return True


def _holds_row_labels(cells: Cells, column: int) -> bool:
    """Whether this is the column in which pandas or R numbers the rows."""
    return is_index(cells.header[column]) and bool(re.fullmatch(r"\d{1,4}", cells.cell(cells.rows[0], column)))


def _may_be_time(cells: Cells, column: int) -> bool:
    """Whether the column is named like a time, holds dates or clocks, or counts up evenly."""
    if any(map(_TIME_WORDS.fullmatch, words_in(cells.header[column]))):
        return True
    sample = [cell for (cell,) in cells.select(text(column), f"row < {_SAMPLE_ROWS}")]
    day, clock = split_time(sample[0])
    if (clock or parse_day(day, True) or parse_day(day, False)) and not re.fullmatch(r"[-+]?\d*[.,]\d+", sample[0]):
        return True
    if len(sample) < 3 or not all(re.fullmatch(r"\d{1,18}(\.0)?", cell) for cell in sample):
        return False
    steps = np.diff([int(cell.removesuffix(".0")) for cell in dict.fromkeys(sample)])
    return len(steps) > 1 and bool(steps[0] > 0 and (steps == steps[0]).all())


def find_levels(cells: Cells, layout: ColumnLayout) -> None:
    """Make the layout one of quantiles, if a column of levels is what tells a forecast's rows apart."""
    if layout.kind != "numbers" or layout.is_hub:
        return
    candidates = layout.unused if "expert" in layout.roles else {name: i for name, (i, *_) in layout.forecasts.items()}
    for name, column in candidates.items():
        if words_in(name) & _LEVEL_WORDS and _holds_levels(cells, column) and cells.tells_apart(layout.keys, column):
            layout.kind = "quantiles"
            layout.roles["level"] = [column]
            (layout.unused if "expert" in layout.roles else layout.forecasts).pop(name)
            _skip_other_types(cells, layout)
            return


def _holds_levels(cells: Cells, column: int) -> bool:
    """Whether the first numbers in the column are quantile levels. Any later cell that is not will be refused."""
    sample = cells.select(text(column), f"regexp_matches(c{column}::VARCHAR, '[0-9]') LIMIT {_SAMPLE_ROWS}")
    return len(sample) > 1 and all(parse_levels([cell for (cell,) in sample], cells.header[column]))


def _skip_other_types(cells: Cells, layout: ColumnLayout) -> None:
    """A column `type` may mark the rows of point forecasts, some of which carry a level all the same."""
    for column in [column for name, column in layout.unused.items() if fold(name) == "type"]:
        kind = f"lower({text(column)})"
        if cells.first(f"{kind} = 'quantile'") is not None and (skipped := cells.skip(f"{kind} = 'point'")):
            cells.notes.append(f"The quantiles are used. Left out: {count(skipped, 'row')} of point forecasts.")
