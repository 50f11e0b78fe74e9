"""The failures that end a command. Each becomes one line and an exit code."""


class CannotCheck(Exception):
    """Something could not be read or done, so there is no verdict. The message gives the cause and the fix."""

    exit_code = 2


class InvalidRequest(CannotCheck):
    """The writer was asked for an event that breaks its schema."""

    exit_code = 1


class Refused(CannotCheck):
    """The command declined to do what was asked, as when the writer's gate or a person says no."""

    exit_code = 5


class Moved(CannotCheck):
    """A plan or its ref changed while we were at work. Looking again will do."""

    def __init__(self) -> None:
        super().__init__("a plan changed while it was being read: try again")


def describe(error: Exception) -> tuple[str, int]:
    """The line and the exit code for anything that a command raises. No failure is a pass, or a traceback."""
    if isinstance(error, CannotCheck):
        return str(error), error.exit_code
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error), 2
    if isinstance(error, MemoryError):
        return "ran out of memory, so nothing was checked", 2
    return f"internal error, so nothing was checked: {type(error).__name__}: {error}", 2
