"""The options that the commands share. A flag beats its variable, which beats the file."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from hedgerow.config import load_config

Command = Callable[..., None]

_config = click.option(
    "--config",
    "config_path",
    type=click.Path(dir_okay=False, path_type=Path),
    envvar="HEDGEROW_CONFIG",
    help="A TOML file of settings.",
)


def with_config(command: Command) -> Command:
    """Adds `--config`, and passes the command a `config`."""

    @_config
    @wraps(command)
    def configured(config_path: Path | None, **options: Any) -> None:
        command(config=load_config(config_path), **options)

    return configured


def with_services(command: Command) -> Command:
    """Adds `--config`, `--kafka`, `--redis` and `--name`, and passes the command a `config`."""

    @_config
    @click.option("--kafka", metavar="HOST:PORT", envvar="HEDGEROW_KAFKA", help="Default: localhost:9092.")
    @click.option("--redis", metavar="URL", envvar="HEDGEROW_REDIS", help="Default: redis://localhost:6379/0.")
    @click.option("--name", envvar="HEDGEROW_NAME", help="The deployment's name. Default: hedgerow.")
    @wraps(command)
    def configured(
        config_path: Path | None, kafka: str | None, redis: str | None, name: str | None, **options: Any
    ) -> None:
        command(config=load_config(config_path, kafka=kafka, redis=redis, name=name), **options)

    return configured
