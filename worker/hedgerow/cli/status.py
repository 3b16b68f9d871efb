from datetime import UTC, datetime

import click
import msgspec

from hedgerow.cli.options import with_services
from hedgerow.cli.tables import plain
from hedgerow.config import Config

_FIGURES = ("Streams", "Unread advice", "Unread outcomes", "Unread inbox", "Redis behind")
_SHOWN_DROPS = 10


@click.command()
@with_services
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(config: Config, as_json: bool) -> None:
    """Show the deployment at a glance."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from hedgerow.history.read.options import count
    from hedgerow.operations.status import status_of

    status = status_of(config)
    if as_json:
        click.echo(msgspec.json.encode(status))
        return
    figures = (Column(name.replace(" ", "\n"), justify="right") for name in _FIGURES)
    table = Table("Partition", Column("Worker", overflow="fold"), *figures, box=box.SIMPLE_HEAD, collapse_padding=True)
    for each in status.partitions:
        numbers = each.streams, *map(each.unread.get, ("advice", "outcomes", "inbox")), each.redis_behind
        cells = ("?" if number is None else f"{number:,}" for number in numbers)
        table.add_row(str(each.partition), plain(each.worker or "none"), *cells)
    streams = [each.streams for each in status.partitions]
    total = ("at least " if None in streams else "") + count(sum(filter(None, streams)), "stream")
    letters = ", ".join(f"{number:,} {reason}" for reason, number in status.dead_letters.items()) or "none"
    click.echo(f"{status.name}: {count(len(status.workers), 'worker')}, {total}")
    Console().print(table)
    click.echo(plain(f"{'Newest dead' if status.more_dead_letters else 'Dead'} letters: {letters}").plain)
    if status.drops:
        click.echo(f"Dropped at a limit, in {count(len(status.drops), 'stream')}:")
    for drops in status.drops[:_SHOWN_DROPS]:
        dropped = ", ".join(count(number, what) for what, number in drops.dropped.items())
        last = datetime.fromtimestamp(drops.last_at / 1000, UTC)
        click.echo(plain(f"  {drops.stream}: {dropped}, the last at {last:%Y-%m-%d %H:%M} UTC").plain)
    if status.redis_error:
        click.echo(plain(status.redis_error).plain)
