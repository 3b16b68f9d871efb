"""`hedgerow observe`."""

import click

from hedgerow.cli.event_arguments import TIMEOUT_S, parse_label, parse_outcome
from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command(context_settings={"ignore_unknown_options": True})  # So that -3.5 is a value.
@click.argument("stream")
@click.argument("target")
@click.argument("value")
@with_services
def command(config: Config, stream: str, target: str, value: str) -> None:
    """Send the outcome of a stream's target.

    VALUE is a number, a class, or null for a missing reading. Put a class that looks like a number in double quotes.

    \b
      hedgerow observe fr/load 2026-01-05T18:00Z 70950
      hedgerow observe match 1 H
    """
    from hedgerow.client import Client

    if mistyped := next((word for word in (stream, target, value) if word.startswith("--")), None):
        raise click.NoSuchOption(mistyped.partition("=")[0])
    Client(config=config, timeout=TIMEOUT_S).observe(stream, parse_label(target), parse_outcome(value))
    click.echo(f"Sent to {config.topics.outcomes}.", err=True)
