"""`hedgerow observe`."""

import click

from hedgerow.cli.curve_files import CurveFile, curve_option, naming, outcomes_by_stream
from hedgerow.cli.event_arguments import TIMEOUT_S, parse_label, parse_outcome
from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command(context_settings={"ignore_unknown_options": True})  # So that -3.5 is a value.
@click.argument("stream", required=False)
@click.argument("target", required=False)
@click.argument("value", required=False)
@curve_option
@click.option("--withdraw", is_flag=True, help="Take the outcome back. It needs no VALUE.")
@with_services
def command(
    config: Config, stream: str | None, target: str | None, value: str | None, curve: CurveFile | None, withdraw: bool
) -> None:
    """Send the outcome of a stream's target, or a curve of them.

    VALUE is a number, a class, or null for a missing reading. Put a class that looks like a number in double quotes.
    Another value for the same target corrects it. A curve has the columns target and value. With no STREAM, it also
    has the column stream. Nixtla's unique_id, ds and y are read too.

    \b
      hedgerow observe fr/load 2026-01-05T18:00Z 70950
      hedgerow observe match 1 H
      hedgerow observe fr/load 2026-01-05T18:00Z --withdraw
      hedgerow observe fr/load --curve yesterday.csv
      hedgerow observe --curve all-regions.csv
    """
    from hedgerow.client import Client
    from hedgerow.events.values import outcome_curve

    if mistyped := next((word for word in (stream, target, value) if word and word.startswith("--")), None):
        raise click.NoSuchOption(mistyped.partition("=")[0])
    client = Client(config=config, timeout=TIMEOUT_S)
    if curve is not None and target is None:
        curves = outcomes_by_stream(curve, stream, withdraw)
        for name, (targets, values) in curves.items():  # All are checked before any is sent.
            with naming(name):
                outcome_curve(name, targets, values, withdraw)
        with client.batch():
            for name, (targets, values) in curves.items():
                with naming(name):
                    client.observe_curve(name, targets, values, withdraw=withdraw)
    elif curve is None and stream is not None and target is not None and (value is not None or withdraw):
        outcome = None if value is None else parse_outcome(value)
        client.observe(stream, parse_label(target), outcome, withdraw=withdraw)
    else:
        raise click.UsageError("Give either a STREAM, a TARGET and a VALUE or --withdraw, or --curve.")
    click.echo(f"Sent to {config.topics.outcomes}.", err=True)
