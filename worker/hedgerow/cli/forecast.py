"""`hedgerow forecast`."""

import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@click.argument("stream")
@click.option("--from", "start", metavar="TARGET", help="The first target. With it, settled rounds count too.")
@click.option("--to", "end", metavar="TARGET", help="The last target. A date includes its whole day.")
@click.option("--horizon", help="Only this horizon. '' means advice with no horizon.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_services
def command(
    config: Config, stream: str, start: str | None, end: str | None, horizon: str | None, as_json: bool
) -> None:
    """Show a stream's combined forecast.

    For each target that has no outcome yet, shows the prediction that was published last.
    """
    from hedgerow.adapters.redis.store import RedisStore
    from hedgerow.cli.age import print_age, print_json
    from hedgerow.cli.rounds import print_forecasts
    from hedgerow.engine import Forecasts, forecasts
    from hedgerow.storage.redis_copy import ask

    found = ask(RedisStore(config), stream, lambda read: forecasts(read, stream, start, end, horizon))
    if as_json:
        print_json(Forecasts(found.answer), found.age_s)
        return
    if found.answer:
        print_forecasts(found.answer)
    elif start is None:
        click.echo("No open round has a prediction. --from also shows settled rounds.")
    else:
        click.echo("No open or kept round in that range has a published prediction.")
    print_age(found.age_s)
