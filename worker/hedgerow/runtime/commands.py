"""Operators' commands. They come through the inbox, so that a partition's owner is the only writer of its state."""

from hedgerow.engine import loading
from hedgerow.engine.engine import Engine
from hedgerow.engine.events import RejectedError
from hedgerow.runtime.envelope import Kind


def obey(engine: Engine, kind: Kind, value: bytes) -> None:
    if kind == "reset":
        loading.reset(engine, value.decode(errors="replace"))
    elif kind == "delete":
        loading.delete(engine, value.decode(errors="replace"))
    else:
        raise RejectedError("malformed", f"unknown command {kind!r}")
