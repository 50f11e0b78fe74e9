"""What each commit of an update adds to it, and which committer has signed it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from delegation_audit.journal.model.signatures import Verify
from delegation_audit.journal.records.changes import PathChange
from delegation_audit.journal.records.policy import Protect
from delegation_audit.protect.gather.own_changes import OwnChanges, entries_of
from delegation_audit.store.commit_signers import signature_of, verify_commit
from delegation_audit.system import sshsig
from delegation_audit.system.git import pathspecs
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, sides_in
from delegation_audit.system.git.walks import new_commits
from delegation_audit.trust.evidence import CommitChange, People, Update


class CommitReader:
    """Finds who has signed the commits of one update, and those of the branches that it may be a squash of."""

    def __init__(
        self,
        merges: Merges,
        old: str | None,
        protect: Protect,
        verify: Verify,
        now: float,
        squashed_before: Callable[[Collection[str]], Mapping[str, set[str]]],
    ) -> None:
        """`squashed_before` gives, for each commit that has landed in a squash, the tips of its branches."""
        self._squashed_before = squashed_before
        self._merges = merges
        self._repo = repo = merges.repo
        self._old = old
        self.changes = OwnChanges(merges)
        self._protect = protect
        self._verified = cache(lambda commit: verify_commit(repo, commit, protect, verify, now))
        self._ref_changes = cache(self._read_ref_changes)
        self._holds = cache(merges.holds)
        self._merge_base = cache(repo.merge_base)

    def has_signature(self, commit: str) -> bool:
        return signature_of(self._repo, commit, self._protect) is not None

    def is_by_committer(self, commit: str) -> bool:
        verified = self._verified(commit)
        return verified is not None and verified.principal is not None

    def people(self, update: Update, commits: Sequence[Commit], squashes: Collection[str] = ()) -> People:
        """What people have signed of some commits, parents first. Where none has a signature, none is looked into.

        `squashes` are those among them that are given as the merge of the branch that they squash.
        """
        with_signature = {commit.id for commit in commits if self.has_signature(commit.id)}.difference(squashes)
        if not with_signature:
            return People()
        self.changes.read(commits)
        forks: dict[str, frozenset[str]] = {}  # by commit, where its own history meets the ref's
        for commit in commits:
            forks[commit.id] = frozenset[str]().union(*(forks.get(parent, [parent]) for parent in commit.parents))
        merged_in = self._merged_in(commits, forks)
        # With its branch's tip, as in a stack, a commit brings what the squash did. `_was_undone` looks after that.
        squashed = {commit for commit, tips in self._squashed_before(with_signature).items() if tips.isdisjoint(forks)}
        signed = [commit for commit in commits if commit.id in with_signature and self.is_by_committer(commit.id)]
        signed_paths = {path for commit in signed for path in self.changes.of(commit)}
        misplaced = self._misplaced(commits, {commit.id for commit in signed}, signed_paths)
        described = []
        for commit in commits:
            verified = self._verified(commit.id) if commit.id in with_signature else None
            signer = verified.principal if verified else None
            described.append(
                CommitChange(
                    commit.id,
                    {path: change.new for path, change in self.changes.of(commit).items()},
                    signer,
                    is_delegates=bool(commit.delegations),
                    was_undone=signer is not None and self._was_undone(commit, forks[commit.id], merged_in),
                    has_signature=commit.id in with_signature,
                    was_squashed=commit.id in squashed,
                    problem=verified.problem if verified else None,
                    misplaced=misplaced.get(commit.id, ()),
                    key=self._key_of(commit.id, signer) if signer and self._protect.reviews else None,
                )
            )
        put_back = signed_paths - update.changes.keys()
        return People(described, unchanged=entries_of(self._repo, update.new_tree, put_back))

    def _key_of(self, commit: str, signer: str) -> str | None:
        """The SSH key that signed a commit. An OpenPGP key is known by its holder's name."""
        signed = signature_of(self._repo, commit, self._protect)
        return sshsig.key_of(signed.signature) if signed and not signed.is_pgp else signer.casefold()

    def _misplaced(self, commits: Sequence[Commit], signed: set[str], paths: set[str]) -> dict[str, set[str]]:
        """By unsigned merge, those of the signed paths that it has otherwise than the one clean merge of its ends.

        Its ends are the ref's commits and the signed ones that it reaches through unsigned commits alone. A series of
        clean merges can carry a line to another place, or bring it in from another history, where one merge would not.
        """
        ends: dict[str, list[str]] = {}
        misplaced = {}
        for commit in commits:
            if commit.id in signed:
                ends[commit.id] = [commit.id]
                continue
            own = list(dict.fromkeys(end for parent in commit.parents for end in ends.get(parent, [parent])))
            if len(commit.parents) > 1 and not signed.isdisjoint(own) and set(own) != set(commit.parents):
                latest = self._repo.text("merge-base", "--independent", *own).split()
                own = sorted((end for end in own if end in latest), key=lambda end: end in signed)
                changes = self.changes.beyond_merge(commit, own)
                misplaced[commit.id] = paths if changes is None else paths & changes.keys()
            ends[commit.id] = own
        return misplaced

    def _merged_in(self, commits: Sequence[Commit], forks: Mapping[str, frozenset[str]]) -> set[str]:
        """The ref's earlier commits that a merge of the update brings in, or has as its base."""
        merged = set[str]().union(*forks.values())
        for merge in commits:
            if len(merge.parents) > 1 and (base := self._merge_base(*merge.parents)):
                merged.add(base)
        return merged - forks.keys() - {self._old}

    def _was_undone(self, commit: Commit, forks: frozenset[str], merged_in: set[str]) -> bool:
        """Whether the ref has made the commit's change to some path since they forked, and has it no longer.

        A squash makes the change of a whole branch, so that counts too, up to this commit. So does a part of the
        change, if a merge would then take that part out of the commit's work.
        """
        if self._old is None or self._old in forks:
            return False
        repo, by_ref = self._repo, self._ref_changes(forks)
        own = {path: change for path, change in self.changes.of(commit).items() if path in by_ref}
        if not own:
            return False
        fork = repo.tree(repo.merge_base(commit.id, self._old)).id
        whole = repo.path_changes(fork, commit.tree, pathspecs.at_least(own))
        current = entries_of(repo, repo.tree(self._old).id, own)
        on_the_way = [entries_of(repo, repo.tree(merged).id, own) for merged in merged_in - forks]
        for path, own_change in own.items():
            for change in {own_change, whole.get(path, own_change)}:
                if change.old == change.new or self._holds(current[path], *change):
                    continue
                for before, after in by_ref[path]:
                    if self._holds(after, *change) and not self._holds(before, *change):
                        return True
            later = {entries[path] for entries in on_the_way} & {step.new for step in by_ref[path]}
            if path in whole and any(self._merges.loses_part(whole[path], via, current[path]) for via in later):
                return True
        return False

    def _read_ref_changes(self, forks: frozenset[str]) -> dict[str, set[PathChange]]:
        """By path, each step that any commit of the ref has taken since.

        What a merge brings to a parent from before the fork is old news, and no step.
        """
        commits = new_commits(self._repo, [self._old], sorted(forks)) if self._old else []
        since_fork, pairs = set(forks), []
        for commit in commits:
            parents = [parent for parent in commit.parents if parent in since_fork]
            if parents:
                since_fork.add(commit.id)
            elif len(commit.parents) < 2:
                pairs.append(commit.id)
            pairs += [f"{commit.id} {parent}" for parent in parents]
        steps: dict[str, set[PathChange]] = {}
        if pairs:
            for _, path, line in self._repo.diffs(pairs, "--root"):
                steps.setdefault(path, set()).add(sides_in(line))
        return steps
