"""`hedgerow advise`."""

import click

from hedgerow.cli.curve_files import CurveFile, advice_by_stream, curve_option, naming
from hedgerow.cli.event_arguments import TIMEOUT_S, parse_forecasts, parse_label
from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@click.argument("stream", required=False)
@click.argument("target", required=False)
@click.argument("forecasts", metavar="[EXPERT=FORECAST]...", nargs=-1)
@curve_option
@click.option("--horizon", help="An integer or a label. Each horizon has a learner of its own.")
@click.option("--complete", is_flag=True, help="Publish now, without waiting for other experts.")
@with_services
def command(
    config: Config,
    stream: str | None,
    target: str | None,
    forecasts: tuple[str, ...],
    curve: CurveFile | None,
    horizon: str | None,
    complete: bool,
) -> None:
    """Send forecasts for a stream's target, or for a curve of them.

    TARGET is an ISO 8601 time or date, or an integer. A FORECAST is a number, null to sit the round out, or a JSON
    object of probabilities or quantiles. A curve has the columns target, perhaps horizon, and one for each expert.
    With no STREAM, it also has the column stream. Nixtla's unique_id and ds are read too.

    \b
      hedgerow advise fr/load 2026-01-05T18:00Z gam=71200 ar=70800
      hedgerow advise match 1 'bookie={"H": 0.5, "D": 0.3, "A": 0.2}'
      hedgerow advise fr/load --curve tomorrow.csv
      hedgerow advise --curve all-regions.csv
    """
    from hedgerow.client import Client
    from hedgerow.events.values import advice_curve

    label = None if horizon is None else parse_label(horizon)
    client = Client(config=config, timeout=TIMEOUT_S)
    if curve is not None and target is None:
        curves = advice_by_stream(curve, stream)
        for name, (targets, columns, horizons) in curves.items():  # All are checked before any is sent.
            with naming(name):
                advice_curve(name, targets, columns, horizons, label, complete)
        with client.batch():
            for name, (targets, columns, horizons) in curves.items():
                with naming(name):
                    client.advise_curve(name, targets, columns, horizons=horizons, horizon=label, complete=complete)
    elif curve is None and stream is not None and target is not None and forecasts:
        client.advise(stream, parse_label(target), parse_forecasts(forecasts), horizon=label, complete=complete)
    else:
        raise click.UsageError("Give either a STREAM, a TARGET and EXPERT=FORECAST, or --curve.")
    click.echo(f"Sent to {config.topics.advice}.", err=True)
