"""`hedgerow observe`."""

import click

from hedgerow.cli.event_arguments import TIMEOUT_S, parse_label, parse_outcome
from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command(context_settings={"ignore_unknown_options": True})  # So that -3.5 is a value.
@click.argument("stream")
@click.argument("target")
@click.argument("value", required=False)
@click.option("--withdraw", is_flag=True, help="Take the target's outcome back. It needs no VALUE.")
@with_services
def command(config: Config, stream: str, target: str, value: str | None, withdraw: bool) -> None:
    """Send the outcome of a stream's target.

    VALUE is a number, a class, or null for a missing reading. Put a class that looks like a number in double quotes.
    Another value for the same target corrects it.

    \b
      hedgerow observe fr/load 2026-01-05T18:00Z 70950
      hedgerow observe match 1 H
      hedgerow observe fr/load 2026-01-05T18:00Z --withdraw
    """
    from hedgerow.client import Client

    if mistyped := next((word for word in (stream, target, value or "") if word.startswith("--")), None):
        raise click.NoSuchOption(mistyped.partition("=")[0])
    if value is None and not withdraw:
        raise click.UsageError("Give a VALUE, or --withdraw.")
    outcome = None if value is None else parse_outcome(value)
    Client(config=config, timeout=TIMEOUT_S).observe(stream, parse_label(target), outcome, withdraw=withdraw)
    click.echo(f"Sent to {config.topics.outcomes}.", err=True)
