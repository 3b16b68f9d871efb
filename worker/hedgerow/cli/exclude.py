"""`hedgerow exclude`."""

import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@click.argument("expert")
@click.option("--streams", default="*", metavar="PATTERN", help="Only the streams that match. Default: all.")
@with_services
def command(config: Config, expert: str, streams: str) -> None:
    """Take an expert out of the predictions.

    Open rounds that are not past their gate or deadline are published again without it. It stays out, also of streams
    that start later, until `hedgerow include`. Its forecasts are still recorded and scored.
    """
    from hedgerow.engine import exclusion
    from hedgerow.operations.orders import exclude

    answer = exclude(config, exclusion(expert, streams, is_excluded=True))
    click.echo(answer.confirm(f"Excluded {expert!r} from the streams that match {streams!r}."))
