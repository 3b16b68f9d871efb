from collections import Counter
from typing import TextIO, get_args

import click
import msgspec

from hedgerow.cli.options import with_services
from hedgerow.cli.tables import plain
from hedgerow.config import Config
from hedgerow.errors import HedgerowError
from hedgerow.events.types import Reason

_SHOWN_CHARACTERS = 300


@click.command()
@with_services
@click.option("--reason", type=click.Choice(get_args(Reason)), help="List the events that were rejected for this.")
@click.option("--json", "as_json", is_flag=True, help="List them as JSON lines, to be fixed and sent back.")
@click.option(
    "--resend",
    "mended",
    type=click.File(encoding="utf-8-sig"),
    help="Send back the events in a file of such lines, with their original timestamps. - is standard input.",
)
def command(config: Config, reason: str | None, as_json: bool, mended: TextIO | None) -> None:
    """Count or list the rejected events, or send fixed ones back."""
    if mended and (reason or as_json):
        raise click.UsageError("--resend sends every line of its file, so it takes neither --reason nor --json.")
    if mended:
        _resend(config, mended)
    elif reason or as_json:
        _list(config, reason, as_json)
    else:
        _count(config)


def _count(config: Config) -> None:
    from hedgerow.adapters.kafka.view import KafkaView
    from hedgerow.operations.letters import read_letters

    counts, newest = Counter[str](), dict[str, tuple[int, str]]()
    for letter in read_letters(KafkaView.connected(config)):
        counts[letter.reason] += 1
        newest[letter.reason] = max(newest.get(letter.reason, (0, "")), (letter.stamp, letter.message))
    for reason, number in counts.most_common():
        click.echo(plain(f"{number:>9,}  {reason:<19}  newest: {newest[reason][1]}").plain)
    if not counts:
        click.echo("There are no dead letters.")


def _list(config: Config, reason: str | None, as_json: bool) -> None:
    from hedgerow.adapters.codecs import codec_for
    from hedgerow.adapters.kafka.view import KafkaView
    from hedgerow.operations.letters import read_letters, with_first_stamps, without_used_entries

    kafka = KafkaView.connected(config)
    codec = codec_for(config)
    for whole in with_first_stamps(kafka, read_letters(kafka), reason):
        letter = without_used_entries(config, codec, whole)
        if as_json:
            click.echo(msgspec.json.encode(letter))
        else:
            click.echo(plain(f"{letter.topic} partition {letter.partition} offset {letter.offset}").plain)
            for line in (letter.message, letter.event.decode(errors="replace")[:_SHOWN_CHARACTERS]):
                click.echo(plain(f"  {line}").plain)


def _resend(config: Config, mended: TextIO) -> None:
    from hedgerow.history.read.options import count
    from hedgerow.operations.letters import enveloped, parse_letters
    from hedgerow.operations.orders import deliver

    try:
        letters = parse_letters(config, mended)
    except UnicodeDecodeError:
        raise HedgerowError(f"{mended.name} is not UTF-8: save it as that") from None
    done = f"The workers took {count(len(letters), 'event')}."
    click.echo(deliver(config, list(enveloped(config, letters))).confirm(done) if letters else "Nothing to send.")
