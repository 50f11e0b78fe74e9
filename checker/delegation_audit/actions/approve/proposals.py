"""`approve`: what is shown and what is signed come from one reading of the plan and of its refs."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from delegation_audit.actions.approve import approved_words, check_cautions, current, landing_cautions, view
from delegation_audit.actions.approve.change_view import change_view
from delegation_audit.actions.approve.lines import Line, item, quoted
from delegation_audit.actions.context import Context
from delegation_audit.actions.requests.states import sources_on
from delegation_audit.actions.requests.stops import Stop, candidate_of, judge_candidate
from delegation_audit.actions.witness.put_back import trees_of
from delegation_audit.errors import CannotCheck, Refused
from delegation_audit.journal.model.replay import Replay
from delegation_audit.journal.model.signatures import Signed
from delegation_audit.journal.records.approval import Approval, Opening
from delegation_audit.journal.records.changes import BoundChange
from delegation_audit.journal.records.contract import Contract
from delegation_audit.journal.records.digests import has_digest
from delegation_audit.journal.records.documents import Json
from delegation_audit.journal.records.files import FILE
from delegation_audit.journal.rules.approvals import line_digest
from delegation_audit.journal.rules.chain import revision_documents
from delegation_audit.protect import targets
from delegation_audit.protect.gather import plans
from delegation_audit.protect.gather.history import landed_in
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records import requests
from delegation_audit.store.refs import RefView
from delegation_audit.store.remote import Remote
from delegation_audit.system.git.merges import Merges
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named, is_shallow, new_commits
from delegation_audit.trust import grant
from delegation_audit.trust.evidence import ApprovalFile, Plan
from delegation_audit.trust.formats.land_request import LandRequest, SentSignOff
from delegation_audit.trust.require import paths_of, work_among


class Asked(NamedTuple):
    """The options of `approve`."""

    refs: Sequence[str] = ()
    reopen: Sequence[str] = ()
    tests_may_change: bool = False
    withdraw: bool = False
    signoff: int | None = None
    change: str | None = None  # a revision


class Proposal(NamedTuple):
    """What a person is shown, and what they would sign."""

    lines: list[Line]
    unsigned: Approval
    revision: int
    offers_tests: bool = False  # a task holds its own tests, and the approval does not let it change them


class ApproversClone(NamedTuple):
    """The repository in which a person signs. Outside git there is none, and an approval names no ref."""

    context: Context
    remote: Remote

    @property
    def repo(self) -> Repo:
        return self.context.repo

    def tips(self, asked: Sequence[str]) -> dict[str, Commit]:
        """The refs that a signature is for. One that nobody asked for and nothing protects may be left out."""
        tips = {}
        for ref in dict.fromkeys(targets.full_name(self.repo, name) for name in asked or [self.remote.default_ref]):
            tip = self.remote.tip(ref)
            needed = bool(asked) or self.remote.policy_for(ref, tip).protects(ref)
            if tip is None and needed:
                where = (
                    f"on {self.remote.name}. Push it first" if self.remote.name else "here. Make it and push it first"
                )
                raise Refused(f"nothing was signed: {ref} does not exist yet {where}, since a signature names its tip")
            if tip and (needed or not is_shallow(self.repo)):
                tips[ref] = tip
        return tips

    def requests_about(self, ref: str, commit: str) -> list[LandRequest]:
        """The remote's requests that a commit may land on a ref, newest first."""
        if self.remote.name is None:
            return []
        found = requests.fetch(self.repo, self.remote.name, self.remote.records, self.context.policy.approval_days)
        return [request for request, _ in reversed(found.posted) if (request.ref, request.commit) == (ref, commit)]

    def stop(self, ref: str, tip: Commit, revision: str) -> Stop:
        """How the change stands that merging a revision into a ref would make."""
        auditor = self.context.auditor.under(self.remote.policy_for(ref, tip))
        commit, merges = commit_named(self.repo, revision), Merges(self.repo)
        runs = (request.ran_on for request in self.requests_about(ref, commit.id))
        candidate = candidate_of(merges, ref, tip, commit, next(filter(None, runs), None))
        self.remote.fetch_statements(candidate.trees)
        sources = sources_on(self.remote, RefView.of_clone(self.repo), ref)
        if stop := judge_candidate(merges, auditor, sources, candidate):
            return stop
        raise Refused(f"nothing was signed: {revision} does not merge cleanly into {ref}. Bring it up to date first")


def propose(
    clone: ApproversClone | None, replay: Replay, asked: Asked, width: int, sent: SentSignOff | None = None
) -> Proposal:
    """The approval, withdrawal or sign-off that the options ask for.

    `sent` is a sign-off that the plan here does not have yet.
    """
    if replay.chain.fault or not replay.chain.final:
        name = replay.place.name
        raise Refused(f"nothing was signed: the contract of {name} does not hold. Run `delegation-audit check`")
    if asked.signoff is not None:
        signoff = _sent(sent) if sent else _recorded(replay, asked.signoff)
        return _propose_signoff(clone, replay, signoff, asked, width)
    place, live = replay.place, replay.chain.final[-1]
    if unknown := [task for task in asked.reopen if task not in live.tasks]:
        raise CannotCheck(f"nothing was signed: revision {live.revision} of {place.name} has no task {unknown[0]}")
    if clone is None and (asked.refs or asked.withdraw):
        raise CannotCheck("nothing was signed: --ref and --withdraw need a git repository, and this plan is in none")
    unsigned = Approval(place.name, place.root, live.id, "", tests_may_change=asked.tests_may_change)
    plan, openings = _openings(clone, replay, asked) if clone else (None, [])
    if asked.withdraw:
        closed = tuple(opening._replace(tasks=()) for opening in openings)
        lines = list(item(f"{quoted(place.name)}: withdraws its approval", width, "bold", ""))
        for opening in closed:
            lines += item(f"no task stays open on {quoted(opening.ref)}", width)
        return Proposal(lines, unsigned._replace(openings=closed, withdraws=True), live.revision)
    newest = {opening.ref: grant.newest_approval(plan.approvals, opening.ref) for opening in openings} if plan else {}
    last = _compared_with(replay, list(newest.values()))
    beyond = [f"{task} may land again" for task in asked.reopen]
    for ref, file in newest.items():
        if file and file.approval.withdraws:
            beyond.append(f"undoes the withdrawal of {file.approval.when} on {quoted(ref)}")
    if asked.tests_may_change:
        beyond.append("the tasks may change the tests that check them")
    refs = list(_describe(plan, live, openings)) if plan else []
    cautions, own_tests = list(check_cautions.about_plan_files(live, place)), list[str]()
    for opening in openings:
        assert clone is not None
        policy = clone.remote.policy_for(opening.ref, clone.repo.commit(opening.base))
        if policy.protects(opening.ref):
            cautions += landing_cautions.about_forbidden(revision_documents(replay)[-1], opening.ref)
        if policy.witnesses is not None:
            tasks, trees = [live.tasks[task] for task in opening.tasks], trees_of(clone.repo, opening.base)
            cautions += check_cautions.about_landing(tasks, live, place, policy, trees)
            own_tests += () if asked.tests_may_change else check_cautions.about_own_tests(tasks, place, policy, trees)
    lines = list(view.contract_view(replay, last, beyond, list(dict.fromkeys(cautions + own_tests)), refs, width))
    return Proposal(lines, unsigned._replace(openings=tuple(openings)), live.revision, bool(own_tests))


def _compared_with(replay: Replay, newest: list[ApprovalFile | None]) -> Signed | None:
    """The signed revision that is in force on the refs. Where they differ, or one has none, all of it is shown."""
    signed = [revision for revision in replay.signatures.revisions if revision.approval.root == replay.place.root]
    if any(revision.approval.openings for revision in signed) and newest:
        in_force = {file.approval.contract_id if file and file.by else None for file in newest}
        signed = [revision for revision in signed if in_force == {revision.contract.id}]
    return signed[-1] if signed else None


def _openings(clone: ApproversClone, replay: Replay, asked: Asked) -> tuple[Plan, list[Opening]]:
    """The plan by all its copies, and what a new approval would open on each ref."""
    repo, remote, tips = clone.repo, clone.remote, clone.tips(asked.refs)
    around = [remote.default_tip, remote.tip(repo.branch) if repo.branch else None]
    if asked.withdraw and not asked.refs:
        around += map(remote.tip, remote.protected_refs())  # a tracked plan's approval may be on its ref alone
    copies = current.all_copies(repo, clone.context.auditor, replay, [*tips.values(), *filter(None, around)])
    if not asked.withdraw:
        current.refuse_if_outdated(copies)
    plan = plans.plan_of(copies, replay.place.root, time.time())
    if plan is None:
        raise Refused(f"nothing was signed: {replay.place.name} cannot be replayed. Run `delegation-audit check`")
    if asked.withdraw and not asked.refs:
        for ref in _approved_refs(plan):
            if ref not in tips and (tip := remote.tip(ref)):
                tips[ref] = tip
    complete: dict[str, None] = {}
    for copy in copies:
        if plans.is_usable(copy.replay):
            complete |= dict.fromkeys(plans.ever_complete(copy.replay))
    openings = []
    for ref, tip in tips.items():
        landed = landed_in(repo, new_commits(repo, [tip.id], []))
        openings.append(grant.open_on(plan, replay.chain.final[-1], ref, tip.id, landed, complete, asked.reopen))
    return plan, openings


def _approved_refs(plan: Plan) -> list[str]:
    return sorted({opening.ref for approval, by in plan.approvals if by for opening in approval.openings})


def _describe(plan: Plan, contract: Contract, openings: list[Opening]) -> Iterator[str]:
    """Lines that say what an approval opens and leaves closed."""
    for opening in openings:
        yield f"on {quoted(opening.ref)}, from {opening.base[:12]}: {', '.join(opening.tasks) or 'NO TASK'}"
        for task in contract.tasks:
            if task in opening.landed:
                yield f"{task} has landed there, in {opening.landed[task][:12]}; --reopen {task} would open it again"
            elif task not in opening.tasks:
                yield f"{task} was complete under an approval of format 1, so may have landed; --reopen {task} opens it"
    for ref in sorted(set(_approved_refs(plan)) - {opening.ref for opening in openings}):
        newest = grant.newest_approval(plan.approvals, ref)
        if newest and newest.by and not newest.approval.withdraws:
            yield f"{quoted(ref)} keeps its approval of {newest.approval.when}; to replace that too, add a --ref"


class _SignOff(NamedTuple):
    event: Json
    digest: str  # of its line
    evidence: str  # how the file that it cites stands


def _sent(sent: SentSignOff) -> _SignOff:
    cites = sent.event.get("evidence_path")
    return _SignOff(sent.event, sent.digest, "that file WAS NOT SENT" if cites else "it cites NO EVIDENCE")


def _recorded(replay: Replay, seq: int) -> _SignOff:
    ordinals = {replay.at(ordinal).seq: ordinal for ordinal in replay.state.tasks.signoffs}
    if seq not in ordinals:
        there = f"those are at seq {', '.join(map(str, ordinals))}" if ordinals else "it has none"
        raise CannotCheck(f"nothing was signed: seq {seq} is no sign-off of {replay.place.name}; {there}")
    return _SignOff(replay.event(ordinals[seq]), line_digest(replay, ordinals[seq]), _evidence(replay, ordinals[seq]))


def _propose_signoff(
    clone: ApproversClone | None, replay: Replay, signoff: _SignOff, asked: Asked, width: int
) -> Proposal:
    place, (event, digest, evidence) = replay.place, signoff
    if event["plan"] != replay.chain.plan:
        raise Refused(f"nothing was signed: the sign-off names another plan than {place.name}")
    cited = replay.cited(event)
    if cited is None or cited not in replay.chain.final:
        raise Refused("nothing was signed: the sign-off cites a contract that the plan does not have")
    tips = clone.tips(asked.refs) if clone else {}
    approved = _approved_revisions(clone, replay, tips)
    contract = approved_words.one_wording(approved or [cited], event["task"], event["criterion"])
    lines, changes = list(view.signoff_view(event, contract, bool(approved), cited, evidence, width)), []
    if clone:
        for ref, tip in tips.items():
            judgement = clone.stop(ref, tip, asked.change or "HEAD").judgement
            for bound in work_of(judgement, replay, event["task"]):
                changes.append(bound)
                lines += change_view(judgement.repo, bound, width)
    unsigned = Approval(place.name, place.root, contract.id, "", (int(event["seq"]), digest), changes=tuple(changes))
    return Proposal(lines, unsigned, contract.revision)


def _approved_revisions(clone: ApproversClone | None, replay: Replay, tips: dict[str, Commit]) -> list[Contract]:
    """The revisions that are in force on the refs, by every copy of the plan. The copy here must have them."""
    copies = [plans.Replayed(replay, None)]
    if clone:
        copies = current.all_copies(clone.repo, clone.context.auditor, replay, list(tips.values()))
    plan = plans.plan_of(copies, replay.place.root, time.time())
    approved = approved_words.in_force(plan, tips) if plan else []
    if any(contract.id not in replay.chain.by_id for contract in approved):
        current.refuse_if_outdated(copies)
    return approved


def work_of(judgement: Judgement, replay: Replay, task: str) -> Iterator[BoundChange]:
    """The changes in a task's surface. Shared paths are bound apart, since another task may go on to change those."""
    update, own, shared = judgement.update, set[str](), set[str]()
    work = work_among(update.changes, judgement.change.kinds)
    # The revision that is approved when the task lands may be the last, or the last that is signed now.
    for contract in replay.chain.final[max(replay.signatures.covered - 1, 0) :]:
        if task in contract.tasks:
            paths = paths_of(contract.tasks[task], contract, replay.place.root, judgement.policy, work)
            own.update(paths.own)
            shared.update(paths.shared)
    groups = [own]
    if only_shared := shared - own:
        groups.append(only_shared)
    for group in groups:
        yield BoundChange(update.ref, judgement.old or "", {path: update.changes[path] for path in sorted(group)})


def _evidence(replay: Replay, ordinal: int) -> str:
    """How the file that a sign-off cites stands now, in words."""
    place, cited = replay.place, replay.state.citations.get(str(ordinal))
    if cited is None:
        return "it cites NO EVIDENCE"
    file = next((candidate for candidate in place.cited(cited.path) if candidate.entry.kind == FILE), None)
    if file is None:
        return "that file IS MISSING"
    if not cited.expected:
        return "it has no digest of that file, so the file MAY HAVE CHANGED since"
    if has_digest(place, file, str(cited.expected)):
        return "that file is as it was then"
    return "that file HAS CHANGED since"
