"""Which ref a name or a revision stands for."""

import re

from delegation_audit.errors import CannotCheck
from delegation_audit.store.policy.default_branch import DefaultBranch
from delegation_audit.system.git.repo import Commit, Repo

_HEADS = "refs/heads/"
_RULES = ["refs/{}", "refs/tags/{}", "refs/heads/{}", "refs/remotes/{}", "refs/remotes/{}/HEAD"]  # in git's order


def full_name(repo: Repo, ref: str) -> str:
    """A ref's full name, as the remote calls it.

    `origin/main` is main, or a check of it would find nothing protected, and pass.
    """
    remote, _, branch = ref.removeprefix("refs/remotes/").partition("/")
    if branch and not ref.startswith(_HEADS) and remote in repo.text("remote").split():
        named = repo.target_of(f"refs/remotes/{remote}/HEAD") if branch == "HEAD" else None
        return _HEADS + (named.removeprefix(f"refs/remotes/{remote}/") if named else branch)
    return ref if ref.startswith("refs/") else _HEADS + ref


def unambiguous(repo: Repo, revision: str) -> str:
    """The revision, with the full name of the ref that it starts with.

    Git takes a tag before a branch or a short id, and anyone may have pushed one. So a name with two meanings is
    refused. A full name, a full id and HEAD have only their own.
    """
    name = re.split(r"[~^:]|@\{", revision)[0]
    if name in ("", "HEAD", "@") or repo.objects.is_id(name) or "@{" in revision:
        return revision
    rules = ["{}"] if name.startswith("refs/") else _RULES
    candidates = [rule.format(name) for rule in rules]
    refs = repo.refs(*candidates)
    meanings = {ref: refs[ref] for ref in candidates if ref in refs}
    if name.startswith("refs/") and not meanings:
        raise CannotCheck(f"{name} is not a commit here: fetch it")
    if meanings and re.fullmatch("[0-9a-fA-F]{7,}", name):
        ids = repo.text("rev-parse", f"--disambiguate={name}").split()
        meanings |= {commit.id: commit.id for commit in map(repo.commit, ids) if commit}
    if len(meanings) > 1 and len(set(map(repo.commit, meanings.values()))) > 1:
        raise CannotCheck(f"{name} could be {' or '.join(meanings)}: give the one that you mean in full")
    return next(iter(meanings), name) + revision.removeprefix(name)


def refs_at(repo: Repo, revision: str, commit: Commit, default: DefaultBranch | None) -> list[str]:
    """The branches that a revision may stand for: the one that it names, or else those whose tip it is."""
    named = repo.text(
        "rev-parse", "--symbolic-full-name", "--verify", "--quiet", "--end-of-options", revision, allow=(1,)
    )
    if branch := _branch_name(named):
        return [branch]
    pointing = repo.text("for-each-ref", f"--points-at={commit.id}", "--format=%(refname)", _HEADS, "refs/remotes/")
    branches = filter(None, map(_branch_name, pointing.split()))
    return sorted(set(branches), key=lambda ref: (default is None or ref != default.ref, ref))


def _branch_name(ref: str) -> str | None:
    """The remote's name for a local or remote-tracking branch. None for any other ref."""
    if ref.startswith(_HEADS):
        return ref
    if ref.startswith("refs/remotes/") and not ref.endswith("/HEAD"):
        return _HEADS + ref.split("/", 3)[-1]
    return None
