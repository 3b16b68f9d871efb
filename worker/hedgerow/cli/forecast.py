"""`hedgerow forecast`."""

from itertools import groupby
from operator import attrgetter

import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@click.argument("stream")
@click.option("--from", "start", metavar="TARGET", help="The first target. With it, settled rounds count too.")
@click.option("--to", "end", metavar="TARGET", help="The last target. A date includes its whole day.")
@click.option("--horizon", help="Only this horizon. '' means advice with no horizon.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV in UTF-8, with a line for each prediction.")
@with_services
def command(
    config: Config, stream: str, start: str | None, end: str | None, horizon: str | None, as_json: bool, as_csv: bool
) -> None:
    """Show a stream's combined forecast.

    For each target that has no outcome yet, shows the prediction that was published last. STREAM may be a pattern,
    such as 'air/*'.
    """
    from hedgerow.adapters.redis.store import RedisStore
    from hedgerow.cli.age import print_age, print_json
    from hedgerow.cli.rounds import print_forecasts
    from hedgerow.cli.tables import printable
    from hedgerow.events.spreadsheets import predictions_csv
    from hedgerow.storage.listing import forecasts_matching

    if as_json and as_csv:
        raise click.UsageError("Give either --json or --csv.")
    found = forecasts_matching(RedisStore(config), stream, start, end, horizon)
    predictions = found.answer.predictions
    if as_json:
        print_json(found.answer, found.age_s)
        return
    if as_csv:
        click.echo(predictions_csv(predictions).encode(), nl=False)
    elif predictions:
        for place, (name, curve) in enumerate(groupby(predictions, attrgetter("stream"))):
            if name != stream:
                click.echo(("\n" if place else "") + printable(name))
            print_forecasts(list(curve))
    elif start is None:
        click.echo("No open round has a prediction. If one waits for an expert, `hedgerow streams` names that expert.")
        click.echo("--from also shows settled rounds.")
    else:
        click.echo("No open or kept round in that range has a published prediction.")
    print_age(found.age_s)
