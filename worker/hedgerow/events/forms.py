"""Tells a curve from a single event: it has `targets`, and no `target`."""

from typing import Any

import msgspec

_NULL = msgspec.Raw(b"null")


class _Form(msgspec.Struct):
    target: msgspec.Raw = _NULL
    targets: msgspec.Raw = _NULL


_decode_form = msgspec.json.Decoder(_Form).decode


def is_curve(fields: dict[str, Any]) -> bool:
    return fields.get("target") is None and fields.get("targets") is not None


def is_curve_json(text: bytes) -> bool:
    try:
        form = _decode_form(text)
    except (ValueError, RecursionError):
        return b'"targets"' in text  # It is neither, and this only chooses the words of its rejection.
    return form.target == _NULL and form.targets != _NULL
