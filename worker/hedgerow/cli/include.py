"""`hedgerow include`."""

import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@click.argument("expert")
@click.option("--streams", default="*", metavar="PATTERN", help="Only the streams that match. Default: all.")
@with_services
def command(config: Config, expert: str, streams: str) -> None:
    """Put back an expert whom `hedgerow exclude` took out.

    Open rounds that are not past their gate or deadline are published again, with what it has forecast meanwhile. If a
    policy excludes the expert, it stays out there, and the command fails and says so.
    """
    from hedgerow.engine import exclusion
    from hedgerow.operations.orders import exclude

    answer = exclude(config, exclusion(expert, streams, is_excluded=False))
    click.echo(answer.confirm(f"Included {expert!r} in the streams that match {streams!r}."))
