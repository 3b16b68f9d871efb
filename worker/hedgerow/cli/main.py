"""The `hedgerow` command."""

from importlib import import_module
from pkgutil import iter_modules

import click

from hedgerow import cli
from hedgerow.errors import HedgerowError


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

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except HedgerowError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hedgerow")
def main() -> None:
    """Combine forecasts as they stream in."""
