"""What is wrong with a ref's past, as findings."""

from delegation_audit.journal.model.finding import ERROR, WARNING, Finding, at_file, finding
from delegation_audit.journal.records.documents import clip, printable
from delegation_audit.journal.rules.protection import LANDING_CLAIMED, LANDING_INVALID, LANDING_MISSING
from delegation_audit.protect.history.rejudge import UNSIGNED_START, UNSIGNED_STATEMENT, UNSIGNED_TIME, Verdict
from delegation_audit.protect.history.route import ChainEntry
from delegation_audit.protect.landings.chain import chain_ref
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import Rewound
from delegation_audit.system.git.walks import commit_named

_MOST_COMMITS = 10
_CLAIMS = {
    UNSIGNED_STATEMENT: "a statement that no listed witness has signed",
    UNSIGNED_TIME: "the time at which it is said to have landed, which nobody has signed",
    UNSIGNED_START: "the tip from which it is said to have landed, which lies before the start",
}
_HAS_LANDED = f"it has landed, so {LANDING_MISSING.ask}"


def _short(commit: str | None) -> str:
    return commit[:12] if commit else "nothing"


def _commits(repo: Repo, verdict: Verdict) -> str:
    """The commits of an update, as a message names them."""
    old, new, *_ = verdict.step
    if new is None or verdict.judgement is None:
        return f"{_short(old)}..{_short(new)}"
    commits = repo.commits([new, f"^{old}"] if old else [new])
    named = ", ".join(commit.id[:12] for commit in commits[-_MOST_COMMITS:])
    return f"{named} and {len(commits) - _MOST_COMMITS:,} before" if len(commits) > _MOST_COMMITS else named


def _reasons(verdict: Verdict) -> list[str]:
    """Each error's lines, less the advice on how to land a change."""
    lines = []
    for error in verdict.outcome.findings:
        if error.severity == ERROR:
            lines += error.message.split("\n")[1:-1] if error.listed else [error.message.partition(" That needs")[0]]
    return lines


def unaccounted_gap(repo: Repo, ref: str, verdict: Verdict) -> Finding:
    """The finding for an update that has no landing, and that nothing accounts for."""
    old, new, *_ = verdict.step
    subject = printable(clip(commit_named(repo, new or "").message.strip().partition("\n")[0], 60))
    heading = f'no landing covers {_short(new)} "{subject}", and nothing here accounts for it'
    message = "\n".join([heading, *_reasons(verdict)])
    return finding(LANDING_MISSING, None, at_file(ref, f"{ref} {old} {new}"), message)._replace(listed=True)


def recordable_gap(repo: Repo, ref: str, verdict: Verdict) -> Finding:
    """The finding for an update that has no landing, though its evidence is still there."""
    old, new, *_ = verdict.step
    message = f"no landing covers {_commits(repo, verdict)}. The evidence is still here, so it can be recorded"
    return finding(LANDING_MISSING, None, at_file(ref, f"{ref} {old} {new}"), message)


def as_landed(repo: Repo, ref: str, verdict: Verdict, fault: Finding) -> Finding:
    """A refusal's finding, for an update that was not refused."""
    if fault.severity != ERROR:
        return fault._replace(path=fault.path or ref)
    heading, *rest = fault.message.split("\n") if fault.listed else [fault.message]
    message = "\n".join([f"in the landing of {_commits(repo, verdict)}: {heading}", *rest[:-1]])
    return fault._replace(path=fault.path or ref, message=message, hint=_HAS_LANDED)


def claimed(ref: str, verdict: Verdict) -> Finding:
    """The finding for an update that passes only on something unsigned."""
    old, new, *_ = verdict.step
    message = f"{_short(old)}..{_short(new)} is only claimed: it depends on {_CLAIMS[verdict.claim or '']}"
    return finding(LANDING_CLAIMED, None, at_file(ref, f"{ref} {old} {new}"), message)


def claimed_start(ref: str, start: str | None) -> Finding:
    message = f"the start, {_short(start)}, is only claimed: it is the first landing's, and a chain can be cut"
    hint = "give the commit to start from, as in A.."
    return finding(LANDING_CLAIMED, None, at_file(ref, f"{ref} {start}"), message, hint=hint)


def invalid(ref: str, entry: ChainEntry, problem: str) -> Finding:
    about = f" of {_short(entry.start)}..{_short(entry.new)}" if entry.is_readable else ""
    message = f"the landing {entry.id[:12]}{about} {problem}"
    return finding(LANDING_INVALID, None, at_file(chain_ref(ref), entry.id), message)._replace(commit=entry.new)


def rewritten_record(error: Rewound) -> Finding:
    """The warning that a clone went by its own copies, since the remote has rewritten a record."""
    hint = "until that is settled, verify in a new clone too: it sees what the remote has now"
    return finding(
        LANDING_INVALID, None, at_file(error.refs[0], error.refs[0]), str(error), hint=hint, severity=WARNING
    )
