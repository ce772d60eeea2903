"""Errors whose message is meant for the analyst. Anything else that is raised is a bug."""


class Error(Exception):
    """Bad usage or unusable input."""

    status = 2


class NotKnown(Error):
    """The question is fine, but the trace does not hold the answer."""

    status = 1


class LaunchError(Error):
    """`record` could not run its command. The statuses are those of env(1)."""

    def __init__(self, message: str, status: int = 125) -> None:
        super().__init__(message)
        self.status = status


class Cancelled(Exception):
    """The analyst stopped the work."""


def explain(error: Error | OSError | MemoryError) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "there is not enough memory" if isinstance(error, MemoryError) else str(error)
