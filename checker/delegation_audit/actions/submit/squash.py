"""`submit --squash`: one commit in place of a branch's own, so that what was put back does not join the ref."""

from delegation_audit.actions.check.revisions import check_range
from delegation_audit.errors import Refused
from delegation_audit.journal.model.finding import ERROR
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.rules.catalog import GROUPS
from delegation_audit.protect.judge import Judgement
from delegation_audit.system.git.current_branch import bring_up_to_date, unfinished_operation
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.git.walks import commit_named, new_commits

_MOST_SUBJECTS = 100


def require_squashable(judgement: Judgement, tip: Commit) -> None:
    """Refuses a branch of which one commit would lose a person's signature, or hide what a delegate did."""
    repo = judgement.repo
    if operation := unfinished_operation(repo):
        raise Refused(f"nothing was squashed: a {operation} is under way here. Finish it first")
    commits = new_commits(repo, ["HEAD"], [tip.id])
    if signed := [commit for commit in commits if judgement.is_by_committer(commit)]:
        raise Refused(
            f"nothing was squashed: a committer has signed {signed[-1].id[:12]}, and the signature would be lost. "
            "Commit your own work afresh on a new branch from the ref's tip, and leave that commit to its signer"
        )
    for fault in check_range(repo, f"{tip.id}..HEAD", judgement.policy).findings:
        if fault.severity == ERROR and GROUPS[fault.rule] == "Ownership":
            raise Refused(
                f"nothing was squashed, since one commit would hide {fault.rule} in {(fault.commit or '')[:12]}: "
                f"{fault.message}. To go on, {fault.hint}"
            )


def squash(repo: Repo, ref: str, tip: Commit) -> str | None:
    """Leaves the branch as one unsigned commit on the ref's tip. Returns its old tip, or None if it was one already."""
    head = commit_named(repo, "HEAD")
    commits = new_commits(repo, [head.id], [tip.id])
    if not commits or head.parents == (tip.id,):
        return None
    if not repo.reaches([head.id], tip.id) and (conflicts := bring_up_to_date(repo, ref, tip)):
        raise Refused(f"nothing was squashed: this branch conflicts with {ref} in {conflicts[0]}. Merge that into it")
    merged = commit_named(repo, "HEAD")
    squashed = tip.id
    if merged.tree != tip.tree:
        squashed = repo.text("commit-tree", "--no-gpg-sign", "-p", tip.id, merged.tree, stdin=_message(commits, head))
    repo.run("update-ref", "-m", "submit --squash", "HEAD", squashed, merged.id)
    return head.id


def _message(commits: list[Commit], old_tip: Commit) -> str:
    """The commits' subjects. Their bodies are left out, so that no trailer makes the whole branch a delegate's."""
    subjects = [clip(commit.message.strip().partition("\n")[0], 200) for commit in commits if len(commit.parents) < 2]
    listed = [f"* {subject}" for subject in subjects[:_MOST_SUBJECTS]]
    return "\n".join([next(iter(subjects), "Squash"), "", *listed, "", f"Squashed from {old_tip.id}.", ""])
