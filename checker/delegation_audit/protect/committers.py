"""The paths of a change that only listed committers have touched, by git's own SSH signatures."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from delegation_audit.git.repo import Commit, Repo
from delegation_audit.host.lock import utc
from delegation_audit.model.signatures import Verify

_HOSTS_REFS = ("refs/heads/", "refs/remotes/", "refs/pull/", "refs/merge-requests/")
_LAST_SECOND = 253402300799


def signer_of(repo: Repo, commit: str, committers: tuple[str, ...], verify: Verify) -> str | None:
    """Read from the object, so that no gpg.* setting has a say. As in git, a key's dates apply at the commit's time."""
    header, gap, message = b"".join(repo.objects.chunks(commit)).partition(b"\n\n")
    own, name = b"gpgsig" if repo.hash_name == "sha1" else b"gpgsig-sha256", b""
    signature, rest = list[bytes](), list[bytes]()
    for line in header.split(b"\n"):
        name = name if line.startswith(b" ") else line.partition(b" ")[0]
        # Git stops reading parents at such a line, so moving it up would cut a signed commit from its history.
        if name.startswith(b"gpgsig") and not any(one.startswith(b"committer ") for one in rest):
            return None
        if name == own:
            signature.append(line.partition(b" ")[2])
        elif not name.startswith(b"gpgsig"):
            rest.append(line)
    times = [line.rsplit(b" ", 2)[-2] for line in rest if line.startswith(b"committer ")]
    if signature[:1] != [b"-----BEGIN SSH SIGNATURE-----"] or not times or not times[0].isdigit() or len(times[0]) > 12:
        return None
    when, text = (
        utc(min(int(times[0]), _LAST_SECOND), "%Y%m%d%H%M%SZ"),
        b"\n".join([*signature, b""]).decode(errors="replace"),
    )
    return verify(b"\n".join(rest) + gap + message, text, when, committers, "git").principal


def signed_paths(
    repo: Repo,
    old: str | None,
    new: Commit,
    changes: Mapping[str, str],
    committers: tuple[str, ...],
    verify: Verify,
    arriving: Iterable[Commit] = (),
) -> dict[str, str]:
    """By path, who signed for it. Where a host squashed or rebased, a branch with the same tree speaks for it."""
    signer = cache(lambda commit: signer_of(repo, commit, committers, verify))
    found: dict[str, str] = {}
    for tip in _same_tree(repo, old, new, arriving) if committers else ():
        commits = repo.commits([tip, *([f"^{old}"] if old else [])])
        if any(not one.parents and repo.objects.header(one.id, "parent") for one in commits):
            continue  # at a shallow clone's edge, a commit seems to bring every file
        authors: dict[str, list[str]] = {}
        last: dict[str, str] = {}  # the commit that made a path what it now is
        for commit, paths in _touched(repo, commits).items():
            for path in paths.keys() & changes.keys() - found.keys():
                authors.setdefault(path, []).append(commit)
                if paths[path] == changes[path]:
                    last[path] = commit
        found |= {path: str(signer(commit)) for path, commit in last.items() if all(map(signer, authors[path]))}
        if len(found) == len(changes):
            break
    return found


def _same_tree(repo: Repo, old: str | None, new: Commit, arriving: Iterable[Commit]) -> Iterator[str]:
    yield new.id
    rows = (
        line.split() for line in repo.text("for-each-ref", "--format=%(objectname) %(tree)", *_HOSTS_REFS).split("\n")
    )
    tips = [row[0] for row in rows if row[1:] == [new.tree]] + [one.id for one in arriving if one.tree == new.tree]
    yield from (tip for tip in dict.fromkeys(tips) if tip != new.id and (old is None or repo.reaches([tip], old)))


def _touched(repo: Repo, commits: list[Commit]) -> dict[str, dict[str, str]]:
    """A merge answers for what differs from every parent, and for each side's change that it leaves out."""
    found = repo.changed_paths(one.id for one in commits)
    for merge in (one for one in commits if len(one.parents) > 1):
        fork = repo.tree(repo.merge_base(*merge.parents)).id
        for side in (repo.tree(parent).id for parent in merge.parents):
            own = repo.tree_changes(fork, side)
            found[merge.id] |= {path: now for path, now in repo.tree_changes(side, merge.tree).items() if path in own}
    return found
