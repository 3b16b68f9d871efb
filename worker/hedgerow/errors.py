"""The errors that are meant for people."""


class HedgerowError(Exception):
    """Something that the user can mend. The message says what, and how."""


class ConfigError(HedgerowError, ValueError):
    """A setting is unknown, impossible, or would void a guarantee."""


class UnsoundError(HedgerowError):
    """Stored records that no worker can have written."""


class NotFoundError(HedgerowError, LookupError):
    """A look-up names a stream, a horizon or a round that is not there."""
