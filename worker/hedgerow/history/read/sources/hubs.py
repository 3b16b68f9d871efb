"""The folders of a hubverse hub, and what its `hub-config` says about its tables.

    hub-config/      admin.json, tasks.json and target-data.json, all optional here
    model-output/    a folder of files for each model
    target-data/     the outcomes

`layout.hub` deals with the rows of these tables.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hedgerow.history.read.options import HistoryError
from hedgerow.history.read.sources.folders import Folder, tables_in

_DEEPEST_MODEL_FILE = 4  # How many folders up from a file its hub is looked for.
_DATE = re.compile(r"\d{4}-\d\d-\d\d")

_Config = TypeVar("_Config")


class _Admin(msgspec.Struct):
    model_output_dir: str = "model-output"


class _TargetData(msgspec.Struct):
    date_col: str | None = None


class HubTarget(msgspec.Struct):
    """One thing that the hub forecasts."""

    target_keys: dict[str, Any] | None = None
    """The cells that mark its rows, by column. None where the hub has only one target."""
    time_unit: str | None = None
    """What its horizons count: "day", "week" or "month"."""


class _Task(msgspec.Struct):
    task_ids: dict[str, Any] = {}
    target_metadata: list[HubTarget] = []


class _Round(msgspec.Struct):
    round_id: str = ""
    model_tasks: list[_Task] = []


class _Tasks(msgspec.Struct):
    rounds: list[_Round] = []


@dataclass
class Hub:
    root: Path

    @property
    def model_output(self) -> Path:
        return self.root / Path(self._config("admin.json", _Admin).model_output_dir).name

    @property
    def targets(self) -> list[HubTarget]:
        return [target for round_ in self._rounds for task in round_.model_tasks for target in task.target_metadata]

    @cached_property
    def column_names(self) -> dict[str, list[str]]:
        """The hub's own names for the roles `target` and `reference`."""
        date_column = self._config("target-data.json", _TargetData).date_col
        dated_rounds = {
            round_.round_id
            for round_ in self._rounds
            for task in round_.model_tasks
            if _DATE.search(str(task.task_ids.get(round_.round_id)))
        }
        return {"target": [date_column] if date_column else [], "reference": sorted(dated_rounds)}

    def target_data(self, prefix: str = "") -> Folder | None:
        """The tables in `target-data` whose path starts so.

        With no prefix, tables in subfolders count only if there are no others, since those are often old snapshots.
        """
        folder = self.root / "target-data"
        tables = [path for path in tables_in(folder) if path.relative_to(folder).parts[0].startswith(prefix)]
        exact = [path for path in tables if path.relative_to(folder).parts[0].partition(".")[0] == prefix]
        on_top = [path for path in tables if path.parent == folder]
        return Folder(folder, exact or on_top or tables, has_other_tables=True) if tables else None

    @cached_property
    def _rounds(self) -> list[_Round]:
        return self._config("tasks.json", _Tasks).rounds

    def _config(self, name: str, kind: type[_Config]) -> _Config:
        path = self.root / "hub-config" / name
        try:
            return msgspec.json.decode(path.read_text("utf-8-sig") if path.is_file() else "{}", type=kind)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise HistoryError(f"hub-config/{name} cannot be read: {error}") from None


def hub_around(file: Path) -> Hub | None:
    """The hub among whose model output this file lies, if any."""
    for folder in file.parents[:_DEEPEST_MODEL_FILE]:
        if (hub := Hub(folder.parent)).model_output == folder:
            return hub
    return None


def forecasts_folder(folder: Path) -> Path:
    """The model output if this folder is a hub, or wraps one as a download does. Otherwise the folder itself."""
    entries = [entry for entry in folder.glob("*") if not entry.name.startswith((".", "__MACOSX"))]
    for root in [folder, *entries] if len(entries) == 1 else [folder]:
        if (model_output := Hub(root).model_output).is_dir() and model_output.name not in ("..", root.name):
            return model_output
    return folder
