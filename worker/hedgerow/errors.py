"""The errors that are meant for people."""


class HedgerowError(Exception):
    """Something that the user can mend. The message says what, and how."""


class ConfigError(HedgerowError, ValueError):
    """A setting is unknown, impossible, or would void a guarantee."""


class DiscardError(HedgerowError):
    """A change of policy would throw away something that is stored, and has not been accepted."""

    def __init__(self, discards: str) -> None:
        super().__init__(
            f"these policies would discard what is stored. {discards}. Check that --config names the "
            "deployment's file. If the change is meant, run `hedgerow run --accept-policy-change` once"
        )
        self.discards = discards


class UnsoundError(HedgerowError):
    """Stored records that no worker can have written."""


class NotFoundError(HedgerowError, LookupError):
    """A look-up names a stream, a horizon or a round that is not there."""
