"""Which host a repository is on, and the CI files that it needs there. Nothing here writes."""

import os
from collections.abc import Sequence

from delegation_audit.errors import CannotCheck
from delegation_audit.setup import hosts_github, hosts_gitlab
from delegation_audit.setup.hosts_programs import programs_called
from delegation_audit.setup.hosts_source import address_of, installed_source
from delegation_audit.setup.hosts_template import CiFiles, Project
from delegation_audit.store.policy import choice
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote

_FILES_OF = {"github": hosts_github.ci_files, "gitlab": hosts_gitlab.ci_files}
_SIGNS = {"github": ".github/workflows", "gitlab": ".gitlab-ci.yml"}
# These read .github/workflows too, and have neither GitHub's rulesets nor its artifacts.
_OTHER_HOSTS = frozenset(("bitbucket", "codeberg", "forgejo", "gitea"))


def host_of(repo: Repo) -> str | None:
    """The repository's host: `github`, `gitlab` or None.

    The name of the remote's server decides. Failing that the CI files do, if only one host has any.
    """
    server = _server_of(repo)
    words = set(server.replace("-", ".").split("."))
    if "github" in words or server.endswith(".ghe.com"):
        return "github"
    if "gitlab" in words:
        return "gitlab"
    if words & _OTHER_HOSTS:
        return None
    hosts = [host for host, path in _SIGNS.items() if os.path.exists(os.path.join(repo.top, path))]
    return hosts[0] if len(hosts) == 1 else None


def ci_files(
    repo: Repo,
    host: str,
    default_branch: str,
    owner_email: str | None,
    has_witness: bool,
    protects: bool,
    commands: Sequence[str] = (),
) -> CiFiles:
    """The CI files that the work tree lacks, and the steps for a person.

    `has_witness` and `protects` say whether the policy has [witness] and [protect]. `commands` are its set-up and
    checks.
    """
    if host not in _FILES_OF:
        raise CannotCheck(f"there are no CI files for {host}: choose {' or '.join(_FILES_OF)}")
    branch = default_branch.removeprefix("refs/heads/")
    protect = choice.or_defaults(lambda: choice.on_disk(repo.top)).protect
    source, open_tags = installed_source(), protect.open_tags if protect else ()
    programs = programs_called(commands)
    project = Project(
        repo.top, _server_of(repo), branch, owner_email, has_witness, protects, source, open_tags, programs
    )
    return _FILES_OF[host](project)


def _server_of(repo: Repo) -> str:
    remote = default_remote(repo)
    return address_of(repo.text("remote", "get-url", "--", remote)).server if remote else ""
