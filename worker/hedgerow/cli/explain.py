"""`hedgerow explain`."""

import click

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
    from hedgerow.cli.age import print_age, print_json
    from hedgerow.cli.rounds import print_explanation
    from hedgerow.engine import explain
    from hedgerow.storage.redis_copy import ask

    found = ask(RedisStore(config), stream, lambda read: explain(read, stream, target, horizon))
    if as_json:
        print_json(found.answer, found.age_s)
    else:
        print_explanation(found.answer)
        print_age(found.age_s)
