"""`hedgerow replay`."""

from pathlib import Path

import click

from hedgerow.cli.history_options import with_history
from hedgerow.cli.options import with_services
from hedgerow.cli.tables import plain, progress_bar
from hedgerow.config import Config
from hedgerow.history.read.options import ReadOptions, count


@click.command()
@click.option("--publish", is_flag=True, help="Publish every round's prediction, and not only the open rounds'.")
@with_services
@with_history
def command(config: Config, file: Path, read_options: ReadOptions, publish: bool) -> None:
    """Warm a deployment up with a file's history.

    FILE is read as `hedgerow backtest` reads it. Replay before live events begin. A second replay changes nothing.
    """
    from hedgerow.history.read.reader import read_history
    from hedgerow.history.replay import misfit, replay_events
    from hedgerow.operations.inbox import send_history

    with progress_bar() as progress:
        task = progress.add_task("Reading", total=None)
        history = read_history(file, read_options, config.policies)
        events = replay_events(history, config.policies, publish)
        progress.update(task, description="Sending")
        sent = send_history(config, progress.track(events, history.events, task_id=task))
    if warning := misfit(history, config.policies):
        click.echo(plain(warning).plain, err=True)
    for note in history.notes:
        click.echo(plain(note).plain)
    streams = count(len(history.streams), "stream")
    click.echo(f"Sent {count(sent, 'event')} of {streams} to {config.topics.inbox}, where a worker will take them.")
