"""The limits on what one tool call may cost to read. A short command can expand without end, so work is counted."""

from delegation_audit.errors import CannotCheck

MOST_PAYLOAD_BYTES = 32 << 20
MOST_COMMAND_CHARACTERS = 1 << 20
MOST_PATH_CHARACTERS = 4096  # the system opens no longer one

# Prices, relative to that of handling one character.
STEP, WORD, ENTRY = 400, 100, 20
_PATH, _FOLDER = 2000, 150
_TOTAL = 40_000_000


class Budget:
    """The work that is left for reading one call. Spending more than that raises CannotCheck."""

    def __init__(self) -> None:
        self._left = _TOTAL

    def spend(self, amount: int) -> None:
        self._left -= amount
        if self._left < 0:
            raise CannotCheck("the call expands to too much to read")

    def spend_on_path(self, path: str) -> None:
        """Pays for resolving a path. Each folder on the way is looked up, so the cost grows with depth and length."""
        self.spend(_PATH + path.count("/") * (_FOLDER + len(path) // 8))
