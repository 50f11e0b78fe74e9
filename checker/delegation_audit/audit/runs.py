"""Runs of commits that do nothing to any plan but append to one journal.

Whatever is wrong partway through such a run is still there at its end, if only as a warning about ownership. So a run
whose two ends are sound is judged as one step. Any other is judged commit by commit.
"""

from collections.abc import Iterator

from delegation_audit.audit.session import Session
from delegation_audit.audit.steps import Steps
from delegation_audit.git.repo import Commit
from delegation_audit.records import layout
from delegation_audit.records.files import Place
from delegation_audit.rules.catalog import GROUPS
from delegation_audit.rules.finding import ERROR

_SHORTEST, _WINDOW = 16, 240


def step_through(steps: Steps, commits: list[Commit]) -> None:
    session = steps.session
    for start in range(0, len(commits), _WINDOW):
        window = commits[start : start + _WINDOW]
        may_join = len(window) >= _SHORTEST and ERROR not in session.policy.rules.values()
        for folder, run in _runs(session, window) if may_join else [("", window)]:
            if folder and len(run) >= _SHORTEST and _only_appends(session, folder, run) and _join(steps, folder, run):
                continue
            for done, commit in enumerate(run):
                # Commits tend to go on with the plans that they began with.
                if done == 2 and len(run) >= _SHORTEST:
                    session.objects.read_ahead(run, steps.versions.journals())
                steps.step(session.tree(commit), commit.parents, commit.id)


def _runs(session: Session, commits: list[Commit]) -> Iterator[tuple[str, list[Commit]]]:
    """Splits the commits. With each part, the plan whose journal is all that it changes, if there is one."""
    touched: dict[str, list[str]] = {commit.id: [] for commit in commits}
    for commit_id, path, modes in session.repo.diffs(one.id for one in commits if len(one.parents) == 1):
        if session.globs.enclosing(path) or {".dwp", "plans"} & set(path.split("/")):
            touched[commit_id].append(path if modes.startswith(":100644 100644") else "")
    current, run = "", list[Commit]()
    for commit in commits:
        folder, _, name = touched[commit.id][0].rpartition("/") if len(touched[commit.id]) == 1 else ("", "", "")
        folder = folder if name == layout.JOURNAL and session.globs.enclosing(folder) == folder else ""
        if run and (folder != current or (folder and commit.parents != (run[-1].id,))):
            yield current, run
            run = []
        current = folder
        run.append(commit)
    yield current, run


def _only_appends(session: Session, folder: str, run: list[Commit]) -> bool:
    trees = [session.objects.tree_of(run[0].parents[0]).id, *(commit.tree for commit in run)]
    return session.objects.only_gains_lines(trees, f"{folder}/{layout.JOURNAL}")


def _join(steps: Steps, folder: str, run: list[Commit]) -> bool:
    session = steps.session
    first, last = Place(session.objects.tree_of(run[0].parents[0]), folder), Place(session.tree(run[-1]), folder)
    before = steps.versions.audit(first, as_baseline=True).findings
    judged = steps.versions.judge(last, [first], committed=True)
    found = *before, *judged.audit.findings, *judged.sifted.new
    if any(one.severity == ERROR or GROUPS[one.rule] == "Ownership" for one in found):
        return False
    steps.record(judged, run[-1].id)
    return True
