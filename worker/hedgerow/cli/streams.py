"""`hedgerow streams`."""

import click

from hedgerow.cli.options import with_services
from hedgerow.config import Config


@click.command()
@click.argument("pattern", default="*")
@click.option("--after", metavar="NEXT", help="Show the next page. The page before says what to give.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@with_services
def command(config: Config, pattern: str, after: str | None, as_json: bool) -> None:
    """List the streams, with the experts who are missing or excluded.

    PATTERN is as in a policy, such as 'air/*'. A page has about 1,000 streams.
    """
    from hedgerow.adapters.redis.store import RedisStore
    from hedgerow.cli.age import print_age, print_json
    from hedgerow.cli.rounds import print_streams
    from hedgerow.storage.listing import list_streams

    found = list_streams(RedisStore(config), pattern, after)
    page = found.answer
    if as_json:
        print_json(page, found.age_s)
        return
    if page.streams:
        print_streams(page.streams)
    elif after is None and page.next is None:
        click.echo("No stream matches.")
    if page.next is not None:
        click.echo(f"There may be more: add --after {page.next}", err=True)
    print_age(found.age_s)
