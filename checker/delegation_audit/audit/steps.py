"""One tree against the trees that it comes from: a commit and its parents, or a ref's new tip and its old one."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from delegation_audit.audit.baselines import Baseline, Judged, advised, has_records
from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.versions import Versions
from delegation_audit.git import trees
from delegation_audit.git.objects import Tree
from delegation_audit.records.contract import NO_ID, plan_id
from delegation_audit.records.files import FILE, FOLDER, Entry, Place, join, lookup
from delegation_audit.rules import history, replay
from delegation_audit.rules.records import not_a_folder
from delegation_audit.rules.verdict import grades, sift


class Steps:
    def __init__(self, session: Session, outcome: Outcome, tips: Sequence[str], keep: bool = False) -> None:
        """The history of `tips` is searched for a plan that comes back. `keep` fills `judged`, for a single tree."""
        self.session = session
        self.outcome = outcome
        self.versions = Versions(session, thorough=keep)
        self.keep = keep
        self.judged: dict[str, Judged] = {}
        self.everything = False
        self.also_extends: Callable[[Place], list[Place]] = lambda place: []
        self._tips = tips
        self._by_name: dict[str, dict[str, list[str]]] = {}

    def step(self, tree: Tree, parents: Sequence[str], commit: str | None, witness: str | None = None) -> None:
        """Judges the plans that differ from any parent. What the commit `witness` has is not new."""
        objects, globs = self.session.objects, self.session.globs
        sides = [objects.tree_of(parent) for parent in parents]
        changed: dict[str, None] = {}
        for side in sides or [Tree(objects)]:
            for path, _, now in trees.changed_plans(side, tree, globs):
                changed[path] = None
                if now and now.kind not in (FILE, FOLDER) and all(lookup(one, path) != now for one in sides):
                    self.outcome.add([not_a_folder(path, now.kind)], commit)
        if not changed:
            return
        seen_by = [objects.tree_of(witness)] if witness else []
        everyone = list(dict.fromkeys(filter(None, [*parents, witness])))
        fork = self.session.repo.merge_base(*everyone) if len(everyone) > 1 else None
        fork_tree = objects.tree_of(fork) if fork else None
        earlier: dict[str, list[Place]] = {}
        for folder in changed:
            self._pair(tree, folder, sides, seen_by, fork_tree, earlier, commit)
        for folder, bases in earlier.items():
            place = Place(tree, folder)
            if not bases and has_records(place):
                bases = self._origins(place, sides, [] if witness else parents)
            witnesses = [Place(one, folder) for one in seen_by if _folder(one, folder)]
            how = {"everything": self.everything, "committed": commit is not None}
            self.record(self.versions.judge(place, bases, witnesses, **how), commit)

    def unchanged(self, tree: Tree, folders: Iterable[str], commit: str | None) -> None:
        """Judges those of the folders that `step` has not. Whatever they have, a parent had."""
        context, policy = self.session.context, self.session.policy
        if not self.everything:
            context = context._replace(find_secrets=lambda place, found: ())  # slow to load, for nothing new
        for folder in sorted(set(folders) - self.judged.keys()):
            if _folder(tree, folder):
                audit = replay.audit(Place(tree, folder), context)
                sifted = sift(audit.findings, policy, () if self.everything else grades(audit.findings, policy))
                self.record(Judged(audit, advised(sifted, audit, audit.events), audit.events), commit)

    def record(self, judged: Judged, commit: str | None) -> None:
        if self.keep:
            self.judged[judged.audit.place.folder] = judged
        self.outcome.count(judged.audit)
        self.outcome.take(judged.sifted, commit)

    def _pair(
        self,
        tree: Tree,
        folder: str,
        sides: list[Tree],
        seen_by: list[Tree],
        fork: Tree | None,
        earlier: dict[str, list[Place]],
        commit: str | None,
    ) -> None:
        """Adds to `earlier` the parents' versions of a folder, under the folder where each plan is now."""
        now = _folder(tree, folder)
        # Taking one side's version loses nothing if every other side has left the plan as it was at the fork.
        taken = any(_folder(side, folder) == now for side in sides + seen_by)
        if fork and taken and all(_folder(side, folder) in (now, _folder(fork, folder)) for side in sides):
            return
        if now:
            earlier.setdefault(folder, [])
        for old in (Place(side, folder) for side in sides if _folder(side, folder)):
            if not has_records(old):
                continue
            if now and has_records(Place(tree, folder)):
                earlier[folder].append(old)
            elif moved := [place for place in self._named(tree, old.name) if self._is_moved(old, place)]:
                for place in moved:
                    earlier.setdefault(place.folder, []).append(old)
            elif (last := Baseline(old, self.session.context).audit).state:
                self.outcome.add([history.removed(last, plan_id(old))], commit)

    def _is_moved(self, old: Place, new: Place) -> bool:
        """The same plan, or one that has turned up under its name just as it went."""
        return has_records(new) and (plan_id(new) == plan_id(old) or not old.files.listing(new.folder))

    def _named(self, tree: Tree, name: str) -> list[Place]:
        if tree.id not in self._by_name:
            self._by_name[tree.id] = {}
            for folder in trees.all_plans(tree, self.session.globs):
                self._by_name[tree.id].setdefault(folder.rpartition("/")[2], []).append(folder)
        return [Place(tree, folder) for folder in self._by_name[tree.id].get(name, ())]

    def _origins(self, place: Place, sides: list[Tree], parents: Sequence[str]) -> list[Place]:
        """For a plan that no parent has in this folder: its copies elsewhere, or its versions before it was removed."""
        found = [other for side in sides for other in self._named(side, place.name)]
        for commit, folder in self._removals.get(place.name, ()) if parents else ():
            if not self.session.repo.commits([commit, *(f"^{parent}" for parent in parents)], "-1"):
                before = self.session.objects.header(commit, "parent")
                found += [Place(self.session.objects.tree_of(parent), folder) for parent in before]
        own = plan_id(place) if found else NO_ID
        return [other for other in found if plan_id(other) == own != NO_ID] + self.also_extends(place)

    @cached_property
    def _removals(self) -> dict[str, list[tuple[str, str]]]:
        """By plan name, each commit that deleted its manifest or contract, and the folder."""
        repo, found = self.session.repo, {}
        specs = [
            f":(glob){join(pattern)}/{name}"
            for pattern in self.session.policy.plans
            for name in ("manifest.json", "contract.json")
        ]
        commits = repo.text("rev-list", "--stdin", stdin="".join(tip + "\n" for tip in self._tips)).split()
        for commit, path, _ in repo.diffs(commits, "-m", "--diff-filter=D", "--", *specs):
            found[commit, path.rpartition("/")[0]] = True
        by_name: dict[str, list[tuple[str, str]]] = {}
        for commit, folder in found:
            by_name.setdefault(folder.rpartition("/")[2], []).append((commit, folder))
        return by_name


def _folder(tree: Tree, path: str) -> Entry | None:
    entry = lookup(tree, path)
    return entry if entry and entry.kind == FOLDER else None
