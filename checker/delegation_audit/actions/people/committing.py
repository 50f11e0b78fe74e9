"""The commands with which a person commits a change of the policy, or of the other control files.

A key is named on the command line and never in git's config, where it would sign an agent's commits too.
"""

import glob
import os
import shlex
from collections.abc import Iterator, Sequence

from delegation_audit.actions.approve.signing import APPROVAL_KEY
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import COMMITTER
from delegation_audit.store.policy import keys
from delegation_audit.store.policy.default_branch import default_branch_seen_from
from delegation_audit.store.policy.timeline import PolicyTimeline
from delegation_audit.system.git.repo import Repo


def in_force(repo: Repo) -> Policy:
    """The policy under which the commit will be judged: the default branch's, or else HEAD's.

    If neither protects a ref, it is the default policy.
    """
    branch = default_branch_seen_from(repo)
    tips = [branch.tip if branch else None, repo.head.id if repo.head else None]
    policies = (PolicyTimeline(repo, tip).last_sound() for tip in tips if tip)
    return next((policy for policy in policies if policy.protect), Policy())


def commit_commands(repo: Repo, paths: Sequence[str], message: str, hints: Sequence[str] = ()) -> list[str]:
    """The commands that commit these paths and no others, signed if a ref is protected.

    They work in the current folder. `hints` are files that may hold the committer's key.
    """
    policy = in_force(repo)
    commands, commit = [shlex.join([*git_add(repo, paths), "--", *paths])], ["commit"]
    if policy.protect:
        settings = _signing_settings(repo, policy, hints)
        if settings is None:
            commands.append("# No key of a committer was found here. Git signs with gpg.format and user.signingKey.")
        commit = [*(settings or ()), "commit", "-S"]
    return [*commands, shlex.join([*_git(repo), *commit, "-m", message, "--", *paths])]


def git_add(repo: Repo, paths: Sequence[str]) -> list[str]:
    """The words before these paths in a command that adds them, even if git ignores one."""
    force = ["-f"] if repo.text("check-ignore", "--", *paths, allow=(1, 128)) else []
    return [*_git(repo), "add", *force]


def _git(repo: Repo) -> list[str]:
    """The words that start git so that it takes paths from the top, whichever the current folder is."""
    return ["git"] if os.path.realpath(".") == repo.top else ["git", "-C", repo.top]


def uncommitted(repo: Repo, paths: Sequence[str]) -> list[str]:
    """The paths, among those given, whose files differ from HEAD's. Ignored files count too."""
    if not paths:
        return []
    options = "--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignored"
    rows = repo.fields("--no-optional-locks", "--literal-pathspecs", "status", *options, "--", *paths)
    return [row[3:] for row in rows if os.path.lexists(f"{repo.top}/{row[3:]}")]


def with_links(repo: Repo, path: str) -> list[str]:
    """What to commit for a path from the top: each link on the way, and the file where it really is."""
    paths, walked = [], repo.top
    for name in path.split("/"):
        walked = os.path.join(os.path.realpath(walked), name)
        if os.path.islink(walked):
            paths.append(walked)
    inside = [found for found in (*paths, os.path.realpath(walked)) if found.startswith(f"{repo.top}/")]
    return [os.path.relpath(found, repo.top) for found in inside]


def _signing_settings(repo: Repo, policy: Policy, hints: Sequence[str]) -> list[str] | None:
    """The options that make git sign with a committer's key.

    Empty where git's own settings will do, and None where no committer's key is found.
    """
    listed = keys.of_role(policy, COMMITTER)
    own = repo.config("user.signingKey")
    if own and repo.config("gpg.format") == "ssh" and keys.find_listed(own, listed, repo.top):
        return []
    for setting in _candidates(repo, hints):
        if keys.find_listed(setting, listed, repo.top):
            return ["-c", "gpg.format=ssh", "-c", f"user.signingKey={setting}"]
    return [] if policy.pgp_committers and repo.config("gpg.format") in (None, "openpgp") else None


def _candidates(repo: Repo, hints: Sequence[str]) -> Iterator[str]:
    yield from filter(None, (repo.config("user.signingKey"), repo.config(APPROVAL_KEY)))
    yield from hints
    for public in sorted(glob.glob(f"{glob.escape(os.path.expanduser('~/.ssh'))}/*.pub")):
        if os.path.isfile(public.removesuffix(".pub")):
            yield public.removesuffix(".pub")
    yield from (f"key::{key.line}" for key in keys.in_ssh_agent())
