"""`hedgerow explain`."""

import click
import msgspec

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command(context_settings={"ignore_unknown_options": True})  # So that -3 is a target.
@click.argument("stream")
@click.argument("target")
@click.option("--horizon", help="Default: the last prediction's horizon. '' means advice with no horizon.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_services
def command(config: Config, stream: str, target: str, horizon: str | None, as_json: bool) -> None:
    """Show what went into a prediction, and what came of it.

    The round must be open, or settled recently enough for the policy's `keep`.
    """
    from hedgerow.adapters.redis.store import RedisStore
    from hedgerow.cli.rounds import print_explanation
    from hedgerow.engine.lookup import explain
    from hedgerow.monitoring.stored import ask

    explanation = ask(RedisStore(config), stream, lambda read: explain(read, stream, target, horizon))
    if as_json:
        click.echo(msgspec.json.encode(explanation))
    else:
        print_explanation(explanation)
