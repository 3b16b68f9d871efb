"""A combiner's kept and open rounds, as a frame."""

from fnmatch import fnmatchcase
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from hedgerow.engine import Engine
from hedgerow.history.past.collection import Collection, Selection
from hedgerow.history.past.table import PastTable


def history_frame(engine: Engine, streams: str, start: str | None, end: str | None) -> Any:
    """See `Combiner.history`."""
    with Collection(Selection(streams, start, end), [plan.policy for plan in engine.plans.all]) as collection:
        for name in engine.state.stream_names():
            if fnmatchcase(name, streams):
                collection.add_state(engine.state.records_of(name))
        table = PastTable(collection).whole()
    if find_spec("pandas"):
        return table.to_pandas()
    return import_module("polars").from_arrow(table) if find_spec("polars") else table
