from pathlib import Path

import click

from hedgerow.cli.options import with_services
from hedgerow.cli.tables import plain
from hedgerow.config import Config

_MOST_KEYS = 20


@click.command("import")
@with_services
@click.option("--accept-policy-change", is_flag=True, help="Import even where the workers' policies discard learning.")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(config: Config, file: Path, accept_policy_change: bool) -> None:
    """Load the streams that `hedgerow export` or `Combiner.save` saved.

    Each replaces the stream of its name whole, and others are left alone. Workers may keep running.
    """
    from hedgerow.engine import describe_discards
    from hedgerow.history.read.options import count
    from hedgerow.operations import archive
    from hedgerow.operations.orders import deliver, imports

    trailer = archive.verify(file)
    for reason in trailer.incomplete:
        click.echo(plain(f"The export was incomplete: {reason}").plain, err=True)
    if keys := archive.unfollowed_keys(file, config.policies):
        note = f"The workers' policies apply, and this configuration lacks the file's {', '.join(keys[:_MOST_KEYS])}."
        click.echo(plain(note).plain, err=True)
    answer = deliver(config, imports(file, accept_policy_change))
    if not (answer.taken or accept_policy_change) and (discards := archive.discarded_by(file, config.policies)):
        note = (
            f"A worker with this configuration will reject streams. {describe_discards(discards)}. "
            "Give the workers the file's policies, or import again with --accept-policy-change."
        )
        click.echo(plain(note).plain, err=True)
    click.echo(answer.confirm(f"Imported {count(trailer.streams, 'stream')}."))
