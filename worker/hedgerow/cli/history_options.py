"""The options that say how a history file is read."""

from functools import wraps
from pathlib import Path
from typing import Any

import click

from hedgerow.cli.options import Command
from hedgerow.history.read.options import ROLES, ReadOptions

_OPTIONS = [
    click.argument("file", type=click.Path(dir_okay=False, path_type=Path)),
    click.option(
        "--delay",
        metavar="D",
        help="For rows with no cutoff: the lead time plus the time that outcomes take to arrive. A duration such as "
        "36h, or a number where targets are integers.",
    ),
    *(click.option(f"--{role}-column", metavar="NAME", help=f"The file's name for `{role}`.") for role in ROLES),
    click.option("--ignore-column", metavar="NAME", multiple=True, help="A column that is no expert. Repeatable."),
    click.option(
        "--day-first/--month-first", default=None, help="How to read 01/02/2026, where the file does not show."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the file does not show."),
]


def with_history(command: Command) -> Command:
    """Adds `FILE` and the options for reading it, and passes the command a `file` and `read_options`."""

    @wraps(command)
    def with_options(**options: Any) -> None:
        columns = {role: name for role in ROLES if (name := options.pop(f"{role}_column"))}
        how = {key: options.pop(key) for key in ("delay", "day_first", "decimal")}
        command(read_options=ReadOptions(columns=columns, ignore=options.pop("ignore_column"), **how), **options)

    for option in reversed(_OPTIONS):
        with_options = option(with_options)
    return with_options
