import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@with_services
@click.argument("source")
@click.argument("new")
def command(config: Config, source: str, new: str) -> None:
    """Start the stream NEW with the weights of SOURCE.

    NEW may have another unit or size. Its losses and regrets start at 0.
    """
    from hedgerow.operations.orders import clone

    click.echo(clone(config, source, new).confirm(f"Started {new!r} with the weights of {source!r}."))
