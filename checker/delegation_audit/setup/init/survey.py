"""What a repository already uses. Nothing is written, and no remote is asked."""

import os
import re
from typing import NamedTuple

from delegation_audit.actions.approve.signing import APPROVAL_KEY
from delegation_audit.setup import hosts, hosts_github, hosts_gitlab
from delegation_audit.setup.init import prettier
from delegation_audit.setup.init.projects import Folder, Projects, projects_in
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote

_SIGNS_OF_AGENTS = {
    "claude": (".claude", "CLAUDE.md"),
    "codex": (".codex",),
    "copilot": (".github/copilot", ".github/copilot-instructions.md", ".github/hooks"),
    "cursor": (".cursor", ".cursorrules"),
    "gemini": (".gemini", "GEMINI.md"),
}


class Survey(NamedTuple):
    """What `init` found in a repository, from which it takes its defaults."""

    default_ref: str
    agents: list[str]
    url: str | None
    host: str | None
    projects: Projects
    uses_prettier: bool
    key: str | None  # the SSH key that git's config names for signing
    email: str | None

    @property
    def default_branch(self) -> str:
        return self.default_ref.removeprefix("refs/heads/")


def survey(repo: Repo) -> Survey:
    default, url = default_branch_seen_from(repo), _url(repo)
    agents = [name for name, signs in _SIGNS_OF_AGENTS.items() if any(_has(repo, sign) for sign in signs)]
    top = Folder(repo.top, _files(repo))
    return Survey(
        default_ref=default.ref if default else repo.branch or "refs/heads/main",
        agents=agents,
        url=url,
        host=_host(repo, url),
        projects=projects_in(top),
        uses_prettier=prettier.may_be_used(top),
        key=_signing_key(repo),
        email=repo.config("user.email"),
    )


def _url(repo: Repo) -> str | None:
    """The default remote's URL, with no password or token. A relative path is made absolute."""
    remote = default_remote(repo)
    url = repo.config(f"remote.{remote}.url") if remote else None
    if url is None:
        return None
    if ":" not in url.partition("/")[0]:
        return os.path.normpath(os.path.join(repo.top, os.path.expanduser(url)))
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def _host(repo: Repo, url: str | None) -> str | None:
    """The host whose CI files the project needs. None for a plain server.

    Unless our own CI file is there, a remote that is named by a path on its disk is a plain server, whatever CI files
    the project came with.
    """
    for host, path in (("github", hosts_github.WORKFLOW), ("gitlab", hosts_gitlab.JOBS)):
        if _has(repo, path):
            return host
    is_plain = url is not None and re.match(r"/|file://|(?![^/]*(?:github|gitlab))[^/]*:[/~](?!/)", url) is not None
    return None if is_plain else hosts.host_of(repo)


def _has(repo: Repo, path: str) -> bool:
    return os.path.exists(f"{repo.top}/{path}")


def _files(repo: Repo) -> set[str]:
    """The files that git has or would add. A library may ignore its lock file."""
    return set(repo.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard"))


def _signing_key(repo: Repo) -> str | None:
    commit_key = repo.config("user.signingKey") if repo.config("gpg.format") == "ssh" else None
    return repo.config(APPROVAL_KEY) or commit_key
