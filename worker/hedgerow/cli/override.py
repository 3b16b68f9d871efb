"""`hedgerow override`."""

import click

from hedgerow.cli.curve_files import CurveFile, curve_option, read_outcomes
from hedgerow.cli.event_arguments import parse_label, parse_outcome
from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command(context_settings={"ignore_unknown_options": True})  # So that -3.5 is a value.
@click.argument("stream")
@click.argument("target", required=False)
@click.argument("value", required=False)
@click.option("--reason", default="", help="Why. It is published with the value, and a value needs one.")
@curve_option
@click.option("--horizon", help="Default: the last prediction's horizon. '' means advice with no horizon.")
@click.option("--clear", is_flag=True, help="Publish the combined value again. It needs no VALUE.")
@with_services
def command(
    config: Config,
    stream: str,
    target: str | None,
    value: str | None,
    reason: str,
    curve: CurveFile | None,
    horizon: str | None,
    clear: bool,
) -> None:
    """Publish a value by hand, in place of the combined one.

    The round must be open, hold numbers, and not be past its gate or deadline. The value holds through later advice,
    and teaches nothing. A curve has the columns target and value, and its rows with no value are skipped.

    \b
      hedgerow override fr/load 2026-01-05T18:00Z 61500 --reason "rail strike"
      hedgerow override fr/load --curve strike.csv --reason "rail strike"
      hedgerow override fr/load 2026-01-05T18:00Z --clear
    """
    from hedgerow.events.values import outcome_curve
    from hedgerow.history.read.options import count
    from hedgerow.operations.orders import override
    from hedgerow.service.commands import Override

    if mistyped := next((word for word in (stream, target, value) if word and word.startswith("--")), None):
        raise click.NoSuchOption(mistyped.partition("=")[0])
    if curve is not None and target is None:
        targets, values = read_outcomes(curve, clear)
    elif curve is None and target is not None and (value is None) == clear:
        targets, values = [parse_label(target)], None if value is None else [parse_outcome(value)]
    else:
        raise click.UsageError("Give either a TARGET and a VALUE or --clear, or --curve.")
    sent = outcome_curve(stream, targets, None if clear else values, withdraw=clear)
    numbers = [each for each in sent.values if each is not None]
    if not clear and not (numbers and all(isinstance(each, float) for each in numbers)):
        raise click.UsageError("An override is a number, such as 61500. --clear takes one back.")
    if not clear and not reason.strip():
        raise click.UsageError("An override needs a --reason.")

    reason = reason.encode(errors="replace").decode()  # An argument may have bytes that are no text.
    answer = override(config, Override(sent, reason, None if horizon is None else parse_label(horizon)))
    done = f"Cleared {count(len(targets), 'target')}" if clear else f"Overrode {count(len(numbers), 'target')}"
    click.echo(answer.confirm(f"{done} of {stream!r}."))
