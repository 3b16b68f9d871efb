"""Record the runs, and find where one differs."""

import json
from fnmatch import fnmatchcase
from itertools import zip_longest
from pathlib import Path

import click

from tests.recorded.runs import DIGESTS, QUICK, RUNS, recorded, tape_of

FOLDER = click.Path(file_okay=False, path_type=Path)
SHOWN = 300  # Characters, on each side of a difference.


@click.group()
def main():
    """Each command takes runs' names, patterns such as 'limit-*', or `quick`. With none, it takes every run."""


def _chosen(patterns):
    patterns = QUICK if patterns == ("quick",) else patterns or ["*"]
    if names := [name for name in RUNS if any(fnmatchcase(name, pattern) for pattern in patterns)]:
        return names
    raise click.UsageError(f"no such run: choose from {', '.join(RUNS)}")


@main.command()
@click.argument("folder", type=FOLDER)
@click.argument("patterns", nargs=-1)
@click.option("--record", is_flag=True, help="Also replace the runs' digests. Do so only under release 0.2.")
def dump(folder, patterns, record):
    """Write the runs in full, as FOLDER/RUN/KIND.txt. Each line starts with its step."""
    digests = recorded()
    for name in _chosen(patterns):
        tape = tape_of(name)
        digests[name] = tape.digests()
        (folder / name).mkdir(parents=True, exist_ok=True)
        for kind, lines in tape.lines().items():
            (folder / name / f"{kind}.txt").write_text("".join(f"{line}\n" for line in lines))
    if record:
        rows = [f"{json.dumps(name)}: {json.dumps(digests[name])}" for name in RUNS if name in digests]
        DIGESTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")


@main.command()
@click.argument("patterns", nargs=-1)
@click.option("--against", type=FOLDER, help="A dump of release 0.2, in which to find each first difference.")
@click.option("--ignore", multiple=True, help="A kind of output that may differ, such as `stored`.")
def check(patterns, against, ignore):
    """Say which kinds of output differ from the record."""
    names, digests, failed = _chosen(patterns), recorded(), set()
    for name in names:
        tape = tape_of(name)
        for kind in sorted({kind for kind, _ in tape.digests().items() ^ digests[name].items()} - set(ignore)):
            failed.add(name)
            click.echo(f"{name}: {kind} differ")
            if against:
                path = against / name / f"{kind}.txt"
                _show_first(path.read_text().splitlines() if path.exists() else [], tape.lines().get(kind, []))
    click.echo(f"{len(names) - len(failed)} of {len(names)} runs match")
    raise SystemExit(bool(failed))


def _show_first(before, now):
    for number, pair in enumerate(zip_longest(before, now, fillvalue="(nothing)"), 1):
        if pair[0] != pair[1]:
            column = next(place for place, (old, new) in enumerate(zip_longest(*pair)) if old != new)
            click.echo(f"  line {number}, column {column + 1}, of: {pair[0][:80]}")
            for label, line in zip(("was", "now"), pair, strict=True):
                click.echo(f"  {label}: {line[max(column - SHOWN, 0) : column + SHOWN]}")
            return


main()
