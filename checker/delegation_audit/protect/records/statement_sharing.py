"""Witness refs, to and from a remote."""

import random
import time
from dataclasses import dataclass, field

from delegation_audit.journal.rules.protection import WITNESS_INVALID
from delegation_audit.protect.records import statements
from delegation_audit.store.fetching import fetch_listed
from delegation_audit.store.refs import NAMESPACE, STATEMENTS, move_refs, ref_part
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import Rewound, push_refs, remote_refs
from delegation_audit.system.writing import folder_lock

REFUSED = NAMESPACE + "refused/"  # then the remote that refused, and the tree
_ATTEMPTS = 30  # each is lost only to another job that got through
_PAUSE_SECONDS = 0.1, 0.3


def publish(repo: Repo, remote: str) -> tuple[list[str], list[str]]:
    """Pushes the statements that the remote lacks. Returns the refs that were sent, and any refusal."""
    if not repo.refs(STATEMENTS.local, REFUSED):
        return [], []
    with folder_lock(repo.common_dir):
        sender = _Sender(repo, remote)
        sender.send_all()
    return list(dict.fromkeys(sender.sent)), list(dict.fromkeys(sender.refusal))


@dataclass
class _Sender:
    """One round of sending, with what was sent and what was refused."""

    repo: Repo
    remote: str
    sent: list[str] = field(default_factory=list)
    refusal: list[str] = field(default_factory=list)

    def send_all(self) -> None:
        """Sends every tree's statements. A ref that the remote refuses, or has rewritten, holds up no other."""
        theirs = remote_refs(self.repo, self.remote, STATEMENTS.local)
        due = {}
        for ref, tip in self.repo.refs(STATEMENTS.local).items():
            if theirs.get(ref) == tip:
                continue
            try:
                joined = self._join(ref.removeprefix(STATEMENTS.local), tip, theirs.get(ref))
            except Rewound as error:
                self.refusal.append(str(error))
                continue
            if joined:
                due[ref] = joined
        taken, _ = push_refs(self.repo, self.remote, due)
        STATEMENTS.note_published(self.repo, self.remote, {ref: due[ref] for ref in taken})
        self.sent += taken

        # Each of these is a tree and a commit of statements about it.
        singly = [(ref.removeprefix(STATEMENTS.local), due[ref]) for ref in sorted(due.keys() - taken)]
        for ref, tip in self.repo.refs(REFUSED).items():
            if not ref.startswith(self._refused_ref("")):
                singly.append((ref.rpartition("/")[2], tip))
        for tree, tip in singly:
            try:
                self._send_singly(tree, tip)
            except Rewound as error:
                self.refusal.append(str(error))

    def _join(self, tree: str, tip: str, their_tip: str | None) -> str | None:
        """A commit that has our statements and follows the remote's. None if the remote has them all.

        If the remote has lost the ref, it gets back what was fetched from it too.
        """
        theirs = self._fetch_tips(tree, their_tip) if their_tip else self._fetched_tips(tree)
        ours, published = statements.blobs_at(self.repo, [tip]), statements.blobs_at(self.repo, theirs)
        if their_tip and ours.keys() <= published.keys():
            return None
        if all(self.repo.reaches([tip], commit) for commit in theirs):
            return tip
        joined = statements.commit_of(self.repo, tree, ours | published, [*theirs, tip])
        move_refs(self.repo, [(STATEMENTS.local + tree, joined, tip)], "Join")
        return joined

    def _send_singly(self, tree: str, tip: str) -> None:
        """Sends each statement by itself, so that one that the remote refuses holds up no other.

        One that it calls invalid is set aside. After any other refusal, the next `publish` tries again.
        """
        ours = statements.blobs_at(self.repo, [tip])
        published = statements.blobs_at(self.repo, self._current_tips(tree))
        refused_before = statements.blobs_at(self.repo, self._tips_of(self._refused_ref(tree)))
        invalid = {name: blob for name, blob in ours.items() if name in refused_before}
        for name in sorted(ours.keys() - published.keys() - invalid.keys()):
            refusal = self._send_statement(tree, {name: ours[name]})
            if refusal is None:
                self.sent.append(STATEMENTS.local + tree)
                continue
            self.refusal += refusal
            if any(f"[{WITNESS_INVALID.name}]" in line for line in refusal):
                invalid[name] = ours[name]
                self.refusal.append(
                    f"what {self.remote} calls invalid is now under {self._refused_ref(tree)}, and will not be sent "
                    "again to it. To replace it, sign the statement with a key that is listed under [witness]"
                )
        if invalid:
            self._set_aside(tree, invalid)

    def _send_statement(self, tree: str, blob: dict[str, str]) -> list[str] | None:
        """Adds one statement to whatever the remote has, again if another job gets there first. Returns any refusal."""
        ref, theirs = STATEMENTS.local + tree, self._current_tips(tree)
        for _ in range(_ATTEMPTS):
            commit = statements.commit_of(self.repo, tree, blob | statements.blobs_at(self.repo, theirs), theirs)
            taken, said = push_refs(self.repo, self.remote, {ref: commit})
            if taken:
                STATEMENTS.note_published(self.repo, self.remote, {ref: commit})
                return None
            time.sleep(random.uniform(*_PAUSE_SECONDS))
            before, theirs = theirs, self._current_tips(tree)
            if theirs == before:
                return said or [f"{self.remote} did not take {ref}"]
        return [f"others keep adding to {ref}: run `delegation-audit publish` again"]

    def _set_aside(self, tree: str, invalid: dict[str, str]) -> None:
        """Moves refused statements to a ref of their own.

        The tree's ref starts afresh, so that its history does not carry them either.
        """
        repo, moves = self.repo, list[tuple[str, str | None, str | None]]()
        earlier = self._tips_of(self._refused_ref(tree))
        refused = statements.blobs_at(repo, earlier)
        if invalid.keys() - refused.keys():
            commit = statements.commit_of(repo, tree, refused | invalid, earlier)
            moves.append((self._refused_ref(tree), commit, earlier[0] if earlier else None))
        for tip in self._tips_of(STATEMENTS.local + tree):
            ours = statements.blobs_at(repo, [tip])
            kept = {name: blob for name, blob in ours.items() if name not in invalid}
            if kept != ours:
                moves.append(
                    (STATEMENTS.local + tree, statements.commit_of(repo, tree, kept, []) if kept else None, tip)
                )
        move_refs(repo, moves, "Set aside")

    def _refused_ref(self, tree: str) -> str:
        return f"{REFUSED}{ref_part(self.remote)}/{tree}"

    def _current_tips(self, tree: str) -> list[str]:
        """Asks the remote, and fetches the tree's ref if it has one."""
        their_tip = remote_refs(self.repo, self.remote, STATEMENTS.local + tree).get(STATEMENTS.local + tree)
        return self._fetch_tips(tree, their_tip) if their_tip else []

    def _fetch_tips(self, tree: str, their_tip: str) -> list[str]:
        fetch_listed(self.repo, self.remote, {STATEMENTS.local + tree: their_tip})
        return self._fetched_tips(tree)

    def _fetched_tips(self, tree: str) -> list[str]:
        return self._tips_of(STATEMENTS.fetched_from(self.remote) + tree)

    def _tips_of(self, ref: str) -> list[str]:
        """A ref's tip as a list of one or none, which is how a commit's parents are given."""
        return list(self.repo.refs(ref).values())
