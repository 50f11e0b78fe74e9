"""What was checkpointed, published or fetched, in words."""

from collections.abc import Iterable, Iterator

from delegation_audit.actions.check.ignored import Saved
from delegation_audit.actions.sharing import Fetched, Publication
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.rules.approvals import APPROVAL_INVALID
from delegation_audit.store.checkpoints.signatures import Offered
from delegation_audit.store.refs import CHANGES, LANDINGS, PLANS, STATEMENTS, copy_of

_MOST_LISTED = 20  # a new clone fetches every checkpoint that there has been


def saved_lines(saved: Iterable[Saved], adopted: bool = False) -> Iterator[str]:
    for plan, ref, seq, errors in saved:
        accepted = f", accepting {count(errors, 'error')}" if adopted and errors else ""
        yield f"checkpointed {plan} at seq {seq}{accepted}: {ref}"


def signature_lines(signatures: Iterable[Offered], remote: str) -> Iterator[str]:
    for path, problem in signatures:
        if problem:
            yield f"{path} is on {remote}, and was not added: it {problem}. {APPROVAL_INVALID.ask.capitalize()}"
        else:
            yield f"added the signature {path}"


def publication_lines(publication: Publication) -> Iterator[str]:
    yield from saved_lines(publication.saved)
    yield from signature_lines(publication.signatures, publication.remote)
    yield from (f"published {ref}" for ref in publication.sent)
    if not publication.sent:
        yield "nothing was published"
    yield from (sync.describe(checkpoint.plan) for checkpoint, sync in publication.held)
    yield from publication.refusal


def fetched_lines(fetched: Fetched) -> Iterator[str]:
    checkpoints, changes, landings, trees = (
        [ref for ref in fetched.refs if ref.startswith(store.local)] for store in (PLANS, CHANGES, LANDINGS, STATEMENTS)
    )
    if len(checkpoints) <= _MOST_LISTED:
        yield from (copy_of(ref, fetched.remote) for ref in checkpoints)
    yield from signature_lines(fetched.signatures, fetched.remote)
    yield from (f"set aside what {fetched.remote} has rewritten: {ref}" for ref in fetched.set_aside)
    parts = []
    if checkpoints:
        parts.append(count(len(checkpoints), "checkpoint"))
    if changes:
        parts.append(count(len(changes), "signed change"))
    if landings:
        parts.append(f"the landings of {count(len(landings), 'ref')}")
    if trees:
        parts.append(f"statements for {count(len(trees), 'tree')}")
    yield f"fetched {', '.join(parts) or 'nothing new'}"
