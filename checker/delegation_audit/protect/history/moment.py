"""The moment that a witness's statement fixes: its time, and how each plan stood then."""

from collections.abc import Iterator
from typing import NamedTuple

from delegation_audit.journal.records.documents import parse_time
from delegation_audit.journal.records.policy import Policy
from delegation_audit.journal.records.roles import WITNESS
from delegation_audit.protect.judge import Judgement
from delegation_audit.protect.records import statements
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.refs import RefView
from delegation_audit.system import ssh
from delegation_audit.trust.evidence import ApprovalFile
from delegation_audit.trust.formats.statement import Statement


class Moment(NamedTuple):
    """A signed statement about an update, and its time."""

    time: float
    statement: Statement

    def set_back(self, view: RefView) -> RefView:
        """The same refs, with each plan's checkpoint at the commit that the witness read, where it has that."""
        repo = view.repo
        read = {
            (contract.plan, plan.checkpoint)
            for contract, plan in self.statement.plans.items()
            if plan.checkpoint and repo.commit(plan.checkpoint)
        }

        def then(ref: str, tip: str) -> tuple[str, str]:
            name, _ = checkpoint_refs.parse_ref(ref) or ("", "")
            return ref, next((commit for plan, commit in read if plan == name and repo.reaches([tip], commit)), tip)

        arriving = dict(then(ref, tip) for ref, tip in view.arriving.items())
        return view._replace(arriving=arriving, listed=[then(ref, tip) for ref, tip in view.listed])

    def unread(self, judgement: Judgement) -> ApprovalFile | None:
        """An approval that a refusal goes by and that the witness did not read. One that closes a plan comes first."""
        read = {(contract.root, contract.plan): plan.approvals for contract, plan in self.statement.plans.items()}
        for grant in sorted(judgement.account.requirement.grants, key=lambda grant: not grant.closed):
            approvals = read.get((grant.plan.root, grant.plan.name))
            if grant.newest and approvals is not None and grant.newest.approval.id not in approvals:
                return grant.newest
        return None


def moment_of(view: RefView, old: str | None, new: str, policy: Policy) -> Moment | None:
    """When a listed witness first saw the new commit's tree pass against the old one's, or failing that, fail."""
    old_tree, new_tree = view.repo.tree(old).id, view.repo.tree(new).id
    moments = []
    for stored in statements.for_tree(view, new_tree, policy.keyring(WITNESS), ssh.verify):
        said = stored.statement
        is_about_it = stored.by and said and said.conditions and said.conditions.base_tree == old_tree
        if said and is_about_it and (finished := parse_time(said.finished)):
            moments.append(Moment(finished.timestamp(), said))
    return min(moments, key=lambda moment: (not moment.statement.passed, moment.time), default=None)


def overtaken(refusing: Judgement, passing: Judgement) -> Iterator[ApprovalFile]:
    """The approvals, such as a withdrawal, by which one judgement refuses an update and which the other lacked."""
    had = {file.approval.id for plan in passing.change.plans for file in plan.approvals}
    newest = {grant.newest.approval.id: grant.newest for grant in refusing.account.requirement.grants if grant.newest}
    return (file for name, file in newest.items() if name not in had)
