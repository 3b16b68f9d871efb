"""`hedgerow backtest`."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from hedgerow.cli.history_options import with_history
from hedgerow.cli.options import with_config
from hedgerow.config import Config
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.history.reading import Reading

_FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)


@click.command()
@click.option("--rule", "rules", metavar="R", multiple=True, help="Default: auto. Repeat it to compare rules.")
@click.option("--loss", metavar="L", help="Default: square, or log for probabilities, or pinball for quantiles.")
@click.option("--set", "pairs", metavar="KEY=VALUE", multiple=True, help="A policy key. VALUE is TOML. Repeatable.")
@click.option("--output", metavar="CSV", type=_FILE, help="Write each round's prediction here.")
@click.option("--report", metavar="HTML", type=_FILE, help="Write a page of charts here.")
@click.option("--json", "as_json", is_flag=True, help="Print the learners as JSON, and nothing else.")
@with_config
@with_history
def command(
    config: Config,
    file: Path,
    reading: Reading,
    rules: tuple[str, ...],
    loss: str | None,
    pairs: tuple[str, ...],
    output: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Try a combiner on a history file, with no services.

    FILE is CSV (also gzipped) or Parquet, with the columns `target` and `outcome`, and one for each expert.
    """
    import msgspec
    from rich.console import Console
    from rich.progress import Progress

    from hedgerow.history.backtest import run_backtest
    from hedgerow.history.output import write_csv
    from hedgerow.history.policies import fit, timezones
    from hedgerow.history.reader import read_history

    _check_destinations(file, output, report)
    settings = dict(map(_setting, pairs)) | ({"loss": loss} if loss else {})
    variants = [settings | {"rule": name.strip()} for name in dict.fromkeys(",".join(rules).split(",")) if name]
    errors = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Reading", total=None)
        history = read_history(file, reading, timezones(config.policies, settings))
        fitted = [fit(history, config.policies, variant) for variant in variants or [settings]]
        progress.update(task, description="Backtesting", total=history.events * len(fitted))
        runs = [run_backtest(history, policies, 0, lambda n: progress.advance(task, n)) for policies in fitted]
        if output:
            with _writing(output):
                write_csv(history, runs, output)
    for line in dict.fromkeys(line for run in runs for line in run.warnings()):
        errors.print(line)
    if as_json:
        click.echo(msgspec.json.encode({"learners": [learner for run in runs for learner in run.learners]}))


def _setting(pair: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in pair.partition("="))
    if not (key and equals):
        raise ConfigError(f"--set takes KEY=VALUE, such as eta=0.5, not {pair!r}")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return key, value  # The shell has taken the quotes from a string.


def _check_destinations(file: Path, *destinations: Path | None) -> None:
    """Before the work, so that none is wasted."""
    taken = [file.resolve()]
    for path in filter(None, destinations):
        if path.resolve() in taken:
            raise HedgerowError(f"{path} would be overwritten, since it is named twice: choose another name")
        if not path.parent.is_dir():
            raise HedgerowError(f"{path} cannot be written: there is no folder {path.parent}")
        taken.append(path.resolve())


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HedgerowError(f"{path} cannot be written: {error.strerror}") from None
