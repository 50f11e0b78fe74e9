"""Briefs: a kept prompt says what DWP asks of one, and holds no secret."""

import shlex
from functools import lru_cache

from delegation_audit.journal.model.audit import Inspection, Secret
from delegation_audit.journal.model.finding import WARNING, Finding, Rule, at_file, finding
from delegation_audit.journal.model.state import Delegation
from delegation_audit.journal.records import layout, limits
from delegation_audit.journal.records.digests import lfs_digest
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import FILE, Found, read

BRIEF_INCOMPLETE = Rule(
    "brief-incomplete",
    "A kept prompt lacks the task's title, one of its criteria word for word, or the worktree.",
    "A delegate knows only what its prompt tells it.",
    'A prompt that says only "do the API part".',
    "leave this prompt as it is, since its digest is on record, and put all three in the next",
    WARNING,
    relaxable=True,
)
SECRET_IN_RECORD = Rule(
    "secret-in-record",
    "A prompt, a request or a file about to be published holds a credential.",
    "Records are kept and shared, and cannot be edited afterwards.",
    "An access key pasted into a prompt.",
    "if no commit or checkpoint has the file yet, move it out of the plan",
    or_ask="Since the credential has to be revoked",
    exception="If it is not yet published, `delegation-audit repair PLAN --secrets` takes it out. If it is, revoke it, "
    "and purge it with `delegation-audit forget PLAN --purge`.",
    relaxable=True,
)


def check_brief(inspection: Inspection, delegation: Delegation, prompt: Found) -> None:
    """Reports a prompt that lacks the task's title, a criterion or the worktree. Case and spacing are ignored."""
    contract, files = inspection.replay.chain.by_id.get(delegation.contract_id), inspection.place.files
    task = contract.tasks.get(delegation.task) if contract else None
    if not contract or not task or files.size(prompt.entry) > limits.DOCUMENT or lfs_digest(inspection.place, prompt):
        return
    text = _squeezed(read(files, prompt.entry).decode(errors="replace"))
    wanted = {"the objective": task.title} | {name: contract.statements[name] for name in task.criteria}
    if delegation.worktree:
        wanted["the worktree"] = delegation.worktree.lstrip("./").rstrip("/")
    if lacking := [f'{what} ("{clip(words, 60)}")' for what, words in wanted.items() if _sought(words) not in text]:
        at = at_file(inspection.place.shown(prompt.path), f"{delegation.id} {delegation.prompt_digest}")
        inspection.report(BRIEF_INCOMPLETE, at, f"the prompt of delegation {delegation.id} lacks {', '.join(lacking)}")


def _squeezed(text: str) -> str:
    return " ".join(text.casefold().split())


_sought = lru_cache(maxsize=4096)(_squeezed)


def check_secrets(inspection: Inspection, folder: dict[str, Found]) -> None:
    """Reports each credential in a delegation's prompts and request."""
    place = inspection.place
    for name in (*layout.PROMPTS, layout.REQUEST):
        if name in folder and folder[name].entry.kind == FILE:
            path = folder[name].path
            for secret in inspection.probes.find_secrets(place, folder[name]):
                inspection.findings.append(secret_finding(place.name, place.shown(path), secret))


def is_contract(plan: str, path: str) -> bool:
    """Whether a path is that of a plan's manifest or of one of its contracts."""
    return path.rpartition(f"{plan}/")[2].partition("/")[0] in (layout.MANIFEST, layout.CONTRACT, layout.REVISIONS)


def way_to_send(plan: str, path: str) -> str:
    """The hint for a secret in a file that was about to be published."""
    if is_contract(plan, path):
        return f"a contract cannot change, so {SECRET_IN_RECORD.ask}"
    return (
        f"nothing was sent. Run `delegation-audit repair {shlex.quote(plan)} --secrets` to take it out, and try again"
    )


def secret_finding(plan: str, path: str, secret: Secret) -> Finding:
    inner = path.rpartition(f"{plan}/")[2]
    where = layout.JOURNAL if layout.ARCHIVE.fullmatch(inner) else inner
    at = at_file(path, f"{where} {secret.mark}", secret.line)
    return finding(SECRET_IN_RECORD, plan, at, f"this line holds what looks like a credential: {secret.kind}")
