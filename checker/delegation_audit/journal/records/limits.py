"""The sizes past which a record is refused unread."""

MIB = 1 << 20
LINE = 8 * MIB
DOCUMENT = 16 * MIB
SETTINGS = MIB  # a hook manager's configuration, or an agent's
EVENTS = 1024 * MIB
NESTING = 32
BAD_LINES = 1000
LISTED = 1000  # gate intents of one task, and a contract's command classes
PATTERN = 4096  # characters in a path or a glob
WILDCARDS = 256  # in one glob
GLOBS = 1000  # in one list
FROM_BRACES = 100_000  # paths that one document's braces stand for
PAIRS = 1_000_000  # of one contract's surface entries, where one starts as the other does; counted from both sides


class LimitExceeded(ValueError):
    """A record is past a limit. The message completes a sentence about the file: "... is larger than 16 MiB"."""

    def __init__(self, message: str, code: str = "other") -> None:
        super().__init__(message)
        self.code = code  # which limit it is, for a fingerprint


def check_size(size: int, limit: int) -> None:
    if size > limit:
        shown = f"{limit // MIB} MiB" if limit >= MIB else f"{limit >> 10} KiB"
        raise LimitExceeded(f"is larger than {shown}", "size")


def too_deep() -> LimitExceeded:
    return LimitExceeded(f"nests deeper than {NESTING} levels", "nesting")


def check_nesting(value: object) -> None:
    level = [value]
    for _ in range(NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    raise too_deep()
