"""The updates of protected refs in a push: judging each, and on a server, noting those that are let through."""

import hashlib
from collections.abc import Mapping, Sequence

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import Finding, at_file, finding
from delegation_audit.journal.records.policy import POLICY_FILE, Policy
from delegation_audit.journal.records.policy_file import has_committer
from delegation_audit.journal.rules.protection import CHANGE_UNACCOUNTED
from delegation_audit.protect.explaining import findings_of
from delegation_audit.protect.gather.sources import EvidenceSources
from delegation_audit.protect.judge import Judgement, judge, records_read
from delegation_audit.protect.landings import chain, notes
from delegation_audit.protect.starts import start_of
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import policies
from delegation_audit.store.policy.default_branch import DefaultBranch
from delegation_audit.store.policy.timeline import policy_bytes
from delegation_audit.store.pushes import Push, RefUpdate
from delegation_audit.system.clock import signing_time
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust import refusal
from delegation_audit.trust.formats.landing import Landing
from delegation_audit.trust.shadows import is_fixed_tag


def check_protected_refs(
    auditor: Auditor, push: Push, governing: Mapping[str, Policy], existing: Mapping[str, str], outcome: Outcome
) -> list[Judgement]:
    """Judges each update of a protected ref, adds its findings to the outcome, and returns the judgements.

    `governing` has the policy of each protected ref, and `existing` the tips of the receiving side's refs.
    """
    repo, destination, judgements = push.repo, push.destination, []
    sources = EvidenceSources(push.refs, destination.plans_on_disk, destination.default.tip)
    for ref, old, new in push.updates:
        # Git deletes a ref whatever old value the client states, even none.
        if ref not in governing or (old == new and new is not None):
            continue
        policy = governing[ref]
        under_its_policy = Outcome(policy)
        before, tip = (repo.commit(side) if side else None for side in (old, new))
        if tip and (old is None or (before and repo.reaches([tip.id], before.id))):
            protected_tips = [at for name, at in existing.items() if policy.protects(name)]
            start = before.id if before else start_of(repo, tip.id, policy, protected_tips)
            judgements.append(judge(Merges(repo), auditor.under(policy), sources, ref, start, tip))
            under_its_policy.add(findings_of(judgements[-1], "" if before else _since(start)), new)
        elif (old or not new) and policy.protect and is_fixed_tag(ref, policy.protect):
            continue  # the rule for tags speaks for one that is rewound or deleted, so that one waiver does
        elif new and tip is None:
            under_its_policy.add([refusal.no_commit(ref, new)], new)
        else:
            under_its_policy.add([refusal.not_forward(ref, old or "nothing", new)], new)
        outcome.merge(under_its_policy)
    return judgements


def _since(start: str | None) -> str:
    """How a refusal of a new ref says what that was compared with."""
    return f" since {start[:12]}" if start else ", since it starts from no other protected ref"


def note_updates(
    repo: Repo,
    updates: Sequence[RefUpdate],
    judgements: Sequence[Judgement],
    default: DefaultBranch,
    verdict: str,
    began: int,
) -> None:
    """Notes each update for its landing.

    `began` is the hook's start, in nanoseconds. A rewind or a deletion has no judgement.
    """
    by_ref = {judgement.ref: judgement for judgement in judgements}
    for ref, stated, pushed in updates:
        old, new = (commit.id if commit else None for commit in (repo.commit(ref), pushed and repo.commit(pushed)))
        if old == new or (pushed and not new) or (new and not _starts_at(repo, ref, stated, old)):
            continue
        judgement = by_ref.get(ref)
        landing = Landing(
            ref=ref,
            old=old,
            new=new,
            start=judgement.old if judgement else old,
            time=signing_time(judgement.now if judgement else began / 1e9),
            verdict=verdict,
            default_tip=default.tip if default.ref != ref else None,
            records=records_read(judgement) if judgement else {},
            squashed=judgement.squashed if judgement else (),
            previous=repo.resolve(chain.chain_ref(ref)),
        )
        notes.add(repo, landing, began)


def _starts_at(repo: Repo, ref: str, stated: str | None, tip: str | None) -> bool:
    """Whether the old tip that the client states is the ref's.

    Git turns down a push that states one which the ref has left. One that states a tip which the ref has yet to reach
    could land in a race with no note, so that raises.
    """
    commit = repo.commit(stated) if stated else None
    if (commit.id if commit else None) == tip:
        return True
    if commit and not (tip and repo.reaches([tip], commit.id)):
        raise CannotCheck(f"{ref} is not at {commit.id[:12]}, where this push starts: fetch it, and push again")
    return False


def check_still_followable(repo: Repo, branch: DefaultBranch, new: str) -> Finding | None:
    """The finding for a push that leaves the followed branch unprotected, or with no committer to change its policy."""
    commit = repo.commit(new)
    before, after = (policy_bytes(repo.tree(side)) for side in (branch.tip, commit))
    if commit is None or before == after:
        return None
    try:
        policy = policies.from_bytes(after, "that it brings")
        if policy.protects(branch.ref) and has_committer(policy):
            return None
        problem = "with no committer" if policy.protects(branch.ref) else "unprotected"
    except CannotCheck as error:
        problem = f"unprotected: {error}"
    message = f"the server follows the policy on {branch.name}, and this push would leave that branch {problem}"
    at = at_file(POLICY_FILE, f"{branch.ref} {hashlib.sha256(after).hexdigest()}")
    hint = f"leave the policy as it is. If it has to change so, {CHANGE_UNACCOUNTED.ask}"
    return finding(CHANGE_UNACCOUNTED, None, at, message, hint=hint)
