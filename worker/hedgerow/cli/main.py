"""The `hedgerow` command."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pkgutil import iter_modules

import click

from hedgerow import cli
from hedgerow.errors import HedgerowError
from hedgerow.version import VERSION

_CREDENTIALS = re.compile(
    r"""
    (?<=:)(?!(?://\[?USER:)?PASSWORD@)      # After a colon, but not in our own examples:
    (?: /.*(?=@)                            # a URL up to its host, even with one slash, as a path has it;
      | \S+(?=@)                            # a password with no scheme before it;
      | /+[^\s/:\[]*:(?!\d+\b)\S+           # a URL that was cut off before its host.
    ) | (?<=password=)\S+
    """,
    re.VERBOSE,
)


@contextmanager
def _errors_for_people() -> Iterator[None]:
    """Errors repeat what was typed, which may be a URL in the wrong place, and standard error is often a log."""
    try:
        yield
    except (HedgerowError, click.ClickException) as error:
        message = error.format_message() if isinstance(error, click.ClickException) else str(error)
        hidden = _CREDENTIALS.sub("***", message)
        if not isinstance(error, click.UsageError):
            raise click.ClickException(hidden) from None
        if hidden != message:
            raise click.UsageError(hidden, error.ctx) from None
        raise


class Commands(click.Group):
    """Every module here that has a `command` is a subcommand."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name.rstrip("_").replace("_", "-") for module in iter_modules(cli.__path__))
        return sorted(name for name in names if self.get_command(ctx, name))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in iter_modules(cli.__path__):
            if module.name.rstrip("_").replace("_", "-") == cmd_name:
                return getattr(import_module(f"{cli.__name__}.{module.name}"), "command", None)
        return None

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _errors_for_people():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        with _errors_for_people():
            return super().invoke(ctx)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION)
def main() -> None:
    """Combine forecasts as they stream in."""
