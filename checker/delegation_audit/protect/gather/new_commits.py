"""Gathering what `trust.commits` has to know of the commits that an update brings."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from delegation_audit.journal.records.changes import LINK_MODE, Changes, PathChange
from delegation_audit.protect.gather.committers import CommitReader
from delegation_audit.protect.gather.history import read_submission, tasks_spent_by
from delegation_audit.protect.gather.own_changes import entries_of
from delegation_audit.protect.gather.paths import control_paths, policy_paths
from delegation_audit.protect.gather.plan_reader import PlanReader
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.landings.chain import protected_ref
from delegation_audit.store.refs import LANDINGS
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.trust.evidence import Carried, NewCommit, NewCommits, PathKinds, Update
from delegation_audit.trust.require import is_among_submissions


def describe_commits(
    repo: Repo,
    reader: CommitReader,
    plans: PlanReader,
    update: Update,
    commits: Sequence[Commit],
    repeated: Mapping[str, Collection[str]],
    kinds_of: Callable[[Changes], PathKinds],
) -> NewCommits:
    """What each commit changes, with the kinds of those paths and the submissions among them.

    `repeated` is as `squashes.repeated_paths` gives it. `kinds_of` tells the kinds of paths in the end trees.
    """
    reader.changes.read(commits)
    described = [_describe(reader, commit, repeated.get(commit.id, ())) for commit in commits]
    changes: dict[str, PathChange] = {}  # for each path, the change that is hardest to account for
    carried: dict[str, Carried] = {}
    by_links: set[str] = set()
    for commit in described:
        own = {**commit.combined, **commit.changes}
        for path, sides in own.items():
            if path not in changes or _rank(sides) > _rank(changes[path]):
                changes[path] = sides
            if is_among_submissions(path) and not sides.is_deleted and sides.new not in carried:
                carried[sides.new] = _carried(repo, plans, path, sides)
        if any(side.startswith(LINK_MODE) for sides in own.values() for side in sides):
            trees = [repo.tree(one) for one in (*commit.parents, commit.id)]
            by_links |= control_paths(own, *trees) | policy_paths(own, *trees)
    kinds = kinds_of(changes)
    put_back = changes.keys() - update.changes.keys()
    return NewCommits(
        described,
        kinds._replace(control={*kinds.control, *by_links}),
        carried,
        entries_of(repo, update.old_tree, put_back),
    )


def _describe(reader: CommitReader, commit: Commit, repeated: Collection[str]) -> NewCommit:
    combined: dict[str, PathChange] = {}
    if len(commit.parents) > 1:
        first, *others = reader.changes.against_parents(commit)
        for path in set(first).intersection(*others):
            # Git follows a rename only to a path that one side lacks. No merge of two submissions is honest.
            if is_among_submissions(path) or any(changes[path].is_added for changes in (first, *others)):
                combined[path] = first[path]
    return NewCommit(
        commit.id,
        commit.parents,
        reader.changes.of(commit),
        is_persons=reader.is_by_committer(commit.id) and not commit.delegations,
        has_no_base=commit.id in reader.changes.without_base,
        combined=combined,
        repeated=repeated,
    )


def _rank(sides: PathChange) -> int:
    """How hard a change is to account for.

    A script or a link is allowed in fewer places than a plain file, and that in fewer than a deletion.
    """
    if sides.is_deleted:
        return 0
    return 1 if sides.is_plain else 2


def _carried(repo: Repo, plans: PlanReader, path: str, sides: PathChange) -> Carried:
    """Reads a file that a commit puts among the submissions."""
    tasks = tasks_spent_by(repo, sides.new)
    try:
        return Carried(tasks, True, plans.named_by(read_submission(repo, path, sides)))
    except ValueError:
        return Carried(tasks, False, None)


def among_other_refs(new: NewCommits, repo: Repo, sources: EvidenceSources, update: Update, is_new: bool) -> NewCommits:
    """Adds how the commits stand to the other protected refs. `is_new` says whether the update makes its ref."""
    default_tip = sources.default_tip
    is_foreign = bool(is_new and default_tip and new.commits and not repo.merge_base(default_tip, new.commits[-1].id))

    @cache
    def other_tips() -> list[str]:
        """A chain of landings has each tip that its ref has had."""
        chains = (tip for chain, tip in sources.refs.tips(LANDINGS) if protected_ref(chain) != update.ref)
        return [*filter(None, [default_tip]), *chains]

    def is_on_another_ref(commit: NewCommit) -> bool:
        passing = (
            path for path, sides in commit.changes.items() if path not in update.changes and not sides.is_deleted
        )
        return any(map(is_among_submissions, passing)) and repo.reaches(other_tips(), commit.id)

    commits = [commit._replace(is_on_another_ref=is_on_another_ref(commit)) for commit in new.commits]
    return new._replace(commits=commits, is_foreign=is_foreign)
