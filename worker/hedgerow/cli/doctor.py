import click

from hedgerow.cli.options import with_services
from hedgerow.cli.tables import plain
from hedgerow.config import Config

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command()
@with_services
def command(config: Config) -> None:
    """Check the configuration, services, topics and permissions.

    It says what to fix, changes nothing, and exits 1 if a check fails.
    """
    from hedgerow.operations.doctor import examine

    failed = False
    for part, (level, text) in examine(config):
        click.echo(f"{click.style(level.ljust(4), fg=_COLOURS[level])}  {part:<13}  {plain(text).plain}")
        failed = failed or level == "fail"
    if failed:
        raise SystemExit(1)
