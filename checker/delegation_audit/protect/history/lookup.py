"""Which landing brought a commit, and what accounted for it."""

from collections.abc import Sequence
from functools import lru_cache

from delegation_audit.protect.history.past import Past
from delegation_audit.protect.history.rejudge import Rejudge, Verdict
from delegation_audit.protect.history.route import Step
from delegation_audit.protect.history.spans import Span
from delegation_audit.protect.landings import chain
from delegation_audit.system.git.repo import Commit
from delegation_audit.system.git.walks import commit_named
from delegation_audit.trust.formats.landing import Landing

_FEW = 100  # commits, for which it pays to find where the walk can stop


class LandingLookup:
    """Finds the landing of each of some commits.

    Git lists the chain and the history once, and only the landings that brought them are read.
    """

    def __init__(self, past: Past, commits: Sequence[Commit]) -> None:
        self._past = past
        self._links: dict[str, list[tuple[str, str]]] = {}  # by commit, each ref with the landing that may have it
        default = past.default.ref if past.default else None
        for ref in sorted(past.chain_tips, key=lambda ref: ref != default):
            for commit, link in self._brought_by(past.chain_tips[ref], commits).items():
                self._links.setdefault(commit, []).append((ref, link))
        self._judged = lru_cache(maxsize=4)(self._judgement)

    def find(self, commit: str) -> tuple[Landing, Verdict] | None:
        """The landing that brought a commit, and the verdict on it. None if no landing did."""
        repo = self._past.repo
        for ref, link in self._links.get(commit, ()):
            landing = next(chain.links_from(repo, ref, link)).landing
            if landing is None or landing.new is None:
                continue
            if not (landing.start and repo.commit(landing.start) and repo.reaches([landing.start], commit)):
                return landing, self._judged(ref, link)
        return None

    def _brought_by(self, chain_tip: str, commits: Sequence[Commit]) -> dict[str, str]:
        """For each commit, the landing of the first tip that has it."""
        repo, wanted = self._past.repo, {commit.id for commit in commits}
        links = chain.links_by_new_tip(repo, chain_tip)
        brought = {commit: links[commit] for commit in wanted if commit in links}
        rest = [commit for commit in commits if commit.id not in brought]
        if not rest or not links:
            return brought
        base = repo.merge_base(*(commit.id for commit in rest)) if len(rest) <= _FEW else None
        revisions = [*links, *(f"^{parent}" for parent in (commit_named(repo, base).parents if base else ()))]
        order = "--parents", "--topo-order", "--reverse", "--stdin"
        rows = repo.text("rev-list", *order, stdin="".join(f"{revision}\n" for revision in revisions)).splitlines()
        unclaimed: dict[str, list[str]] = {}  # the parents of each commit that no tip so far has
        for tip, *parents in map(str.split, rows):
            unclaimed[tip] = parents
            pending = [tip] if tip in links else []
            while pending:
                commit = pending.pop()
                if commit in unclaimed:
                    pending += unclaimed.pop(commit)
                    if commit in wanted:
                        brought.setdefault(commit, links[tip])
        return brought

    def _judgement(self, ref: str, link_id: str) -> Verdict:
        repo = self._past.repo
        link = next(chain.links_from(repo, ref, link_id))
        landing = link.landing
        assert landing is not None and landing.new is not None
        step = Step(landing.start, landing.new, link_id, landing.previous)
        rejudge = Rejudge(self._past, Span(ref, landing.start, landing.new))
        return rejudge.landed(step, landing, chain.unsigned_statement(repo, link), lambda _: None)
