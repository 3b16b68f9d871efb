"""Prints a look-up's answer with its age."""

import click
import msgspec

from hedgerow.storage.freshness import with_age


def print_json(answer: object, age_s: float | None) -> None:
    click.echo(msgspec.json.encode(with_age(answer, age_s)))


def print_age(age_s: float | None) -> None:
    """Follow a table with its age, on stderr, so that a program which reads the table is not disturbed."""
    click.echo("Age: unknown" if age_s is None else f"Age: {age_s:,.1f} s", err=True)
