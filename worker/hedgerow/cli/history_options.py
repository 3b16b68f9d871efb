"""The options that say how a history file is read."""

from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click

from hedgerow.cli.options import Command
from hedgerow.history.read.options import ROLES, ReadOptions

_PATH = click.Path(path_type=Path)
_COLUMN_HELP = {
    "stream": "The file's name for `stream`. Repeat it to join several columns with slashes.",
    "target": "The file's name for `target`. Repeat it for a time in up to four columns, from the year down.",
    "period": "A column that counts the day's periods from 1 at local midnight. Needs --step.",
}
encoding_option = click.option(
    "--encoding", metavar="NAME", default="utf-8", help="The text's encoding, such as cp1252 or utf-16. Default: utf-8."
)
_OPTIONS = [
    click.argument("file", type=_PATH),
    click.option("--outcomes", metavar="FILE", type=_PATH, help="The outcomes, if they are in a file of their own."),
    click.option(
        "--delay",
        metavar="D",
        help="For rows with no cutoff: the lead time plus the time that outcomes take to arrive. A duration such as "
        "36h, or a number where targets are integers.",
    ),
    click.option(
        "--step",
        metavar="D",
        help="The time between targets, such as 30m or 1mo. A horizon with no cutoff counts these.",
    ),
    click.option("--lag", metavar="D", help="Outcomes arrive this long after their target, so cutoffs move back."),
    *(
        click.option(
            f"--{role}-column",
            metavar="NAME",
            multiple=True,
            help=_COLUMN_HELP.get(role, f"The file's name for `{role}`."),
        )
        for role in ROLES
    ),
    click.option("--expert", "experts", metavar="NAME", multiple=True, help="Use only these experts. Repeatable."),
    click.option("--ignore-column", "ignore", metavar="NAME", multiple=True, help="Not an expert. Repeatable."),
    click.option("--missing", metavar="WORD", multiple=True, help="A further word for a missing value. Repeatable."),
    click.option("--sheet", metavar="NAME", help="A workbook's sheet, or a zip archive's file."),
    encoding_option,
    click.option(
        "--day-first/--month-first", default=None, help="How to read 01/02/2026, where the file does not show."
    ),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where the file does not show."),
]


def with_history(command: Command) -> Command:
    """Adds `FILE` and the options for reading it, and passes the command `file` and `read_options`."""

    @wraps(command)
    def with_options(**options: Any) -> None:
        options["columns"] = {role: names for role in ROLES if (names := options.pop(f"{role}_column"))}
        how = {field.name: options.pop(field.name) for field in fields(ReadOptions) if field.name in options}
        command(read_options=ReadOptions(**how), **options)

    for option in reversed(_OPTIONS):
        with_options = option(with_options)
    return with_options
