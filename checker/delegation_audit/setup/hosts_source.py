"""Where this installation of delegation-audit came from, so that CI can install the same commit."""

import json
import re
from importlib import metadata
from typing import NamedTuple
from urllib.parse import urlsplit

_SCP_LIKE = re.compile(r"(?:[^/@]+@)?([^/:]+):(?!//)(.*)")
_PLAIN = re.compile(r"[\w.-]+(?::\d+)?(?:/[\w.~-]+)+", re.ASCII)
_COMMIT = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")


class Address(NamedTuple):
    """A git URL, without its user and password. A folder on this machine has no server."""

    server: str = ""
    path: str = ""
    https_port: int | None = None

    @property
    def location(self) -> str:
        port = f":{self.https_port}" if self.https_port else ""
        return f"{self.server}{port}/{self.path}"


class Source(NamedTuple):
    """The git repository and the commit from which delegation-audit was installed."""

    address: Address
    commit: str


def address_of(url: str) -> Address:
    if short := _SCP_LIKE.fullmatch(url):
        return Address(short[1].lower(), short[2].strip("/"))
    try:
        parts = urlsplit(url)
        return Address(parts.hostname or "", parts.path.strip("/"), parts.port if parts.scheme == "https" else None)
    except ValueError:
        return Address()


def installed_source() -> Source | None:
    """Where this installation came from. None unless that is a git server, from which CI can fetch the same commit."""
    try:
        origin = json.loads(metadata.distribution("delegation-audit").read_text("direct_url.json") or "{}")
        address, commit = address_of(origin["url"]), origin["vcs_info"]["commit_id"]
        if origin["vcs_info"]["vcs"] != "git" or "subdirectory" in origin:
            return None
        return Source(address, commit) if _PLAIN.fullmatch(address.location) and _COMMIT.fullmatch(commit) else None
    except (metadata.PackageNotFoundError, ValueError, KeyError, TypeError):
        return None
