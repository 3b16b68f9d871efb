"""`hedgerow report`."""

from contextlib import nullcontext
from pathlib import Path

import click

from hedgerow.cli.options import with_services
from hedgerow.cli.past_options import past_rounds, with_selection, written
from hedgerow.cli.tables import print_comparison
from hedgerow.config import Config


@click.command()
@click.argument("file", metavar="[FILE.html]", required=False, type=click.Path(dir_okay=False, path_type=Path))
@with_selection
@click.option("--json", "as_json", is_flag=True, help="Print the summary and the scores as JSON, and nothing else.")
@with_services
def command(config: Config, file: Path | None, streams: str, start: str | None, end: str | None, as_json: bool) -> None:
    """Score what was published.

    Prints a backtest's table, for each round's last published prediction. With a file, it also writes the page of
    charts, which draws the open curve too. Workers may keep running.

    \b
      hedgerow report january.html --from 2026-01-01 --to 2026-01-31
    """
    import msgspec

    from hedgerow.history.past.review import Review

    if file and file.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError("FILE must end in .html. To choose streams, give --streams.")
    with (
        written(file) if file else nullcontext() as draft,
        past_rounds(config, streams, start, end, "Scoring") as (collection, advance),
    ):
        review = Review(collection, draft is not None, advance)
        if draft is not None:
            draft.write(review.page(config.name).encode())
    if as_json:
        click.echo(msgspec.json.encode(review.as_json()))
    else:
        print_comparison(review.summary(), review.table(), [])
