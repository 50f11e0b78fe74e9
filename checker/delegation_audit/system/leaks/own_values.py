"""The secrets in this process's environment, as a command may print them."""

import base64
import json
import os
import re
from collections.abc import Collection, Iterator
from urllib.parse import quote

from delegation_audit.system.leaks.names import could_be_secret, is_secret_name

SHORTEST = 8  # a shorter value would be found in any log, by chance
_SHORTEST_PART = 16
_URL_PASSWORD = re.compile(r"[\w+:]+://[^/:@]*:([^/]+)@")


def own_values(also: Collection[str] = ()) -> dict[bytes, str]:
    """Each spelling of each secret value, with its variable's name. Those named in `also` count whatever they hold."""
    spellings: dict[bytes, str] = {}
    for name, value in sorted(os.environ.items()):
        if name in also or (is_secret_name(name) and could_be_secret(value)):
            spellings |= dict.fromkeys(_spellings(value.strip()), name)
        elif (url := _URL_PASSWORD.match(value)) and could_be_secret(url[1]):
            spellings |= dict.fromkeys(_spellings(url[1]), name)
    return spellings


def _spellings(value: str) -> Iterator[bytes]:
    """A value of several lines is sought line by line."""
    data = os.fsencode(value)
    if len(data) < SHORTEST:
        return
    if b"\n" in data:
        lines = (line.strip() for line in data.splitlines())
        yield from (line for line in lines if len(line) >= _SHORTEST_PART and not line.startswith(b"-----"))
    else:
        yield from (data, quote(data, safe="").encode(), repr(data)[2:-1].encode())
    yield json.dumps(value)[1:-1].encode()
    # Base64 spells it in one of three ways, by what stands before it. The ends depend on the neighbours.
    for skipped in range(3):
        whole_groups = data[skipped : len(data) - (len(data) - skipped) % 3]
        if len(whole_groups) >= SHORTEST:
            yield base64.b64encode(whole_groups)
