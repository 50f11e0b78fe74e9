"""Which commit, policy and plans `witness run` goes by."""

import os

from delegation_audit.checkpoints import store
from delegation_audit.compare.revisions import commit_named, live_places
from delegation_audit.errors import CannotCheck
from delegation_audit.git.repo import Commit, Repo
from delegation_audit.plans import policies
from delegation_audit.plans.auditor import Auditor
from delegation_audit.plans.cache import Cache
from delegation_audit.records.policy import Policy
from delegation_audit.scope.library import Library
from delegation_audit.witness.agenda import Agenda, agenda


def agenda_for(
    repo: Repo, plans: list[str], rev: str, base: str | None, override: Policy | None
) -> tuple[Commit, Agenda]:
    commit, start = commit_named(repo, rev), commit_named(repo, base) if base is not None else None
    auditor = Auditor(override or policies.from_tree(repo.tree(start or commit), f"at {base or rev}"), Cache())
    paths = None
    if start:
        fork = repo.merge_base(start.id, commit.id) or start.id
        paths = sorted(repo.tree_changes(repo.tree(fork).id, commit.tree))
    checkpoints, live = store.list_checkpoints(repo, store.NAMESPACE), live_places(repo, auditor, tracked=True)
    library = Library(repo, auditor, [commit.tree, start.tree if start else ""], checkpoints, live)
    names = {os.path.basename(os.path.abspath(plan)) for plan in plans}
    if unknown := names - {copies[0].place.name for copies in (library.near(None, names) if names else ())}:
        raise CannotCheck(f"there is no plan {min(unknown)} here; `delegation-audit fetch` gets the published ones")
    return commit, agenda(auditor, library, paths, names)
