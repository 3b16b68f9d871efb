"""Two online spam filters whose experts are words: weighted majority, and its sparse form, Winnow.

python examples/spam_filter.py messages.csv
"""

import csv
import gzip
import io
import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import click
from bs4.dammit import UnicodeDammit

from hedgerow import Combiner, LearnerReport

DICTIONARY_SIZE = 1024  # The most experts that a learner holds.
FACTOR = 1.1  # By which Winnow moves a weight. Near 1, no single word drowns out the rest of a message.
BIAS = ""  # A word that is in every message, and that no message can spell.
USUAL_SPAM_LABELS = ("spam", "1", "true", "yes")


class Message(NamedTuple):
    is_spam: bool
    words: frozenset[str]


def choose_dictionary(messages: Iterable[Message]) -> list[str]:
    """The words that are in the most messages. No label is looked at."""
    counts = Counter(word for message in messages for word in message.words)
    return sorted(counts, key=lambda word: (-counts[word], word))[:DICTIONARY_SIZE]


def weighted_majority(messages: Iterable[Message], dictionary: Sequence[str], eta: float) -> LearnerReport:
    """Every word of the dictionary votes on every message: spam if it is there, and not spam if it is not."""
    combiner = Combiner("weighted_majority", loss="zero_one", eta=eta)
    for number, message in enumerate(messages):
        combiner.advise(number, {word: 1.0 if word in message.words else -1.0 for word in dictionary})
        combiner.observe(number, 1 if message.is_spam else -1)
    return combiner.report()


class Winnow:
    """Balanced Winnow. Only the words of a message vote, so the size of the vocabulary costs no time.

    A word has a weight for spam, FACTOR ** lean, and one against, FACTOR ** -lean. A mistake moves its lean by 1.
    """

    def __init__(self) -> None:
        self.leans: Counter[str] = Counter()

    def is_spam(self, words: frozenset[str]) -> bool:
        leans = [self.leans[word] for word in (BIAS, *words)]
        largest = max(map(abs, leans))  # Taken out of every exponent, so that no weight overflows.
        return math.fsum(FACTOR ** (lean - largest) - FACTOR ** (-lean - largest) for lean in leans) > 0

    def learn(self, message: Message) -> bool:
        """Returns whether the message was misjudged."""
        mistaken = self.is_spam(message.words) != message.is_spam
        if mistaken:
            self.leans.update(dict.fromkeys((BIAS, *message.words), 1 if message.is_spam else -1))
        return mistaken


def read_messages(path: Path, spam_label: str | None = None) -> list[Message]:
    rows = list(_rows(_text(path)))
    labels = {label: line for line, label, _ in reversed(rows)}
    if len(labels) > 2:
        found = ", ".join(
            f"{label[:40]!r} on line {labels[label]}" for label in sorted(labels, key=labels.__getitem__)[:3]
        )
        raise ValueError(f"there must be two labels, one for spam and one for the rest, but it has {found}")
    if not any(words for _, _, words in rows):
        raise ValueError("it has no message with a word in it")
    spam = labels.keys() & ([spam_label.casefold()] if spam_label else USUAL_SPAM_LABELS)
    if len(spam) != 1:
        raise ValueError(f"its labels are {sorted(labels)}: say which of them means spam, with --spam-label")
    return [Message(label in spam, words) for _, label, words in rows]


def _text(path: Path) -> str:
    content = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    text = UnicodeDammit(content, user_encodings=["utf-8", "cp1252"]).unicode_markup
    return unicodedata.normalize("NFKC", text or "")


def _rows(text: str) -> Iterable[tuple[int, str, frozenset[str]]]:
    """Each message's line, label and words."""
    lines = io.StringIO(text, newline=None)
    header_line, separator, names = _header(lines)
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                row = dict(zip(names, cells, strict=False))
                if not row.get("label", "").strip() or "text" not in row or any(cells[len(names) :]):
                    raise csv.Error(f"it needs a label and a text, in quotes if the text holds {separator!r}")
                yield line, row["label"].strip().casefold(), frozenset(re.findall(r"\w{1,256}", row["text"].casefold()))
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}") from None


def _header(lines: Iterable[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines, start=1):
        for separator in ",;\t|":
            names = [name.strip().strip('"').casefold() for name in line.split(separator)]
            if "label" in names and "text" in names:
                return number, separator, names
    raise ValueError("it needs a header that names the columns `label` and `text`")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--eta", default=0.5, show_default=True, type=click.FloatRange(1e-6, 0.5), help="Of weighted majority.")
@click.option("--spam-label", help=f"The label that means spam, if it is none of: {', '.join(USUAL_SPAM_LABELS)}.")
def main(file: Path, eta: float, spam_label: str | None) -> None:
    """Judge each message of a label,text FILE before learning its label, and count the mistakes."""
    try:
        messages = read_messages(file, spam_label)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise click.ClickException(f"{file}: {error}") from None
    report = weighted_majority(messages, choose_dictionary(messages), eta)
    best_word = min(report.experts, key=lambda word: report.experts[word].loss)
    fewest = report.experts[best_word].loss
    assert report.regret_bound is not None  # Every word votes on every message, and each label comes at once.
    mistakes = {
        "never saying spam": sum(message.is_spam for message in messages),
        f"the best word, {best_word!r}": fewest,
        f"weighted majority of {len(report.experts):,} words": report.loss,
        "  its bound": fewest + report.regret_bound,
        "Winnow": sum(map(Winnow().learn, messages)),
    }
    click.echo(f"Mistakes on {len(messages):,} messages")
    for name, count in mistakes.items():
        click.echo(f"{name:<36}{int(count):>8,}{count / len(messages):>8.1%}")


if __name__ == "__main__":
    main()
