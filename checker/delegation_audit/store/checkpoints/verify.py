"""Checkpoint refs: each only moves forward, is never deleted, and holds the plan that it names and nothing else."""

import os
from collections.abc import Iterator
from itertools import takewhile

from delegation_audit.journal.model.finding import FaultKey, Finding, at_file, finding
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.contract import plan_id
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, FOLDER, Entry, Place, is_inside, lookup
from delegation_audit.journal.rules import history
from delegation_audit.journal.rules.records import STRAY_PATH, WRONG_PLAN
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.adoptions import adoptions
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.checkpoints.keep import BESIDE_CORE, is_gits, may_hold
from delegation_audit.store.plans.advice import Stage
from delegation_audit.store.plans.auditor import Assessment, AuditOptions, Auditor, Baseline
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.system.git import trees
from delegation_audit.system.git.repo import Commit, Repo

_SHORT = 50  # commits
_REMAKE = "make checkpoints with `delegation-audit checkpoint`, and send them with `delegation-audit publish`"


def _plan_named_by(ref: str) -> str | None:
    parsed = checkpoint_refs.parse_ref(ref)
    return parsed[0] if parsed else None


def _misnamed(ref: str, key: FaultKey, message: str) -> Finding:
    plan = _plan_named_by(ref)
    return finding(WRONG_PLAN, plan, at_file(ref, key.content), message, hint=_REMAKE, former=key.former)


def check_move(repo: Repo, auditor: Auditor, ref: str, old: str | None, new: str | None) -> Outcome:
    """Checks an update of a checkpoint ref, and each commit that it brings."""
    outcome, name = Outcome(auditor.policy), _plan_named_by(ref)
    if new is None:
        hint = f"leave the ref. If it has to go, {history.HISTORY_REWRITTEN.ask}"
        outcome.add([history.rewritten(name, ref, f"{ref} deleted", "a checkpoint cannot be deleted", hint)])
    elif name is None or repo.resolve(new + "^{commit}") != new:
        message = f"{ref} is not a commit under {checkpoint_refs.LOCAL}<plan>/<id>"
        outcome.add([_misnamed(ref, FaultKey("checkpoint-ref", ref), message)])
    elif old and not repo.reaches([new], old):
        plan = ref.removeprefix(checkpoint_refs.LOCAL)
        hint = f"`delegation-audit restore {plan} --from REMOTE` takes the published version"
        message = "a checkpoint only moves forward, and this one does not follow from the last"
        outcome.add([history.rewritten(name, ref, f"{old} {new}", message, hint)], new)
    else:
        _check_commits(repo, auditor, outcome, ref, repo.commits([new, f"^{old}"] if old else [new]))
    return outcome


def check_whole(repo: Repo, auditor: Auditor, checkpoint: Checkpoint) -> Outcome:
    """Checks a checkpoint's whole history: every finding at the tip, and any rewrite or stray path on the way there."""
    return assess_whole(repo, auditor, checkpoint)[0]


def assess_whole(repo: Repo, auditor: Auditor, checkpoint: Checkpoint) -> tuple[Outcome, Assessment | None]:
    """The outcome of `check_whole`, and the assessment of the plan at the tip, if the tip holds one."""
    commits = _history(repo, checkpoint.commit)
    place = checkpoint_refs.open_checkpoint(repo, checkpoint) if auditor.finishes else None
    finish = auditor.finish_of(auditor.replay(place)) if place else None
    if finish:
        auditor = auditor.as_of(finish)
    outcome, on_the_way = Outcome(auditor.policy), Outcome(auditor.policy)
    tip = _check_commits(repo, auditor, on_the_way, checkpoint.ref, commits)
    for fault in on_the_way.findings:
        if fault.rule in (history.HISTORY_REWRITTEN.name, STRAY_PATH.name) or fault.path == checkpoint.ref:
            outcome.add([fault], fault.commit)
    outcome.waived |= on_the_way.waived
    outcome.exceptions |= on_the_way.exceptions
    if any(commit.message.startswith("Adopt ") for commit in commits):
        outcome.exceptions |= dict.fromkeys(adoptions(repo, [checkpoint]))
    if tip is None:
        return outcome, None
    assessed = auditor.assess(tip, [], AuditOptions(Stage.CHECKPOINT, everything=True))
    outcome.count(assessed.audit, f"{checkpoint.plan}/{checkpoint.short_id}")
    outcome.take(assessed.graded, checkpoint.commit)
    return outcome, assessed._replace(finished=finish is not None)


def _history(repo: Repo, tip: str) -> list[Commit]:
    """The commits up to a tip, parents first. Reading a short line of them costs less than starting git to list it."""
    commits: list[Commit] = []
    commit = tip
    while len(commits) < _SHORT:
        header, _, message = os.fsdecode(b"".join(repo.objects.chunks(commit))).partition("\n\n")
        tree, *lines = header.split("\n")
        parents = tuple(
            line.removeprefix("parent ") for line in takewhile(lambda line: line.startswith("parent "), lines)
        )
        commits.append(Commit(commit, tree.removeprefix("tree "), parents, message))
        if not parents:
            return commits[::-1]
        if len(parents) > 1:
            break
        commit = parents[0]
    return repo.commits([tip])


def _check_commits(repo: Repo, auditor: Auditor, outcome: Outcome, ref: str, commits: list[Commit]) -> Place | None:
    """Assesses each commit's plan against its parents', adds to the outcome, and returns the plan at the tip."""
    name, short_id = checkpoint_refs.parse_ref(ref) or ("", "")
    place = None
    places: dict[str, Place | None] = {}
    for commit in commits:
        checkpoint_refs.check_format(ref, commit.message)
        place = places[commit.id] = checkpoint_refs.locate(repo.tree(commit), name)
        if place is None or not plan_id(place).startswith(short_id):
            message = f"checkpoint {commit.id[:12]} does not hold exactly one plan {name} with the id {short_id}"
            outcome.add([_misnamed(ref, FaultKey("checkpoint-plan", commit.id, name, short_id), message)], commit.id)
            place = None
            if outcome.errors:
                break
            continue
        parents = repo.objects.header(commit.id, "parent")
        earlier = (places.pop(parent, None) or checkpoint_refs.locate(repo.tree(parent), name) for parent in parents)
        baselines = [Baseline(version) for version in earlier if version]
        assessed = auditor.assess_in_its_time(place, baselines, AuditOptions(Stage.CHECKPOINT, narrow=True))
        if assessed.replay.skipped:
            message = f"the checkpoint holds no contract or journal of {name}"
            outcome.add([_misnamed(ref, FaultKey("checkpoint-empty", name), message)], commit.id)
        outcome.count(assessed.audit, f"{name}/{short_id}")
        outcome.take(assessed.graded, commit.id, assessed.replay.policy)
        outcome.add(_strays(repo, commit, parents, assessed.replay), commit.id)
    if place and outcome.forgivable():
        outcome.forgive(auditor.audit(auditor.replay(place), scanned=place))
    return place


def _strays(repo: Repo, commit: Commit, parents: list[str], replay: Replay) -> Iterator[Finding]:
    """A finding for each path that a commit brings and that does not belong in the plan's checkpoint."""
    place = replay.place
    before = Entry(FOLDER, repo.tree(parents[0]).id) if parents else None
    changes = trees.changes(repo.objects, "", before, Entry(FOLDER, commit.tree))
    brought = {path: entry for path, _, entry in changes if entry and entry.kind != FOLDER}
    unsure = {path: entry for path, entry in brought.items() if entry.kind != FILE or not _is_own(path, replay)}
    allowed = may_hold(replay) if unsure else set()
    # For a cited link, format 1 may hold the file twice: at the link's path, and where it really was.
    copies = {lookup(place.files, path) for path in allowed}
    for path, entry in unsure.items():
        if entry.kind != FILE or is_gits(path) or not (path in allowed or entry in copies):
            message = f"the checkpoint holds the {entry.kind} {clip(path)}, which is no record that the plan cites"
            yield finding(STRAY_PATH, place.name, at_file(path, f"{path} {entry.key}"), message)


def _is_own(path: str, replay: Replay) -> bool:
    """Whether a path is one of the usual cases of `may_hold`, which need no look at the rest of the plan."""
    if not is_inside(path, replay.place.folder) or is_gits(path):
        return False
    inner = path.removeprefix(replay.place.folder + "/")
    delegation = (
        inner.removeprefix(layout.DELEGATIONS + "/").rpartition("/")[0] if is_inside(inner, layout.DELEGATIONS) else ""
    )
    return (
        inner.rpartition("/")[0] == layout.APPROVALS
        or layout.is_core(inner)
        or inner in BESIDE_CORE
        or inner in replay.state.logs
        or delegation in replay.state.delegations
    )
