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
    """Save every stream's state, and the policies, to a file.

    Workers may keep running. FILE is replaced only once the export has succeeded. `Combiner.load` opens it too.
    """
    from hedgerow.history.read.options import count
    from hedgerow.operations import archive
    from hedgerow.operations.snapshot import Snapshots

    try:
        with archive.replacing(file) as draft:
            snapshots = Snapshots(config)
            partitions = map(snapshots.take, range(snapshots.partitions))
            trailer = archive.write(draft, config.name, partitions, config.policies, config.derivations)
            reasons = "".join(f"\n  {reason}" for reason in trailer.incomplete[:_MOST_REASONS])
            if reasons and not allow_incomplete:
                raise HedgerowError(f"the export is incomplete, and is written only with --allow-incomplete:{reasons}")
    except OSError as error:
        raise HedgerowError(f"cannot write {file}: {error.strerror}") from None
    if reasons:
        click.echo(f"The export is incomplete:{reasons}", err=True)
    if not config.policies:
        click.echo("The file carries no policies. If the workers have any, give their --config.", err=True)
    click.echo(f"Exported {count(trailer.streams, 'stream')} of {config.name} to {file}.")
