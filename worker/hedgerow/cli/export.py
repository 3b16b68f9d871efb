import os
import tempfile
from pathlib import Path

import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config
from hedgerow.errors import HedgerowError

_MOST_REASONS = 20


@click.command()
@with_services
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--allow-incomplete", is_flag=True, help="Write what there is, even if some state is missing.")
def command(config: Config, file: Path, allow_incomplete: bool) -> None:
    """Save every stream's state to a file.

    Workers may keep running. FILE is replaced only once the export has succeeded.
    """
    from hedgerow.history.read.options import count
    from hedgerow.operations import archive
    from hedgerow.operations.snapshot import Snapshots

    if file.exists() and not file.is_file():
        raise HedgerowError(f"{file} is not a regular file, so it cannot be replaced")
    snapshots = Snapshots(config)
    try:
        with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
            with (draft := Path(folder) / "draft").open("wb") as output:
                trailer = archive.write(output, config.name, map(snapshots.take, range(snapshots.partitions)))
                output.flush()
                os.fsync(output.fileno())
            reasons = "".join(f"\n  {reason}" for reason in trailer.incomplete[:_MOST_REASONS])
            if reasons and not allow_incomplete:
                raise HedgerowError(f"the export is incomplete, and is written only with --allow-incomplete:{reasons}")
            draft.replace(file)
    except OSError as error:
        raise HedgerowError(f"cannot write {file}: {error.strerror}") from None
    if reasons:
        click.echo(f"The export is incomplete:{reasons}", err=True)
    click.echo(f"Exported {count(trailer.streams, 'stream')} of {config.name} to {file}.")
