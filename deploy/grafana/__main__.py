"""Writes the dashboards' JSON files."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders.dashboard import Dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import desk, fleet, stream

FOLDER = Path(__file__).parent / "dashboards"
SCHEMA_VERSION = 41  # That of the Grafana in compose.yml. Later ones migrate it as they load it.


def files() -> dict[Path, str]:
    boards = {"desk": desk.dashboard(), "fleet": fleet.dashboard(), "stream": stream.dashboard()}
    return {FOLDER / f"{name}.json": _text_of(board) for name, board in boards.items()}


def _text_of(board: Dashboard) -> str:
    """The library writes for a newer Grafana than Compose's, and gives every variable an interval's settings."""
    model = json.loads(JSONEncoder().encode(board.build()))
    model["schemaVersion"] = SCHEMA_VERSION
    for link in model["links"]:
        del link["placement"]
    for variable in model["templating"]["list"]:
        del variable["auto"], variable["auto_count"], variable["auto_min"]
    return json.dumps(model, sort_keys=True, indent=2) + "\n"


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
