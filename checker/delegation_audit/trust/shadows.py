"""Which refs git could read in place of a protected one.

Git looks for a name by itself, then under refs/, refs/tags/, refs/heads/ and refs/remotes/, in a revision and in a
fetch alike. `clone --branch` tries branches before tags. So two refs that answer to one name can be mistaken for each
other, whichever comes first. Letter case is ignored, since a clone's file system may ignore it.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cached_property

from delegation_audit.journal.model.finding import Finding, at_file, finding
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import Protect
from delegation_audit.journal.rules.protection import REF_SHADOWS

HEADS, TAGS = "refs/heads/", "refs/tags/"
_SEARCHED = ("", "refs/", TAGS, HEADS, "refs/remotes/")
_GITS_OWN = {"head", "@", "fetch_head", "orig_head", "merge_head", "origin"}


def is_fixed_tag(ref: str, protect: Protect) -> bool:
    """Whether the ref is a tag that `open_tags` does not open."""
    name = ref.removeprefix(TAGS)
    return name != ref and not any(fnmatchcase(name, pattern) for pattern in protect.open_tags)


def names_in_a_clone(branch: str) -> list[str]:
    """The short names by which people ask for the default branch, for a host that can only forbid a list of tags."""
    return [branch, f"heads/{branch}", f"origin/{branch}", f"remotes/origin/{branch}", f"upstream/{branch}", "origin"]


def short_id_in(ref: str) -> str | None:
    """The name of the ref, if it could be an abbreviated commit id as git prints one."""
    return next((name for name in _names_of(ref) if re.fullmatch("[0-9a-f]{7,63}", name)), None)


class RefNames:
    """The names that are taken in a repository with these refs."""

    def __init__(self, protect: Protect, refs: Collection[str]) -> None:
        self._protect, self._refs = protect, refs
        self._patterns = {_folded(pattern): pattern for pattern in protect.refs if is_glob(pattern)}
        self._by_folded: dict[str, list[str]] = {}
        for ref in (*refs, *(pattern for pattern in protect.refs if not is_glob(pattern))):
            self._by_folded.setdefault(_folded(ref), []).append(ref)

    def shadowed_by(self, ref: str) -> str | None:
        """The protected ref, or the name of git's own, in whose place the ref could be read.

        A pattern alone does not take a plain name, or `refs/heads/v*` would leave no tag v1.0. It takes the forms that
        nobody needs, such as origin/v1.0.
        """
        if reserved := _reserved(ref):
            return reserved
        if protected := next(filter(self._protect.covers, self._mistaken_for(ref)), None):
            return protected
        for spelled in _spelled_out(ref):
            if spelled.startswith((HEADS, TAGS)) and not (spelled == _folded(ref) and self._protect.covers(ref)):
                for folded, pattern in self._patterns.items():
                    if fnmatchcase(spelled, folded):
                        return pattern
        return None

    def tag_shadowed_by(self, ref: str) -> str | None:
        """The tag that may not move, in whose place the ref could be read."""
        return next((other for other in self._mistaken_for(ref) if is_fixed_tag(other, self._protect)), None)

    def shadow_of(self, ref: str) -> str | None:
        """Another ref that could be read in place of this one."""
        return next((other for other in self._by_reading.get(_folded(ref), ()) if other != ref), None)

    def _mistaken_for(self, ref: str) -> Iterator[str]:
        return (other for reading in _readings(ref) for other in self._by_folded.get(reading, ()) if other != ref)

    @cached_property
    def _by_reading(self) -> dict[str, list[str]]:
        by_reading: dict[str, list[str]] = {}
        for ref in self._refs:
            for reading in _readings(ref):
                by_reading.setdefault(reading, []).append(ref)
        return by_reading


def findings(
    protect: Protect, existing: Collection[str], pushed: Collection[str], hidden_commits: Mapping[str, str]
) -> Iterator[Finding]:
    """The findings for the refs that a push makes or moves.

    `hidden_commits` has, by ref, another commit whose id starts so. A protected ref that exists can always move, and a
    new one is refused while another ref shadows it.
    """
    names = RefNames(protect, [*existing, *(ref for ref in pushed if ref not in existing)])
    for ref in pushed:
        is_new, is_protected = ref not in existing, protect.covers(ref)
        if is_protected and not is_new:
            continue
        tag = names.tag_shadowed_by(ref) if is_new else None
        if shadowed := names.shadowed_by(ref) or hidden_commits.get(ref) or (tag if tag in existing else None):
            yield shadows(ref, shadowed)
        elif is_protected and (other := names.shadow_of(ref)):
            message = f"{ref} would be protected, and git could read {other} in its place"
            hint = f"give it another name. If it needs this one, {REF_SHADOWS.ask}"
            yield finding(REF_SHADOWS, None, at_file(None, f"{ref} {other}"), message, hint=hint)


def shadows(ref: str, shadowed: str) -> Finding:
    """The finding for a ref that git could read in place of something else."""
    return finding(REF_SHADOWS, None, at_file(None, ref), f"git could read {ref} in place of {shadowed}")


def _folded(ref: str) -> str:
    if ref.isascii():
        return ref.lower()
    import unicodedata  # few names need it, and every push comes through here

    return unicodedata.normalize("NFD", ref.casefold())


def _names_of(ref: str) -> list[str]:
    """The names that the ref answers to, folded."""
    folded = _folded(ref)
    names = [folded.removeprefix(prefix) for prefix in _SEARCHED if folded.startswith(prefix)]
    if folded.startswith("refs/remotes/") and folded.endswith("/head"):
        names.append(names[-1].removesuffix("/head"))
    return names


def _reserved(ref: str) -> str | None:
    """What the ref could be read in place of, whatever the policy protects."""
    folded, names = _folded(ref), _names_of(ref)
    if folded.startswith("refs/replace/"):
        return "the object that it replaces"
    for folder in (HEADS, TAGS):
        if folded.startswith(folder) and not ref.startswith(folder):
            return f"a ref under {folder}"
    for name in names[1:]:
        if name in _GITS_OWN or "head" in _without_remote(name, "origin"):
            return f"git's own {ref[-len(name) :]}"
        if re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", name):
            return "the object with that id"
        if name.startswith("refs/"):
            return f"the full name {name}"
    return None


def _without_remote(name: str, remote: str) -> list[str]:
    """The remote's branch that a clone means by the name, if any."""
    prefixes = (f"{folder}{remote}/" for folder in ("", "remotes/", "refs/remotes/"))
    return [name.removeprefix(prefix) for prefix in prefixes if name.startswith(prefix)]


def _spelled_out(ref: str) -> Iterator[str]:
    """The refs that one of this ref's names spells out, as `heads/main` and `origin/main` do."""
    for name in _names_of(ref):
        yield name if name.startswith("refs/") else f"refs/{name}"
        yield from (HEADS + branch for branch in _without_remote(name, "origin"))


def _readings(ref: str) -> Iterator[str]:
    """Every ref that someone could mean by one of this ref's names, folded.

    A fork's clone calls this repository `upstream`. A tag gets there under its own name, and a branch does not.
    """
    yield from _spelled_out(ref)
    for name in _names_of(ref):
        yield from (TAGS + name, HEADS + name)
        if not ref.startswith(HEADS):
            yield from (HEADS + branch for branch in _without_remote(name, "upstream"))
