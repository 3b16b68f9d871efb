"""`hedgerow replay`."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hedgerow.cli.history_options import with_history
from hedgerow.cli.options import with_services
from hedgerow.cli.tables import plain, progress_bar
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.history.read.options import ReadOptions, count, quote

if TYPE_CHECKING:
    from hedgerow.history.read.model import History
    from hedgerow.service.receipts import Entry


@click.command()
@click.option("--publish", is_flag=True, help="Publish every round's prediction, and not only the open rounds'.")
@with_services
@with_history
def command(config: Config, file: Path, read_options: ReadOptions, publish: bool) -> None:
    """Warm a deployment up with a file's history.

    FILE is read as `hedgerow backtest` reads it. It reports what the workers learned, and exits 1 if they could not
    learn rounds that they had never seen. A second replay changes nothing.
    """
    from hedgerow.engine.policy import Plans
    from hedgerow.history.events import with_periods_ended
    from hedgerow.history.read.reader import read_history
    from hedgerow.history.replay import misfits, replay_events
    from hedgerow.operations.replays import await_receipts, send_replay

    with progress_bar() as progress:
        task = progress.add_task("Reading", total=None)
        history = read_history(file, read_options, config.policies)
        history = with_periods_ended(history, Plans(config.policies, config.derivations))
        events = replay_events(history, config.policies, publish)
        progress.update(task, description="Sending")
        replay = send_replay(config, progress.track(events, history.events, task_id=task))
    for warning in misfits(history, config.policies):
        click.echo(plain(warning).plain, err=True)
    for note in history.notes:
        click.echo(plain(note).plain)
    streams = count(len(history.streams), "stream")
    click.echo(f"Sent {count(replay.sent.parcels, 'event')} of {streams} to {config.topics.inbox}.")
    try:
        receipts = await_receipts(config, replay)
    except HedgerowError as error:  # Sending takes fewer permissions than this does.
        click.echo(plain(f"Cannot see what the workers make of them: {error}").plain, err=True)
        return
    if receipts is None:
        click.echo("Queued. Start a worker.")
    else:
        _report(config, history, receipts)


def _name_the_keep(config: Config, history: "History") -> None:
    from hedgerow.operations.status import reach_needed

    if reach := reach_needed(config, history.streams):
        click.echo(f"`{reach.setting()}` would have covered them.")


def _report(config: Config, history: "History", receipts: Counter["Entry"]) -> None:
    from hedgerow.history.replay import settled_targets
    from hedgerow.operations.replays import doubted_streams

    doubted = doubted_streams(config, settled_targets(history)) if receipts["presumed"] else []
    repeated = receipts["repeated"] + (0 if doubted else receipts["presumed"])
    click.echo(
        f"The workers learned from {count(receipts['learned'], 'outcome')}, found {repeated:,} repeated, "
        f"and rejected {count(receipts['rejected'], 'event')}."
    )
    if receipts["corrected"]:
        click.echo(f"They took {count(receipts['corrected'], 'correction')}.")
    if receipts["unkept"]:
        click.echo(f"The rejected include {count(receipts['unkept'], 'correction')} too late for the policy's `keep`.")
    if receipts["too_late"]:
        click.echo(f"They passed over {count(receipts['too_late'], 'correction')} too late for the policy's `keep`.")
    if receipts["unkept"] or receipts["too_late"]:
        _name_the_keep(config, history)
    if receipts["presumed"] and not doubted:
        click.echo(f"The repeats include {receipts['presumed']:,} presumed, among targets no longer told apart.")
    if receipts["unmatched"]:
        click.echo(f"There was no round for {count(receipts['unmatched'], 'outcome')}.")
    if doubted:
        raise HedgerowError(
            f"the rounds of {count(receipts['presumed'], 'outcome')} were not learned, and some may be new. They lie "
            f"among settled targets that {count(len(doubted), 'stream')}, such as {quote(doubted[0])}, can no longer "
            "tell apart. If they are, run `hedgerow delete STREAM`, then replay the stream's whole history"
        )
    if receipts["lost"] or (receipts["rejected"] > receipts["unkept"] and receipts["unmatched"]):
        raise HedgerowError(
            "some rounds were never seen, and could not be learned: `hedgerow dead-letters` says why. A target whose "
            "outcome was taken stays settled, so run `hedgerow delete STREAM` before you replay its mended advice"
        )
