"""A checkout of one commit as a developer's clone has it: with history, tags, submodules and large files.

The witness's credentials go only to its own origin, and to URLs that the base names.
"""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from itertools import accumulate
from typing import IO, NamedTuple, cast

from delegation_audit.actions.witness.clone import ScratchClone, amend_with
from delegation_audit.actions.witness.large_files import fill_large_files
from delegation_audit.actions.witness.remotes import FetchSource, anonymous, credentials_env, resolve_url
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FOLDER, Files, join, lookup
from delegation_audit.system.git.repo import Commit, GitFailed, Repo
from delegation_audit.system.git.transfer import without_credentials
from delegation_audit.trust.formats.checks import EarlierFiles

_ORIGIN = "refs/remotes/origin/"
_MOST_NESTED = 8
_FETCH = ("fetch", "--quiet", "--no-write-fetch-head", "--no-recurse-submodules", "--update-shallow")


class _Repository(NamedTuple):
    """The top repository or a submodule, once its objects are there."""

    clone: ScratchClone
    commit: str
    base: str | None  # the commit whose .gitmodules and .lfsconfig are trusted
    remote: FetchSource
    local_git_dir: str | None  # the witness's own copy
    depth: int = 0
    put_back: Collection[str] = ()  # the paths that are as the base had them


def check_out(
    repo: Repo, commit: Commit, base: Commit | None, clone: ScratchClone, earlier_tests: EarlierFiles
) -> None:
    """Makes `clone` a checkout of the commit, with the earlier tests put back.

    The checkout has no way back to the witness's clone, and none of that clone's config, hooks or own refs.
    """
    clone.init()
    refs = _refs_of_a_clone(repo)
    wanted = [commit.id, *refs.values()]
    if base:
        wanted.append(base.id)
    _copy_objects(repo, wanted, clone)
    clone.git("update-ref", "--stdin", text="".join(f"create {ref} {oid}\n" for ref, oid in refs.items()))
    clone.git("pack-refs", "--all")
    url = repo.config("remote.origin.url")
    if url and ":" not in url:
        url = os.path.normpath(os.path.join(repo.top, url))
    credentials = credentials_env(repo)
    remote = FetchSource(url or repo.top, credentials)
    head = amend_with(clone, commit.id, earlier_tests) if earlier_tests else commit.id
    project = _Repository(
        clone, head, base.id if base else None, remote, repo.common_dir, put_back=earlier_tests.keys()
    )
    _complete(project, credentials)


def virtualenvs_for(repo: Repo, commits: Iterable[Commit | None], root: str) -> list[str]:
    """The places where a check at `root` looks for a virtualenv that set-up has made, the nearest first.

    A place that a commit tracks is left out, or a change could commit a program to run in place of the check's.
    """
    trees = [repo.tree(commit) for commit in commits]
    folders = ["", *accumulate(filter(None, root.split("/")), join)]
    places = [join(folder, ".venv") for folder in reversed(folders) if _is_plain_folder(trees, folder)]
    return [place for place in places if os.pathsep not in place and not any(lookup(tree, place) for tree in trees)]


def _is_plain_folder(trees: Iterable[Files], folder: str) -> bool:
    """Whether no tree has a link or a submodule on the way, behind which it could hold files that it does not list."""
    steps = list(accumulate(filter(None, folder.split("/")), join))
    return all(entry.kind == FOLDER for tree in trees for step in steps if (entry := lookup(tree, step)))


def _refs_of_a_clone(repo: Repo) -> dict[str, str]:
    """The tags, and the origin's branches. A repository with no origin is its own."""
    branches = repo.refs(_ORIGIN)
    if not branches:
        branches = {_ORIGIN + ref.removeprefix("refs/heads/"): oid for ref, oid in repo.refs("refs/heads/").items()}
    return repo.refs("refs/tags/") | branches


def _copy_objects(repo: Repo, wanted: list[str], clone: ScratchClone) -> None:
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{repo.common_dir}/shallow", f"{clone.folder}/.git/shallow")
    options = "--quiet", "--revs", "--window=0", "--delta-base-offset", "--stdout"
    with tempfile.TemporaryFile() as errors, repo.start("pack-objects", *options, stderr=errors.fileno()) as packer:
        with suppress(BrokenPipeError), cast(IO[bytes], packer.stdin) as revisions:
            revisions.write("".join(oid + "\n" for oid in wanted).encode())
        try:
            clone.git("index-pack", "--stdin", stdin=packer.stdout)
        except GitFailed as error:
            errors.seek(0)
            said = " ".join(errors.read().decode(errors="replace").split())
            raise CannotCheck(f"could not copy the history: {without_credentials(said) or error}") from None


def _complete(project: _Repository, credentials: Mapping[str, str]) -> None:
    """Checks out the files, and then each submodule."""
    clone = project.clone
    if project.remote.url:
        clone.name_origin(project.remote.url)
    clone.git("checkout", "--quiet", "--detach", project.commit)
    fill_large_files(clone, project.commit, project.base, project.local_git_dir, project.remote)
    of_base = _submodules_of(clone, project.base)
    # One that was put back comes first, so that the change's .gitmodules has no say in it.
    submodules = [(name, settings) for name, settings in of_base.items() if settings.get("path") in project.put_back]
    submodules += _submodules_of(clone, project.commit).items()
    if not submodules:
        return
    trusted_urls = {settings.get("url") for settings in of_base.values()}
    gitlinks = _gitlinks_of(clone, project.commit)
    for name, settings in submodules:
        path, url = settings.get("path", ""), settings.get("url")
        if not url or path not in gitlinks or settings.get("update") == "none":
            continue
        resolved = resolve_url(url, project.remote.url or "")
        remote = FetchSource(resolved, credentials) if url in trusted_urls else anonymous(resolved)
        submodule = _submodule(project, name, path, gitlinks.pop(path), remote)
        try:
            _fetch_submodule(submodule, credentials)
        except GitFailed as error:
            raise CannotCheck(_not_fetched(path, str(error), url in trusted_urls)) from None
        clone.git("config", "--", f"submodule.{name}.url", without_credentials(resolved))
        base = _gitlinks_of(clone, project.base).get(path) if url in trusted_urls else None
        _complete(submodule._replace(base=base and submodule.clone.resolve(f"{base}^{{commit}}")), credentials)


def _submodules_of(clone: ScratchClone, commit: str | None) -> dict[str, dict[str, str]]:
    """The settings in a commit's .gitmodules, by submodule."""
    submodules: dict[str, dict[str, str]] = {}
    if commit and (blob := clone.resolve(f"{commit}:.gitmodules")):
        listed = clone.git("config", "-z", "--no-includes", "--blob", blob, "--get-regexp", r"^submodule\.", allow=(1,))
        for setting in listed.split("\0")[:-1]:
            key, _, value = setting.partition("\n")
            name, _, variable = key.removeprefix("submodule.").rpartition(".")
            submodules.setdefault(name, {})[variable] = value
    return submodules


def _gitlinks_of(clone: ScratchClone, commit: str | None) -> dict[str, str]:
    """The commit of each submodule, by its path."""
    if commit is None:
        return {}
    rows = (row.partition("\t") for row in clone.git("ls-tree", "-r", "-d", "-z", commit).split("\0"))
    return {path: facts.split()[2] for facts, _, path in rows if facts.startswith("160000 ")}


def _submodule(parent: _Repository, name: str, path: str, commit: str, remote: FetchSource) -> _Repository:
    folder = f"{parent.clone.folder}/{path}"
    if os.path.realpath(folder) != folder or os.listdir(folder):
        raise CannotCheck(f"could not make a checkout: something else lies where the submodule {clip(path)} belongs")
    if parent.depth == _MOST_NESTED:
        raise CannotCheck(f"could not make a checkout: submodules are nested more than {_MOST_NESTED} deep")
    local_git_dir = None
    if parent.local_git_dir and ".." not in name.split("/"):
        local_git_dir = f"{parent.local_git_dir}/modules/{name}"
    return _Repository(parent.clone._replace(folder=folder), commit, None, remote, local_git_dir, parent.depth + 1)


def _fetch_submodule(submodule: _Repository, credentials: Mapping[str, str]) -> None:
    """Fetches a submodule's commit: from the witness's own clone if that has it, and else from the remote."""
    clone, commit, remote = submodule.clone, submodule.commit, submodule.remote
    clone.init()
    if submodule.local_git_dir and os.path.isfile(f"{submodule.local_git_dir}/HEAD"):
        with suppress(GitFailed):
            clone.git(*_FETCH, "--tags", "--", submodule.local_git_dir, commit, env=credentials)
            return
    if remote.url is None:
        raise GitFailed("its URL is not an HTTP one")
    clone.git(*_FETCH, "--tags", "--", remote.url, f"+refs/heads/*:{_ORIGIN}*", env=remote.env)
    if not clone.resolve(f"{commit}^{{commit}}"):
        clone.git(*_FETCH, "--", remote.url, commit, env=remote.env)


def _not_fetched(path: str, cause: str, trusted: bool) -> str:
    message = f"could not fetch the submodule {clip(path)}: {cause}. "
    if trusted:
        return message + "Push its commit, or ask a person to give the witness access to it"
    return message + (
        "A URL that the base does not name is fetched only over HTTP, with no credentials. If it needs more, give "
        "--base, or ask a person to land its entry in .gitmodules first"
    )
