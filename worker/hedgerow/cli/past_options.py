"""What `hedgerow history` and `hedgerow report` share: their options, and the reading of the rounds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import click

from hedgerow.cli.options import Command
from hedgerow.cli.tables import progress_bar
from hedgerow.config import Config
from hedgerow.errors import HedgerowError, NotFoundError

if TYPE_CHECKING:
    from hedgerow.history.past.collection import Collection

_OPTIONS = (
    click.option("--streams", default="*", metavar="PATTERN", help="Only the streams that match. Default: all."),
    click.option("--from", "start", metavar="TARGET", help="The first target, in each stream's timezone."),
    click.option("--to", "end", metavar="TARGET", help="The last target. A date includes its whole day."),
)


def with_selection(command: Command) -> Command:
    """Adds `--streams`, `--from` and `--to`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@contextmanager
def past_rounds(
    config: Config, streams: str, start: str | None, end: str | None, task: str
) -> Iterator[tuple[Collection, Callable[[int], object]]]:
    """Collect the rounds, showing progress. Gives them, with a function that moves the bar of the block's own task."""
    from hedgerow.history.past.collection import Collection, Selection
    from hedgerow.operations.past import collect

    with Collection(Selection(streams, start, end), config.policies) as collection, progress_bar() as progress:
        bar = progress.add_task("Connecting", total=None)
        collect(
            config, collection, lambda what, done, of: progress.update(bar, description=what, completed=done, total=of)
        )
        if not any(next(collection.rounds(learner), None) for learner in collection.learners()):
            where = "" if start is None and end is None else " in that range of targets"
            raise NotFoundError(f"deployment {config.name!r} has no rounds{where} of a stream that matches {streams!r}")
        progress.reset(bar, description=task, total=collection.size)
        yield collection, partial(progress.advance, bar)


@contextmanager
def written(path: Path) -> Iterator[BinaryIO]:
    """A draft that replaces the file once the block has succeeded."""
    from hedgerow.operations.archive import replacing

    try:
        with replacing(path) as draft:
            yield draft
    except OSError as error:
        raise HedgerowError(f"cannot write {path}: {error.strerror or error}") from None
