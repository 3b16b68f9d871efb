import logging
import secrets
import time
from contextlib import nullcontext

import click
from msgspec.structs import replace

from hedgerow.cli.options import with_services
from hedgerow.config import Config, TopicsConfig

_FRAME_S = 0.06


@click.command()
@with_services
@click.option("--feed", is_flag=True, help="Only feed the deployment's running workers, an hour a second, for ever.")
def command(config: Config, feed: bool) -> None:
    """Watch a worker learn from real electricity and pollution forecasts.

    It runs in memory unless you give --kafka and --redis. On those services it makes its own topics and keys, and
    removes them at the end. Give a --name to keep them.
    """
    from hedgerow.cli.logs import configure_logs
    from hedgerow.demo.feed import feed as feed_for_ever
    from hedgerow.demo.series import bundled_events

    configure_logs(logging.WARNING)
    if feed:
        feed_for_ever(config, bundled_events())
    else:
        _show(config)


def _show(config: Config) -> None:
    from rich.console import Console
    from rich.live import Live

    from hedgerow.demo import screen
    from hedgerow.demo.series import CREDIT, DAY_AHEAD, bundled_events, with_refresh
    from hedgerow.demo.stage import embedded, on_services, perform
    from hedgerow.demo.tomorrow import DAILY, last_days, with_curves, with_daily_mean
    from hedgerow.storage.redis_copy import ask

    console, events = Console(highlight=False), list(with_curves(bundled_events()))
    real, named = "bootstrap.servers" in config.kafka, config.name != Config().name
    name = config.name if named else f"hedgerow-demo-{secrets.token_hex(4)}"
    config = replace(config, name=name, topic_overrides=TopicsConfig(), policies=with_refresh(config.policies))
    config = with_daily_mean(config)
    console.print(f"Starting a worker {'on Kafka and Redis' if real else 'in memory'}.")
    place = on_services(config, keep=named) if real else nullcontext(embedded(config))
    with place as stage, Live(console=console, transient=True) if console.is_terminal else nullcontext() as live:
        for sent, learners in perform(stage, events, acts=100 if live else 10):
            reports = [learner for learner in learners if learner.horizon is None]
            if live:
                live.update(screen.weights(reports, sent, len(events)))
                time.sleep(_FRAME_S)
            else:
                console.print(screen.leaders(reports, sent, len(events)), soft_wrap=True)
        days = ask(stage.store, DAILY, lambda read: last_days(read, events[-1][0])).answer
    console.print("", *map(screen.errors, reports))
    console.print("Combination: its error over that row's rounds. A negative change is a gain.\n")
    console.print(screen.leads([learner for learner in learners if learner.stream == DAY_AHEAD]))
    console.print("", screen.chances(days))
    console.print(f"\n{CREDIT}")
