"""Which checkpoints hold a finished plan. The commit hook asks this of every plan whose folder is gone."""

from collections.abc import Iterable, Mapping

from delegation_audit.journal.records.files import lookup
from delegation_audit.journal.records.policy import POLICY_FILE
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.checkpoints.checkpoint_refs import Checkpoint
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.system.git.repo import Repo


def finished_among(repo: Repo, auditor: Auditor, checkpoints: Iterable[Checkpoint]) -> set[Checkpoint]:
    """The checkpoints among these whose plan is finished.

    The answers are kept in the cache, each for one checkpoint and its published version.
    """
    if auditor.finishes is None:
        return set()
    finishes, stored = auditor.finishes, auditor.cache
    policies = {ref: lookup(repo.tree(tip), POLICY_FILE) for ref, tip in finishes.tips.items()}
    key = stored.key(("finished", auditor.policy, policies)) if stored else ""
    note = stored.get_note(key) if stored else None
    known = _still_true(repo, note, finishes.tips)
    answers, finished = {}, set()
    for checkpoint in checkpoints:
        name = f"{checkpoint.ref} {checkpoint.commit} {finishes.published_commit(checkpoint.tail) or checkpoint.commit}"
        answers[name] = known[name] if name in known else _is_finished(repo, auditor, checkpoint)
        if answers[name]:
            finished.add(checkpoint)
    if stored and note != [finishes.tips, answers]:
        stored.put_note(key, [finishes.tips, answers])
    return finished


def _still_true(repo: Repo, note: object, tips: Mapping[str, str]) -> Mapping[str, bool]:
    """The answers in a cached note that still hold for the protected refs' tips.

    While the refs only move forward, what has landed stays so, and more may land.
    """
    match note:
        case [dict(before), dict(answers)] if before == tips:
            return answers
        case [dict(before), dict(answers)] if before.keys() == tips.keys():
            if all(repo.commit(tip) and repo.reaches([tips[ref]], tip) for ref, tip in before.items()):
                return {name: True for name, is_finished in answers.items() if is_finished}
    return {}


def _is_finished(repo: Repo, auditor: Auditor, checkpoint: Checkpoint) -> bool:
    place = checkpoint_refs.open_checkpoint(repo, checkpoint)
    return place is not None and auditor.is_finished(place)
