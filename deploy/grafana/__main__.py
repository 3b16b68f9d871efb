from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import fleet, stream

FOLDER = Path(__file__).parent / "dashboards"


def files() -> dict[Path, str]:
    encode = JSONEncoder(sort_keys=True, indent=2).encode
    boards = {"fleet": fleet.dashboard(), "stream": stream.dashboard()}
    return {FOLDER / f"{name}.json": encode(board.build()) + "\n" for name, board in boards.items()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
