import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@with_services
@click.argument("stream")
def command(config: Config, stream: str) -> None:
    """Forget a stream altogether.

    This removes its learners, its open rounds and its memory of settled targets. A later event starts it anew.
    """
    from hedgerow.operations.orders import order

    click.echo(order(config, "delete", stream).confirm(f"Deleted {stream!r}."))
