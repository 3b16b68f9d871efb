"""`hedgerow history`."""

from pathlib import Path

import click

from hedgerow.cli.options import with_services
from hedgerow.cli.past_options import past_rounds, with_selection, written
from hedgerow.config import Config


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@with_selection
@with_services
def command(config: Config, file: Path, streams: str, start: str | None, end: str | None) -> None:
    """Write the settled and open rounds to a history file.

    It has the forecasts, the last outcomes and what was published, and `hedgerow backtest` reads it. FILE ends in .csv,
    .csv.gz or .parquet. Workers may keep running.
    """
    from hedgerow.history.past.table import PastTable
    from hedgerow.history.read.options import count

    name = file.name.lower()
    if not name.endswith((".csv", ".csv.gz", ".parquet")):
        raise click.UsageError("FILE must end in .csv, .csv.gz or .parquet.")
    with written(file) as draft, past_rounds(config, streams, start, end, "Writing") as (collection, advance):
        table = PastTable(collection, advance)
        if name.endswith(".parquet"):
            table.write_parquet(draft)
        else:
            table.write_csv(draft, compress=name.endswith(".gz"))
    click.echo(f"Wrote {count(table.rounds, 'round')} to {file}.")
