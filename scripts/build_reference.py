"""Writes the manual's reference of commands, policy keys, metrics and limits: python scripts/build_reference.py

Each of the four pages has one generated part, between two marks. The rest of the page is written by hand.

Commands and metrics carry their own help text, so their parts come wholly from the source. For policy keys and limits,
the source gives the rows, with their types and values. The explanations link to other pages, so they are written in
the page, and are carried over. A new key or limit gets empty cells, and a test fails until they are filled.
"""

import inspect
import json
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import click
import msgspec

from hedgerow.cli.main import main
from hedgerow.engine.policy import Policy
from hedgerow.events import limits
from hedgerow.monitoring.catalogue import SECTIONS

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "reference"
START = "<!-- Generated: python scripts/build_reference.py -->"
END = "<!-- End of the generated part -->"

SHARED_OPTIONS = ("--config", "--kafka", "--redis", "--name")  # The page explains these once, at its top.


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in (header, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]])


def rows_by_name(text: str) -> dict[str, list[str]]:
    """The cells of each table row in the text, by the name in its first cell."""
    rows = [line[1:-1].split(" | ") for line in text.splitlines() if line.startswith("| `")]
    return {row[0].strip(" `"): [cell.strip().replace(r"\|", "|") for cell in row] for row in rows}


def commands(_old: str) -> str:
    context = click.Context(main)
    named = {name: found for name in main.list_commands(context) if (found := main.get_command(context, name))}
    index = [(f"[`{name}`](#hedgerow-{name})", command.get_short_help_str(200)) for name, command in named.items()]
    sections = [_command_section(name, command) for name, command in named.items()]
    return "\n\n".join([table(("Command", "Does"), index), *sections])


def _command_section(name: str, command: click.Command) -> str:
    usage = " ".join(command.collect_usage_pieces(click.Context(command)))
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    own = [(f"`{_spelling(each)}`", _option_help(each)) for each in options if each.opts[0] not in SHARED_OPTIONS]
    shared = [f"`{each.opts[0]}`" for each in options if each.opts[0] in SHARED_OPTIONS]

    parts = [f"## hedgerow {name}", f"```text\nhedgerow {name} {usage}\n```"]
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        if paragraph.startswith("\b\n"):  # Click's mark for lines that must not be wrapped: examples.
            paragraph = "```sh\n" + textwrap.dedent(paragraph.removeprefix("\b\n")) + "\n```"
        parts.append(paragraph)
    if own:
        parts.append(table(("Option", "Meaning"), own))
    if shared:
        parts.append(f"Shared options: {', '.join(shared)}.")
    return "\n\n".join(parts)


def _spelling(option: click.Option) -> str:
    flags = " / ".join(option.opts + option.secondary_opts)
    if option.is_flag:
        return flags
    if isinstance(option.type, click.Choice):
        return f"{flags} {'|'.join(option.type.choices)}"
    return f"{flags} {option.metavar or option.type.name.upper()}"


def _option_help(option: click.Option) -> str:
    return f"{option.help} Default: {option.default}." if option.show_default else option.help or ""


def policy_keys(old: str) -> str:
    written = rows_by_name(old)
    schemas = msgspec.json.schema_components([Policy])[1]["Policy"]["properties"]
    rows = []
    for field in msgspec.structs.fields(Policy):
        key = field.encode_name
        default = getattr(Policy(), field.name)
        spelled = "" if default in (None, (), {}) else f"`{json.dumps(default)}`"
        rows.append((f"`{key}`", _type_in_words(schemas[key]), spelled, written.get(key, [""])[-1]))
    return table(("Key", "Type", "Default", "Meaning"), sorted(rows))


def _type_in_words(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(_type_in_words(each) for each in schema["anyOf"] if each.get("type") != "null")
    if "enum" in schema:
        return "name"
    if schema["type"] == "array":
        if "maxItems" not in schema:
            return "list"
        most = schema["maxItems"]
        return f"list of {most}" if schema.get("minItems") == most else f"list of up to {most}"
    return {"object": "table", "string": "text"}.get(schema["type"], schema["type"])


def metrics(_old: str) -> str:
    parts = []
    for question, section in SECTIONS.items():
        rows = [(f"`{each.name}`", each.kind, ", ".join(each.labels), each.help) for each in section]
        parts += [f"## {question}", table(("Metric", "Type", "Labels", "Meaning"), rows)]
    return "\n\n".join(parts)


def limit_values(old: str) -> str:
    written = rows_by_name(old)
    rows = [
        (f"`{name}`", f"{value:,}", *written.get(name, ["", ""])[-2:])
        for name, value in vars(limits).items()
        if name.isupper()
    ]
    return table(("Limit", "Value", "What it counts", "Beyond it"), rows)


# Each function takes its page's old generated part, and returns the new one.
PARTS: dict[str, Callable[[str], str]] = {
    "commands.md": commands,
    "policy.md": policy_keys,
    "metrics.md": metrics,
    "limits.md": limit_values,
}


def generated_part(page: str) -> str:
    return page.partition(START)[2].partition(END)[0]


def build(name: str) -> str:
    """The page as it should be."""
    page = (FOLDER / name).read_text("utf-8")
    before, after = page[: page.index(START)], page[page.index(END) :]
    return f"{before}{START}\n\n{PARTS[name](generated_part(page))}\n\n{after}"


if __name__ == "__main__":
    for name in PARTS:
        (FOLDER / name).write_text(build(name), "utf-8")
