class StackError(Exception):
    """A service cannot be installed or started. The message says why."""
