"""`hedgerow watch`."""

from contextlib import closing, suppress
from itertools import islice

import click
import msgspec

from hedgerow.cli.event_arguments import TIMEOUT_S
from hedgerow.cli.options import with_services
from hedgerow.config import Config
from hedgerow.errors import HedgerowError


@click.command()
@click.argument("stream", required=False)
@click.option("--new", "only_new", is_flag=True, help="Skip the predictions that are already published.")
@click.option("--count", type=click.IntRange(1), metavar="N", help="Stop after N predictions.")
@click.option("--idle", type=click.FloatRange(0), metavar="SECONDS", help="Stop after this long with no prediction.")
@with_services
def command(config: Config, stream: str | None, only_new: bool, count: int | None, idle: float | None) -> None:
    """Print predictions as they are published.

    Prints one JSON object a line, for STREAM or for every stream, from the oldest that Kafka holds until Ctrl-C.
    """
    from hedgerow.client import Client

    client, printed = Client(config=config, timeout=TIMEOUT_S), 0
    with suppress(KeyboardInterrupt), closing(client.predictions(stream, only_new=only_new, idle=idle)) as predictions:
        for prediction in islice(predictions, count):
            click.echo(msgspec.json.encode(prediction))
            printed += 1
        if count is not None and printed < count:
            mend = f"check that a worker is running, and look in {config.topics.dead_letters}"
            raise HedgerowError(f"only {printed} of {count} predictions came: {mend}")
