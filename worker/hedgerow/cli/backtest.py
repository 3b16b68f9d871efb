"""`hedgerow backtest`."""

import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from hedgerow.cli.history_options import with_history
from hedgerow.cli.options import with_config
from hedgerow.cli.tables import plain, print_comparison, progress_bar
from hedgerow.config import Config
from hedgerow.errors import ConfigError, HedgerowError
from hedgerow.history.read.options import ReadOptions

_FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
# The history is read once, and the table has one score.
_SHARED_KEYS = ("loss", "tau", "quantiles", "timezone", "gate")


@click.command()
@click.option("--rule", "rules", metavar="R", multiple=True, help="Default: auto. Repeat it to compare rules.")
@click.option("--loss", metavar="L", help="Default: square, or log for probabilities, or pinball for quantiles.")
@click.option(
    "--set", "pairs", metavar="KEY=VALUE", multiple=True, help="A policy key, or RULE.KEY for one rule. Repeatable."
)
@click.option("--output", metavar="CSV", type=_FILE, help="Write each round's prediction here.")
@click.option("--weights", metavar="CSV", type=_FILE, help="Write each round's weights, bias and outcome here.")
@click.option("--worth", "with_worth", is_flag=True, help="Run again without each expert, to see what it is worth.")
@click.option("--report", metavar="HTML", type=_FILE, help="Write a page of charts here.")
@click.option("--json", "as_json", is_flag=True, help="Print the summary and the learners as JSON, and nothing else.")
@with_config
@with_history
def command(
    config: Config,
    file: Path,
    read_options: ReadOptions,
    rules: tuple[str, ...],
    loss: str | None,
    pairs: tuple[str, ...],
    output: Path | None,
    weights: Path | None,
    with_worth: bool,
    report: Path | None,
    as_json: bool,
) -> None:
    """Try a combiner on a history file, with no services.

    FILE is CSV, Parquet or a workbook, with the columns `target` and `outcome`, and one for each expert. It may be
    zipped, or be a hub's folder.
    """
    import msgspec

    from hedgerow.history.backtest.derived import with_derived
    from hedgerow.history.backtest.feed import run_backtest
    from hedgerow.history.backtest.output import predicted, weighted, write_csv
    from hedgerow.history.backtest.scores import compare, overall, totals
    from hedgerow.history.backtest.summary import summarise
    from hedgerow.history.backtest.worth import measure_worth, reruns, worth_rows
    from hedgerow.history.policies import fitted_plans, for_reading
    from hedgerow.history.read.reader import read_history
    from hedgerow.history.report.page import checkpoints, render

    _check_destinations(
        [file, read_options.outcomes, click.get_current_context().params["config_path"]], [output, weights, report]
    )
    variants = _variants(rules, loss, pairs)
    with progress_bar() as progress:
        task = progress.add_task("Reading", total=None)
        history = read_history(file, read_options, for_reading(config.policies, variants[0]))
        plans = [fitted_plans(history, config.policies, config.derivations, variant) for variant in variants]
        history = with_derived(history, plans[0])
        progress.update(task, description="Backtesting", total=history.events * len(plans))
        advance = partial(progress.advance, task)
        moments = checkpoints(history) if report else 0
        first = run_backtest(history, plans[0], moments, advance, weights=bool(weights or report))
        runs = [first, *(run_backtest(history, rival, 0, advance, weights=bool(weights)) for rival in plans[1:])]
        for path, columns in ((output, predicted), (weights, weighted)):
            if path:
                with _writing(path):
                    write_csv(history, runs, columns(history, runs), path, with_refreshed=columns is predicted)
        worth = {}
        if with_worth:
            progress.reset(task, description="Leaving each expert out", total=history.events * len(reruns(first)))
            worth = measure_worth(history, first, advance)
        progress.update(task, description="Comparing")
        summary = list(summarise(history, first))
        scores = compare(history, runs) if report or not as_json else {}
        if report:
            page = render(click.format_filename(file.name), history, runs, summary, scores, worth)
            with _writing(report):
                report.write_text(page, "utf-8")
    for line in dict.fromkeys(line for run in runs for line in run.warnings()):
        click.echo(plain(line).plain, err=True)
    if as_json:
        result = {
            "learners": [learner for run in runs for learner in run.learners + run.refreshed.learners],
            "summary": summary,
        }
        click.echo(msgspec.json.encode(result | ({"worth": worth_rows(worth.values())} if with_worth else {})))
    else:
        print_comparison(summary, overall(scores.values()), totals(worth.values()))


def _variants(rules: Sequence[str], loss: str | None, pairs: Sequence[str]) -> list[dict[str, Any]]:
    """The settings of each run. A key such as `hedge.eta` is for that rule alone."""
    names = dict.fromkeys(name.strip() for name in ",".join(rules).split(",") if name.strip())
    settings: dict[str, Any] = _settings(pairs) | ({"loss": loss} if loss else {})
    own = {name: settings.pop(name) for name in names if isinstance(settings.get(name), dict)}
    variants = [settings | own.get(name, {}) | {"rule": name} for name in names] or [settings]
    for key in _SHARED_KEYS:
        if any(variant.get(key) != variants[0].get(key) for variant in variants):
            raise ConfigError(f"rules that are compared must share their `{key}`: set it for all, with --set {key}=...")
    return variants


def _settings(pairs: Sequence[str]) -> dict[str, Any]:
    lines = []
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise ConfigError(f"--set takes KEY=VALUE, such as eta=0.5, not {pair!r}")
        try:
            tomllib.loads(f"value = {value}")
        except tomllib.TOMLDecodeError:
            value = json.dumps(value, ensure_ascii=False)  # The shell has taken the quotes from a string.
        lines.append(f"{key} = {value}")
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"--set has a key that is repeated or is not TOML: {error}") from None


def _check_destinations(sources: Sequence[Path | None], destinations: Sequence[Path | None]) -> None:
    """Before the work, so that none is wasted."""
    taken = list(map(_identity, filter(None, sources)))
    for path in filter(None, destinations):
        if _identity(path) in taken:
            raise HedgerowError(f"{path} would be overwritten, since it is named twice: choose another name")
        with _writing(path):
            if not path.parent.is_dir():
                raise HedgerowError(f"{path} cannot be written: there is no folder {path.parent}")
        taken.append(_identity(path))


def _identity(path: Path) -> tuple[int, int] | str:
    """The same under all of a file's names: its links, and its other letter cases where the disk ignores those."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HedgerowError(f"{path} cannot be written: {error.strerror}") from None
