"""What [protect] asks of the refs that it does not list: tags answer, and no name stands in for a protected ref."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from delegation_audit.errors import CannotCheck
from delegation_audit.journal.model.finding import OFF, WARNING, Finding
from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.journal.rules.protection import REF_SHADOWS, TAG_UNACCOUNTED
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.pushes import Push, RefUpdate
from delegation_audit.store.refs import NAMESPACE
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import remote_refs
from delegation_audit.system.git.walks import is_shallow
from delegation_audit.trust import shadows


def check_tags_and_names(push: Push, policy: Policy, existing: Mapping[str, str]) -> Outcome:
    """Holds a push to the rules for tags and names, on a server.

    `existing` has its branches, its tags and its protected refs.
    """
    outcome = Outcome(policy)
    if protect := policy.protect:
        if any(new and ref not in existing and protect.covers(ref) for ref, _, new in push.updates):
            existing = push.repo.refs()  # a ref of any kind may shadow the new one
        outcome.add(_findings(push, push.updates, protect, existing, on_server=True))
    return outcome


def check_sent(push: Push, policy: Policy, fetched: Mapping[str, str], remote: str) -> Outcome:
    """Holds a push to those rules in a clone, which refuses only what the server is sure to, and warns of the rest.

    `fetched` has the remote's branches as they were last fetched, and `policy` is its default branch's then. So a
    refusal first asks the remote for its refs. A tag that moves or goes may have the administrator's waiver.
    """
    outcome = Outcome(policy)
    try:
        if policy.protect:
            _check_sent(push, policy.protect, fetched, remote, outcome)
    except CannotCheck as error:  # such as for a signature, with no gpg here
        outcome.notes.append(f"the tags are left to the server: {error}")
    return outcome


def _check_sent(push: Push, protect: Protect, fetched: Mapping[str, str], remote: str, outcome: Outcome) -> None:
    policy = outcome.policy
    doubtful = list(filter(None, _findings(push, push.updates, protect, fetched, on_server=False)))
    if doubtful and (theirs := _listed_by(push, protect, remote)):
        updates = [update._replace(old=theirs.get(update.ref)) for update in push.updates]
        changed_tags = [update for update in updates if update.old and update.ref.startswith(shadows.TAGS)]
        others = [update for update in updates if update.new and update not in changed_tags]
        outcome.add(_findings(push, others, protect, theirs, on_server=False))
        doubtful = list(filter(None, _findings(push, changed_tags, protect, theirs, on_server=False)))
    warned = {rule.name: WARNING for rule in (TAG_UNACCOUNTED, REF_SHADOWS) if policy.rules.get(rule.name) != OFF}
    warnings = Outcome(policy._replace(rules={**policy.rules, **warned}))
    warnings.add(doubtful)
    outcome.merge(warnings)


def _listed_by(push: Push, protect: Protect, remote: str) -> dict[str, str] | None:
    """The remote's refs. None if it does not answer, or if the clone lacks its policy or protected history."""
    repo, default = push.repo, push.destination.default
    with suppress(CannotCheck):
        theirs = remote_refs(repo, remote, "refs/") if remote else {}
        tips = (tip for ref, tip in theirs.items() if protect.covers(ref) and not ref.startswith(shadows.TAGS))
        if theirs.get(default.ref) == default.tip and all(map(repo.commit, tips)) and not is_shallow(repo):
            return theirs
    return None


def _findings(
    push: Push, updates: list[RefUpdate], protect: Protect, existing: Mapping[str, str], on_server: bool
) -> Iterator[Finding | None]:
    if pushed := {ref: new for ref, _, new in updates if new and not ref.startswith(NAMESPACE)}:
        yield from shadows.findings(protect, existing, pushed, _hidden_commits(push.repo, pushed) if on_server else {})
    if tags := [update for update in updates if shadows.is_fixed_tag(update.ref, protect)]:
        from delegation_audit.protect.tags import check_tags  # most pushes have no tag

        yield from check_tags(push, tags, protect, existing, on_server)


def _hidden_commits(repo: Repo, pushed: Mapping[str, str]) -> dict[str, str]:
    """By ref, the commit whose short id is the ref's name, unless the ref names that very commit."""
    short_ids = {ref: short_id for ref in pushed if (short_id := shadows.short_id_in(ref))}
    if not short_ids:
        return {}
    asked = "".join(f"{short_id}^{{commit}}\n{pushed[ref]}^{{commit}}\n" for ref, short_id in short_ids.items())
    rows = repo.text("cat-file", "--batch-check", stdin=asked).split("\n")
    return {
        ref: f"the commit {meant.split()[0]}"
        for (ref, short_id), meant, named in zip(short_ids.items(), rows[::2], rows[1::2], strict=True)
        if " commit " in meant and meant.startswith(short_id) and meant != named
    }
