"""Where a new protected ref is judged from, and which commits a tag may name.

Only the tip of a push is judged, so the commits before it may hold anything. Git does not remember which commits were
tips, but a server's landings do. For a commit that a push passed over, the tip that the push started from stands in.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.protect.landings import chain, notes, recorder
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.formats.landing import NOT_ENFORCED, Landing

_FILE = "delegation-audit.tips"
_VERSION, _NOTHING = "1", "-"


def start_of(repo: Repo, tip: str, policy: Policy, protected_tips: Sequence[str]) -> str | None:
    """The commit that a new protected ref is compared with, or None if it shares no history with another.

    `protected_tips` are the tips of the protected refs that exist.
    """
    tips = [commit.id for commit in map(repo.commit, protected_tips) if commit]
    landings = [landing for landing in _judged_landings(repo) if policy.protects(landing.ref)]
    starts, first_tips = read_tips(repo)
    starts |= {landing.new: landing.new for landing in landings if landing.new and landing.new != landing.start}
    unjudged = [commit for commit in (*tips, *(landing.old for landing in landings)) if commit and commit not in starts]
    starts |= {commit: commit for commit in (*tips, *unjudged)}

    start = last_shared(repo, tip, tips)
    if start:
        start = starts[start] if start in starts else _tip_before(repo, start, landings)
    # A branch that merged the ref and then replaced it has pushed earlier tips off the first-parent line.
    for commit in _first_parents(repo, tip, start):
        if starts.get(commit) == commit:
            start = commit
            break
    # History from before a ref was protected is taken as it stands, the sides of its merges too.
    first_tips = [commit for commit in dict.fromkeys([*first_tips, *unjudged]) if repo.commit(commit)]
    earlier = repo.text("merge-base", tip, *first_tips, allow=(1,)) if first_tips else None
    if earlier and (start is None or repo.reaches([earlier], start)):
        return earlier
    return start


def past_tips(repo: Repo, protect: Protect, default_ref: str) -> tuple[set[str], list[str]]:
    """The tips that a server's protected branches have had, and those at which their protection began.

    That is where a branch stood before its first landing. The default branch's first push brings its whole past.
    """
    starts, first = read_tips(repo)
    had = {commit for commit, start in starts.items() if commit == start}
    began: dict[str, str | None] = {}
    judged: set[str | None] = set()  # a branch that an administrator makes at one of these begins nothing
    for landing in _judged_landings(repo):
        if protect.covers(landing.ref) and not landing.ref.startswith("refs/tags/"):
            had.update(filter(None, (landing.old, landing.new)))
            is_first_push = landing.ref == default_ref and landing.start is None
            began.setdefault(landing.ref, landing.new if is_first_push else landing.old)
            judged.add(landing.new if landing.start not in (None, landing.new) else None)
    for ref, tip in repo.refs("refs/heads/").items():
        if protect.covers(ref) and tip not in had:
            began.setdefault(ref, tip)
    return had, [
        commit for commit in (*first, *began.values()) if commit and commit not in judged and repo.commit(commit)
    ]


def _judged_landings(repo: Repo) -> list[Landing]:
    """The landings of every ref that were enforced, oldest first, with those that are only noted so far."""
    landings: list[Landing] = []
    for ref, tip in chain.chain_tips(repo, None).items():
        landings += reversed([link.landing for link in chain.links_from(repo, ref, tip) if link.landing])
    for ref, noted in notes.by_ref(repo).items():
        landings += [note.landing for note in recorder.landed(repo, ref, noted)]
    return sorted(
        (landing for landing in landings if landing.verdict != NOT_ENFORCED), key=lambda landing: landing.time
    )


def _tip_before(repo: Repo, commit: str, landings: Sequence[Landing]) -> str | None:
    """Where the push that brought a commit started. A commit that no landing brought stands for itself."""
    tips = [landing.new for landing in landings if landing.new]
    later = {later.id for later in repo.commits([*tips, f"^{commit}"], "--ancestry-path")} if tips else set()
    for landing in landings:
        if landing.new in later and landing.start not in later:
            return landing.start
    return commit


def _first_parents(repo: Repo, tip: str, start: str | None) -> list[str]:
    """The first-parent line of a tip since a start, newest first.

    A commit that was only merged before, and is now on the line, is among them.
    """
    options = "--first-parent", "--exclude-first-parent-only"
    return repo.text("rev-list", *options, tip, *([f"^{start}"] if start else []), "--").split()


def last_shared(repo: Repo, tip: str, protected_tips: Iterable[str]) -> str | None:
    """The last commit that a ref shares with the first-parent line of another."""
    best = None
    for protected_tip in dict.fromkeys(protected_tips):
        own = repo.commits([protected_tip, f"^{tip}"], "--first-parent")
        shared = next(iter(own[0].parents), None) if own else protected_tip
        if shared and (best is None or repo.reaches([shared], best)):
            best = shared
    return best


class NotedTips(NamedTuple):
    """What `delegation-audit.tips` says, in which a server noted its tips before it had landings."""

    starts: dict[str, str | None]  # by commit, the judged tip that stands for it. Once a tip, always a tip
    first_tips: list[str]  # where a ref stood when its first push was judged


def read_tips(repo: Repo) -> NotedTips:
    """Reads that file, which is no longer written.

    A push's rows end with its start and its tip, each standing for itself. A start with no row before is first.
    """
    noted, new_tip = NotedTips({}, []), None
    with suppress(FileNotFoundError), open(f"{repo.common_dir}/{_FILE}", errors="replace") as file:
        for line in file:
            commit, _, start = line.strip().partition(" ")
            if commit == "version" and start not in ("", _VERSION):
                raise CannotCheck(f"{file.name} was written by a later release of delegation-audit; upgrade this one")
            if commit and start == commit and new_tip:
                noted.first_tips.append(new_tip)
            new_tip = commit if commit and start == commit and commit not in noted.starts else None
            if commit and (start == _NOTHING or len(start) == len(commit)) and noted.starts.get(commit) != commit:
                noted.starts[commit] = None if start == _NOTHING else start
    return noted
