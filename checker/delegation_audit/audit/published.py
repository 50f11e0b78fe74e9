"""Checkpoint refs: each only moves forward, is never deleted, and holds the plan that it names."""

from delegation_audit.audit.outcome import Outcome
from delegation_audit.audit.session import Session
from delegation_audit.audit.versions import Versions
from delegation_audit.git import checkpoints
from delegation_audit.git.checkpoints import Checkpoint
from delegation_audit.git.repo import Commit
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import Place
from delegation_audit.rules import history
from delegation_audit.rules.finding import Finding, at_file, finding
from delegation_audit.rules.records import WRONG_PLAN

_REMAKE = "make checkpoints with `delegation-audit checkpoint`, and send them with `delegation-audit publish`"


def _misnamed(ref: str, what: str) -> Finding:
    return finding(WRONG_PLAN, (checkpoints.parse_ref(ref) or [None])[0], at_file(ref, what), what, hint=_REMAKE)


def check_move(session: Session, outcome: Outcome, ref: str, old: str | None, new: str | None) -> None:
    repo, name = session.repo, (checkpoints.parse_ref(ref) or [None])[0]
    if new is None:
        hint = "leave the ref; a server's administrator can delete it there, or waive this"
        outcome.add([history.rewritten(name, ref, f"{ref} deleted", "a checkpoint cannot be deleted", hint)])
    elif name is None or repo.resolve(new + "^{commit}") != new:
        outcome.add([_misnamed(ref, f"{ref} is not a commit under {checkpoints.LOCAL}<plan>/<id>")])
    elif old and repo.commits([old, f"^{new}"], "-1"):
        hint = f"run `delegation-audit fetch`, then `delegation-audit restore {ref.removeprefix(checkpoints.LOCAL)}`"
        message = "a checkpoint only moves forward, and this one does not follow from the last"
        outcome.add([history.rewritten(name, ref, f"{old} {new}", message, hint)], new)
    else:
        _check_commits(session, outcome, ref, repo.commits([new, *([f"^{old}"] if old else [])]))


def check_whole(session: Session, outcome: Outcome, checkpoint: Checkpoint) -> None:
    """Every finding at the tip, and any rewrite on the way there."""
    on_the_way = Outcome(session.policy)
    tip = _check_commits(session, on_the_way, checkpoint.ref, session.repo.commits([checkpoint.commit]))
    for found in on_the_way.findings:
        if found.rule == "history-rewritten" or found.path == checkpoint.ref:
            outcome.add([found], found.commit)
    outcome.waived |= on_the_way.waived
    if tip:
        judged = Versions(session).judge(tip, [], everything=True)
        outcome.count(judged.audit, f"{checkpoint.plan}/{checkpoint.short_id}")
        outcome.take(judged.sifted, checkpoint.commit)


def _check_commits(session: Session, outcome: Outcome, ref: str, commits: list[Commit]) -> Place | None:
    """Returns the plan at the tip."""
    name, short_id = checkpoints.parse_ref(ref) or ("", "")
    objects, versions, place = session.objects, Versions(session, thorough=False), None
    places: dict[str, Place | None] = {}
    own = Outcome(session.policy)
    for commit in commits:
        checkpoints.check_format(ref, b"".join(objects.chunks(commit.id)).decode(errors="replace"))
        folder, tree = place.folder if place else None, session.tree(commit)
        place = Place(tree, folder) if folder and commit is not commits[-1] and tree.listing(folder) else None
        place = place or checkpoints.locate(tree, name)
        if place is None or not plan_id(place).startswith(short_id):
            message = f"checkpoint {commit.id[:12]} does not hold exactly one plan {name} with the id {short_id}"
            own.add([_misnamed(ref, message)], commit.id)
            place = None
            if own.errors:
                break
            continue
        parents = objects.header(commit.id, "parent")
        earlier = [places.pop(one, None) or checkpoints.locate(objects.tree_of(one), name) for one in parents]
        judged = versions.judge(place, list(filter(None, earlier)))
        places[commit.id] = place
        if judged.audit.state is None:
            own.add([_misnamed(ref, f"the checkpoint holds no contract or journal of {name}")], commit.id)
        own.count(judged.audit, f"{name}/{short_id}")
        own.take(judged.sifted._replace(new=[_as_published(found) for found in judged.sifted.new]), commit.id)
    if place:
        own.forgive_seals(versions.audit(place))
    outcome.merge(own)
    return place


def _as_published(found: Finding) -> Finding:
    """A checkpoint cannot be amended, so the usual advice about the last line does not hold."""
    if not found.hint.startswith("this is the last line"):
        return found
    return found._replace(hint="the line is already checkpointed, so leave it: review it, then waive this")
