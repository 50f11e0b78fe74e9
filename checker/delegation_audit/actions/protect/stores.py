"""Where the evidence for a change is looked for."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from delegation_audit.journal.records.files import Place
from delegation_audit.journal.records.statement import Statement
from delegation_audit.store.checkpoints.checkpoint_refs import FETCHED, NAMESPACE
from delegation_audit.system.git.repo import Repo


class Stores(NamedTuple):
    """Besides the repository's own refs, and the trees that are compared."""

    fetched: bool = True  # whether what was fetched counts. A server has judged none of that
    arriving: Mapping[str, str] = {}  # the new tip of each ref of the push
    on_disk: Callable[[], list[Place]] = list
    default_tip: str | None = None  # the default branch may have a later version of a tracked plan
    vouched: Sequence[Statement] | None = None  # unsigned statements, on the caller's word

    def refs(self, repo: Repo, folder: str) -> list[tuple[str, str]]:
        """Our refs below a folder such as `changes/`, each with its tip.

        Git may yet turn down a ref that arrives, so it never hides the one that is here.
        """
        patterns = [NAMESPACE + folder]
        if self.fetched:
            patterns.append(f"{FETCHED}*/{folder}**")
        arriving = [(ref, tip) for ref, tip in self.arriving.items() if ref.startswith(NAMESPACE + folder)]
        return [*arriving, *repo.refs(*patterns).items()]
