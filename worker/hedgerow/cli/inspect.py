import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config
from hedgerow.errors import HedgerowError


@click.command()
@with_services
@click.argument("stream")
@click.option("--horizon", help="Show this learner's experts. '' is the one with no horizon.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(config: Config, stream: str, horizon: str | None, as_json: bool) -> None:
    """Show a stream's errors, weights and regret, as Redis holds them."""
    from rich.console import Console

    from hedgerow.adapters.redis.store import RedisStore
    from hedgerow.cli.age import print_age, print_json
    from hedgerow.cli.tables import errors_table, horizons_table, learner_table
    from hedgerow.engine import LEAD, Learners, horizon_in, report_of
    from hedgerow.engine.policy import REFRESH
    from hedgerow.storage.redis_copy import ask_for_learners

    found = ask_for_learners(RedisStore(config), stream)
    learners = found.answer
    if not learners:
        raise HedgerowError(f"unknown stream {stream!r}: deployment {config.name!r} has no learner for it in Redis")
    horizon = horizon_in(stream, [learner.horizon for learner in learners], horizon)
    reports = [report_of(learner) for learner in learners if horizon in (None, learner.horizon)]
    advised = [each for each in reports if not (each.horizon or "").startswith((REFRESH, LEAD))] or reports
    if as_json:
        print_json(advised[0] if len(advised) == 1 else Learners(reports), found.age_s)
        return
    if (errors := errors_table(reports)) is not None:
        Console().print(errors)
    if len(advised) == 1:
        Console().print(learner_table(advised[0]))
    if len(reports) > 1:
        Console().print(horizons_table(reports))
    print_age(found.age_s)
