"""TOML, within our limits."""

import re

from delegation_audit.journal.records import limits
from delegation_audit.journal.records.documents import Json

# Each ends at the end of the text at the latest, so that no part of it is scanned twice.
_STRING_OR_COMMENT = (
    r'"""(?:[^"\\]++|\\.?|"(?!""))*+(?:"{3,5}|\Z)'
    r"|'''.*?(?:'{3,5}|\Z)"
    r'|"(?:[^"\\\n]++|\\.?)*+"?'
    r"|'[^'\n]*+'?"
    r"|#[^\n]*+"
)
_LONG_KEY = rf"\.(?:[^.,=\n]*+\.){{{limits.NESTING}}}"


def check_keys(text: str) -> None:
    """Refuses a dotted key that nests too deep. A parser's time and memory grow with the square of its length."""
    if any(line.count(".") > limits.NESTING for line in text.split("\n")):
        bare = re.sub(_STRING_OR_COMMENT, "_", text, flags=re.DOTALL)
        if re.search(_LONG_KEY, bare):
            raise limits.too_deep()


def load_toml(data: bytes) -> Json:
    """Parses TOML, within our limits on size and nesting. Raises ValueError."""
    import tomllib  # a hook in a repository with no policy does not pay for it

    limits.check_size(len(data), limits.DOCUMENT)
    text = data.decode("utf-8-sig")
    check_keys(text)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise limits.too_deep() from None
    limits.check_nesting(document)
    return document
