"""A quick look at an event: whether it is a curve, which has `targets` and no `target`, and whose it is."""

from typing import Any

import msgspec

from hedgerow.events.types import Name

_NULL = msgspec.Raw(b"null")


class _Form(msgspec.Struct):
    target: msgspec.Raw = _NULL
    targets: msgspec.Raw = _NULL


class Addressed(msgspec.Struct, gc=False):
    """The stream of a single event. A curve fails to decode as this."""

    stream: Name
    targets: None = None


_decode_form = msgspec.json.Decoder(_Form).decode


def is_curve(fields: dict[str, Any]) -> bool:
    return fields.get("target") is None and fields.get("targets") is not None


def is_curve_json(text: bytes) -> bool:
    try:
        form = _decode_form(text)
    except (ValueError, RecursionError):
        return b'"targets"' in text  # It is neither, and this only chooses the words of its rejection.
    return form.target == _NULL and form.targets != _NULL
