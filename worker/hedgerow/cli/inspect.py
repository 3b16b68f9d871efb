import click
import msgspec

from hedgerow.cli.options import with_services
from hedgerow.config import Config
from hedgerow.errors import HedgerowError


@click.command()
@with_services
@click.argument("stream")
@click.option("--horizon", help="Which of the stream's learners. '' is the one with no horizon.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(config: Config, stream: str, horizon: str | None, as_json: bool) -> None:
    """Show a stream's learner as Redis holds it."""
    from rich.console import Console

    from hedgerow.adapters.redis.store import RedisStore
    from hedgerow.cli.tables import learner_table
    from hedgerow.engine.leads import REFRESH
    from hedgerow.engine.rebuilding import report
    from hedgerow.storage.redis_copy import read_learners

    learners = {learner.horizon: learner for learner in read_learners(RedisStore(config), stream) or ()}
    if not learners:
        raise HedgerowError(f"unknown stream {stream!r}: deployment {config.name!r} has no learner for it in Redis")
    advised = [name for name in learners if not name.startswith(REFRESH)]
    if horizon is None and len(advised) == 1:
        [horizon] = advised
    if horizon not in learners:
        problem = "several horizons" if horizon is None else f"no horizon {horizon!r}"
        raise HedgerowError(f"{stream!r} has {problem}: give --horizon one of {', '.join(map(repr, learners))}")
    if as_json:
        click.echo(msgspec.json.encode(report(learners[horizon])))
    else:
        Console().print(learner_table(report(learners[horizon])))
