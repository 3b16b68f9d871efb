import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@with_services
@click.argument("stream")
def command(config: Config, stream: str) -> None:
    """Make a stream's learners start afresh.

    Its open rounds stay open, and it still recognises history that is sent again.
    """
    from hedgerow.operations.orders import order

    click.echo(order(config, "reset", stream).confirm(f"Reset {stream!r}."))
