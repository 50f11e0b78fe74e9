"""Whether a command would sign with a key that the policy lists for a person."""

import os
from collections.abc import Iterator

from delegation_audit.errors import CannotCheck
from delegation_audit.guard.call import Denial, Signing
from delegation_audit.guard.options import UNKNOWN
from delegation_audit.journal.records.policy import Policy
from delegation_audit.store.policy import keys
from delegation_audit.system.git.repo import Repo

_FALSE = ("false", "no", "off", "0", "")
_SIGNS = "would sign with a key that the policy lists for a person"
_MOST_SIGNINGS = 100  # distinct ones in one call. Each may start git and read a key


def denials(repo: Repo, policy: Policy, signings: list[Signing]) -> Iterator[Denial]:
    """A denial for each of the signings that would use a person's key."""
    if not keys.has_people(policy):
        return
    for signing in signings[:_MOST_SIGNINGS]:
        begun_with = _key_of_unfinished_work(repo) if signing.resumes else None
        if begun_with is not None and _is_listed(repo, signing._replace(key=begun_with), policy):
            yield Denial(f"`{signing.command}` was begun with signing on, and {_SIGNS}", "Ask a person to finish it.")
        signs = not signing.only_if or any(_is_on(repo, signing, name) for name in signing.only_if)
        if signs and _is_listed(repo, signing, policy):
            yield Denial(f"`{signing.command}` {_SIGNS}", _unsigned(signing.command))
    if len(signings) > _MOST_SIGNINGS:
        raise CannotCheck(f"the command may sign in over {_MOST_SIGNINGS} ways")


def _unsigned(command: str) -> str:
    program, _, name = command.partition(" ")
    if program != "git":
        return "Say what you need signed and why, and ask a person."
    if name == "tag":
        way = "`git -c tag.gpgSign=false -c tag.forceSignAnnotated=false tag ...`, with no -s or -u"
    else:
        way = f"`git -c commit.gpgSign=false {name} ...`, with no -S"
    return f"Run it unsigned: {way}. If it needs a person's signature, ask a person."


def _setting(repo: Repo, signing: Signing, name: str, kind: str | None = None) -> str:
    """A git setting as the command would see it: from its command line, or else from git's config."""
    given = dict(signing.settings)
    return given[name.lower()] if name.lower() in given else repo.config(name, kind) or ""


def _is_on(repo: Repo, signing: Signing, name: str) -> bool:
    return _setting(repo, signing, name, "bool").lower() not in _FALSE


def _is_listed(repo: Repo, signing: Signing, policy: Policy) -> bool:
    """Whether a signing would use a listed key.

    A key that cannot be known without running a command counts as listed.
    """
    form = _setting(repo, signing, "gpg.format") or "openpgp"
    key = signing.key or _setting(repo, signing, "user.signingKey")
    if (form == "openpgp" or UNKNOWN in form) and policy.pgp_committers:
        named = key or _committer(repo, signing)
        if UNKNOWN in named or any(keys.names_pgp_key(named, listed) for listed in policy.pgp_committers):
            return True
    return (form == "ssh" or UNKNOWN in form) and _is_listed_for_ssh(repo, signing, key, keys.of_people(policy))


def _committer(repo: Repo, signing: Signing) -> str:
    """The committer's email address, by which gpg finds a key when none is named.

    Git also gives gpg the committer's name, but the address is enough here.
    """
    addresses = (_setting(repo, signing, name) for name in ("committer.email", "user.email"))
    return os.environ.get("GIT_COMMITTER_EMAIL") or next(filter(None, addresses), os.environ.get("EMAIL", UNKNOWN))


def _is_listed_for_ssh(repo: Repo, signing: Signing, key: str, listed: list[keys.PublicKey]) -> bool:
    if not listed:
        return False
    if not key:
        return bool(_setting(repo, signing, "gpg.ssh.defaultKeyCommand"))
    return UNKNOWN in key or keys.find_listed(key, listed, repo.top) is not None


def _key_of_unfinished_work(repo: Repo) -> str | None:
    """The key that a rebase or a series of picks began with, and keeps. Empty for the configured key."""
    rebase = f"{repo.git_dir}/rebase-merge/gpg_sign_opt"
    if os.path.isfile(rebase):
        with open(rebase, errors="replace") as file:
            return file.readline(4096).strip().removeprefix("-S")
    picks = f"{repo.git_dir}/sequencer/opts"
    if os.path.isfile(picks):
        values = repo.fields("config", "-z", "--file", picks, "options.gpg-sign", allow=(1,))
        return values[0] if values else None
    return None
