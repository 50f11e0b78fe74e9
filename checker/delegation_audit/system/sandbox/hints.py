"""Which key of the policy, or which flag, would help a command that failed for want of what the sandbox withholds."""

import os
import re
from collections.abc import Collection, Iterator

from delegation_audit.journal.records.documents import clip
from delegation_audit.system.sandbox.mounts import Mounts

_NO_NETWORK = re.compile(
    r"\b(?:network is unreachable|network (?:connectivity is|was) disabled|in name resolution|"
    r"name or service not known|(?:could not|couldn't|unable to) (?:resolve (?:host(?:name)?|proxy)|connect)|"
    r"connection refused|no such host|unknown ?host(?:exception)?|ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b",
    re.IGNORECASE,
)
_NO_FILE = re.compile(r"\b(?:no such file|not found|not exist|can(?:not|'t) (?:find|open|cd)|ENOENT)\b", re.IGNORECASE)
_ABSOLUTE_PATH = re.compile(r"(?<![\w./])(?:/[\w.+@-]+)+")
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
_MOST_PATHS = 3


def hints_for(command: str, output: str, had_network: bool, mounts: Mounts, passed: Collection[str]) -> Iterator[str]:
    """The hints for a command that failed with this output. `passed` are the names that --env gave."""
    unused_proxies = [name for name in _PROXY_VARIABLES if os.environ.get(name) and name not in passed]
    if not had_network and _NO_NETWORK.search(output):
        yield (
            "checks have no network. If this one needs it, ask a person to fetch what it needs in `setup`, "
            "or to set `network = true`, under [witness] in the policy"
        )
    if had_network and unused_proxies and _NO_NETWORK.search(output):
        options = " ".join(f"--env {name}" for name in unused_proxies)
        yield f"the witness's proxy settings are not passed on. If they hold no secret, give `witness run` {options}"
    lines = [command, *filter(_NO_FILE.search, output.splitlines())]
    named = dict.fromkeys(path for line in lines for path in _ABSOLUTE_PATH.findall(line))
    withheld = [clip(path) for path in named if os.path.exists(path) and mounts.could_show(path)]
    if withheld:
        yield (
            f"the sandbox does not show {', '.join(withheld[:_MOST_PATHS])}. If the command needs that, and it holds "
            "no secret, ask a person to add it to `read_paths` under [witness] in the policy"
        )
