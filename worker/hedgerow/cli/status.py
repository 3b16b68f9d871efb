from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import click
import msgspec

from hedgerow.cli.options import with_services
from hedgerow.cli.tables import plain
from hedgerow.config import Config

if TYPE_CHECKING:
    from hedgerow.operations.status import Feed, PartitionStatus

_FIGURES = ("Streams", "Unread advice", "Unread outcomes", "Unread inbox", "Redis behind")
_SHOWN_DROPS = 10
_SHOWN_FEEDS = 10
# A partition that keeps up stays below these.
_MANY_UNREAD = 1000
_MANY_COMMITS = 300


@click.command()
@with_services
@click.option("--partitions", "lists_all", is_flag=True, help="List every partition, and not only those in trouble.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(config: Config, lists_all: bool, as_json: bool) -> None:
    """Show the deployment at a glance."""
    from hedgerow.history.read.options import count
    from hedgerow.operations.status import status_of

    status = status_of(config)
    if as_json:
        click.echo(msgspec.json.encode(status))
        return
    streams = [each.streams for each in status.partitions]
    total = ("at least " if None in streams else "") + count(sum(filter(None, streams)), "stream")
    click.echo(f"{status.name}: {count(len(status.workers), 'worker')}, {total}")
    troubled = list(filter(_is_in_trouble, status.partitions))
    unread = sum(sum(each.unread.values()) for each in status.partitions)
    health = f"{len(troubled):,} in trouble" if troubled else "all keeping up"
    click.echo(f"Partitions: {len(status.partitions):,}, {health}, {unread:,} unread")
    if lists_all or troubled:
        _print_partitions(status.partitions if lists_all else troubled)
    click.echo(plain(f"Missing feeds: {'unknown' if status.redis_error else _in_words(status.missing)}").plain)
    if status.excluded:
        click.echo(plain(f"Excluded: {_in_words(status.excluded)}").plain)
    letters = ", ".join(f"{number:,} {reason}" for reason, number in status.dead_letters.items()) or "none"
    click.echo(plain(f"{'Newest dead' if status.more_dead_letters else 'Dead'} letters: {letters}").plain)
    if status.drops:
        click.echo(f"Dropped at a limit, in {count(len(status.drops), 'stream')}:")
    for drops in status.drops[:_SHOWN_DROPS]:
        dropped = ", ".join(count(number, what) for what, number in drops.dropped.items())
        last = datetime.fromtimestamp(drops.last_at / 1000, UTC)
        click.echo(plain(f"  {drops.stream}: {dropped}, the last at {last:%Y-%m-%d %H:%M} UTC").plain)
    if status.late_corrections:
        click.echo(f"Corrections that came too late, in {count(len(status.late_corrections), 'stream')}:")
    for late in status.late_corrections[:_SHOWN_DROPS]:
        last = datetime.fromtimestamp(late.last_at / 1000, UTC)
        line = f"  {late.stream}: {late.count:,}, the last at {last:%Y-%m-%d %H:%M} UTC. They needed `{late.keep}`"
        click.echo(plain(line).plain)
    if status.redis_error:
        click.echo(plain(status.redis_error).plain)


def _is_in_trouble(partition: PartitionStatus) -> bool:
    if partition.worker is None or partition.redis_behind is None:
        return True
    return sum(partition.unread.values()) > _MANY_UNREAD or partition.redis_behind > _MANY_COMMITS


def _print_partitions(partitions: Sequence[PartitionStatus]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    figures = (Column(name.replace(" ", "\n"), justify="right") for name in _FIGURES)
    table = Table("Partition", Column("Worker", overflow="fold"), *figures, box=box.SIMPLE_HEAD, collapse_padding=True)
    for each in partitions:
        numbers = each.streams, *map(each.unread.get, ("advice", "outcomes", "inbox")), each.redis_behind
        cells = ("?" if number is None else f"{number:,}" for number in numbers)
        table.add_row(str(each.partition), plain(each.worker or "none"), *cells)
    Console().print(table)


def _in_words(feeds: Sequence[Feed]) -> str:
    named = [
        f"{feed.expert} in {feed.example}" + (f" and {feed.streams - 1:,} more" if feed.streams > 1 else "")
        for feed in feeds[:_SHOWN_FEEDS]
    ]
    return "; ".join(named) + ("; ..." if feeds[_SHOWN_FEEDS:] else "") or "none"
