"""Where the rest of a checkout is fetched from, and whether the witness's credentials go with the request."""

import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import without_credentials

# What tells git how to reach a remote and who is asking.
_TRANSPORT_SETTINGS = r"^((http|credential|url|protocol|ssh|safe)\.|lfs\.url$|core\.(sshcommand|askpass|gitproxy)$)"
_TRANSPORT_VARIABLES = re.compile(r"GIT_(SSH|SSL|PROXY|HTTP|ASKPASS|EXEC_PATH)\w*")
_ANONYMOUS_VARIABLES = re.compile(r"(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|GIT_SSL_CA(INFO|PATH)")


class FetchSource(NamedTuple):
    """A URL to fetch from, and the variables that git gets for it, with or without credentials."""

    url: str | None  # None where there is nothing that we may ask
    env: Mapping[str, str]


def plain_env() -> dict[str, str]:
    """The variables for running git with none of the user's settings, and so with no hook, filter or credential."""
    return {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": os.devnull,  # or curl would look up the user's home, for its .netrc
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_TERMINAL_PROMPT": "0",
    }


def credentials_env(repo: Repo) -> dict[str, str]:
    """The variables that let git in another repository reach remotes as the witness's clone does."""
    env = {
        name: value
        for name, value in repo.env.items()
        if not name.startswith("GIT_") or _TRANSPORT_VARIABLES.fullmatch(name)
    }
    env = plain_env() | env | {"GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh"}
    settings = repo.fields("config", "-z", "--get-regexp", _TRANSPORT_SETTINGS, allow=(1,))
    for number, setting in enumerate(settings):
        key, has_value, value = setting.partition("\n")
        env[f"GIT_CONFIG_KEY_{number}"] = key
        env[f"GIT_CONFIG_VALUE_{number}"] = value if has_value else "true"
    return env | {"GIT_CONFIG_COUNT": str(len(settings))}


def anonymous(url: str) -> FetchSource:
    """The source for a URL that the change chose: over HTTP only, and with no credentials.

    SSH would offer the witness's keys, and a path would read its disk.
    """
    env = {name: value for name, value in os.environ.items() if _ANONYMOUS_VARIABLES.fullmatch(name)}
    env |= plain_env() | {"GIT_ALLOW_PROTOCOL": "http:https"}
    return FetchSource(without_credentials(url) if url.startswith(("http://", "https://")) else None, env)


def resolve_url(url: str, superproject: str) -> str:
    """A submodule's whole URL, from one that may be relative to its superproject's."""
    if not url.startswith(("./", "../")):
        return url
    base, separator = superproject.rstrip("/"), "/"
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            separator = "/" if "/" in base else ":"  # as in host:project.git
            base = base.rpartition(separator)[0]
    return base + separator + url
