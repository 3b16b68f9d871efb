"""An event's fields as people type them."""

import re
from collections.abc import Iterable
from contextlib import suppress

import click
import msgspec

TIMEOUT_S = 10  # Someone is waiting at a terminal.


def parse_label(text: str) -> str | int:
    """A target or a horizon. "01" stays text, since it is another horizon than 1."""
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text) else text


def parse_forecasts(pairs: Iterable[str]) -> dict[str, object]:
    forecasts: dict[str, object] = {}
    for pair in pairs:
        expert, text = found.groups() if (found := re.fullmatch(r"(.+?)=(\s*\{.*|[^=]+)", pair, re.S)) else ("", "")
        if isinstance(forecast := _parse_value(text), str):
            mend = """write it like gam=71200.5, gam=null or 'gam={"0.1": 610, "0.9": 690}'"""
            raise click.UsageError(f"{pair!r} is not EXPERT=FORECAST: {mend}")
        if expert in forecasts:
            raise click.UsageError(f"the expert {expert!r} is given twice")
        forecasts[expert] = forecast
    return forecasts


def parse_forecast(text: str) -> object:
    if isinstance(forecast := _parse_value(text), str):
        raise click.UsageError(
            f"""{text[:50]!r} is no forecast: write it like 71200.5, null or {{"0.1": 610, "0.9": 690}}"""
        )
    return forecast


def parse_outcome(text: str) -> object:
    if re.fullmatch(r"[-+]?[0-9][0-9.]*([, ][0-9.]+)+", text):
        raise click.UsageError(f"""write a number like 70950.5, with no comma or space, or a class like '"{text}"'""")
    return _parse_value(text)


def _parse_value(text: str) -> object:
    """A number, else JSON, else the text itself."""
    with suppress(ValueError):
        return float(text)
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(text)
    return text
