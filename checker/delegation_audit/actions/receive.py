"""A server judges a push."""

import time
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from delegation_audit.actions.check.push import check_pushed_commits
from delegation_audit.actions.check.record_refs import check_record_refs
from delegation_audit.actions.context import with_stored_cache
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import Policy, Protect
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import hazards, server_policy
from delegation_audit.store.policy.default_branch import DefaultBranch, default_branch_of_server
from delegation_audit.store.policy.server_policy import OwnPolicy
from delegation_audit.store.pushes import Destination, Push, RefUpdate
from delegation_audit.store.refs import LANDINGS, NAMESPACE, RefView
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.formats.landing import NOT_ENFORCED, PASSED

if TYPE_CHECKING:
    from delegation_audit.trust.basis import Basis


class Received(NamedTuple):
    """A server's answer to a push."""

    outcome: Outcome
    warnings: list[hazards.Hazard]  # about the server's policy
    bases: "dict[str, Basis]"  # by protected ref, what its update rests on


def receive(repo: Repo, updates: list[RefUpdate], given: Policy | None) -> Received:
    """Checks a push, and notes the updates of protected refs if it passes."""
    own = server_policy.own_policy(repo, given)
    # Only branches and tags vouch for a commit. Hosts write refs/pull and the like without running hooks.
    refs, aliases = _listed(repo, "refs/heads/", "refs/tags/")
    _require_objects(repo, updates)
    outcome, bases = _check(repo, own, updates, refs, aliases)
    return Received(outcome, _warnings(repo, own, updates, refs, passed=not outcome.exit_code()), bases)


def _listed(repo: Repo, *prefixes: str) -> tuple[dict[str, str], dict[str, str]]:
    """The tip of each ref, and the target of each that is symbolic."""
    listing = repo.text("for-each-ref", "--format=%(refname) %(objectname) %(symref)", *prefixes)
    rows = [line.split(" ") for line in listing.split("\n") if line]
    return {ref: tip for ref, tip, _ in rows}, {ref: target for ref, _, target in rows if target}


def _require_objects(repo: Repo, updates: list[RefUpdate]) -> None:
    listed = "".join(oid + "\n" for update in updates for oid in (update.old, update.new) if oid)
    for line in repo.text("cat-file", "--batch-check", stdin=listed).split("\n"):
        if line.endswith(" missing"):
            raise CannotCheck(f"the object {line.split()[0]} is not in this repository")


def _check(
    repo: Repo, own: OwnPolicy, updates: list[RefUpdate], refs: dict[str, str], aliases: dict[str, str]
) -> "tuple[Outcome, dict[str, Basis]]":
    """The outcome of a push, and what each protected update rests on.

    `own` is what was installed here. `policy` audits the plans. `protecting` says which refs are protected: it is the
    same, unless only the default branch's policy asks for protection, which is then `requested`.

    Most pushes bring neither a landing nor a protected ref, so the code for those is imported late.
    """
    began = time.time_ns()
    branch = default_branch_of_server(repo, refs)
    has_tag = any(update.ref.startswith("refs/tags/") for update in updates)
    policy, requested = server_policy.choose(repo, own, branch, lambda: has_tag or _moves(repo, updates, branch.ref))
    protecting = requested or policy
    if branch.ref != repo.branch and (requested or policy.protects(branch.ref)) and _moves(repo, updates, repo.branch):
        raise CannotCheck(
            f"this push would make {repo.branch} the default branch, whose policy says who counts, in place of "
            f"{branch.ref}. Ask the server's administrator to point HEAD at the right one"
        )
    existing = refs
    if protecting.protect:
        if elsewhere := _other_prefixes(protecting.protect):
            existing, aliases = _listed(repo, "refs/heads/", "refs/tags/", *elsewhere)
        updates = _through_aliases(repo, protecting.protect, updates, aliases)
    governing = {update.ref: protecting for update in updates if protecting.protects(update.ref)}
    branches = [tip for ref, tip in refs.items() if ref.startswith("refs/heads/")]
    default = branch if branch.tip or branch.ref in governing else DefaultBranch("refs/heads/main", None)
    push = Push(updates, Destination(list(refs.values()), branches, default, RefView.of_server(repo)))
    with with_stored_cache(repo, policy) as context:
        outcome, judgements = Outcome(policy), []
        check_record_refs(context.auditor, push, outcome)
        if governing:
            from delegation_audit.protect import pushes

            judgements = pushes.check_protected_refs(context.auditor, push, governing, existing, outcome)
        check_pushed_commits(context, push, push.parents_tips, outcome)
        if protecting.protect:
            from delegation_audit.protect.ref_names import check_tags_and_names

            outcome.merge(check_tags_and_names(push, protecting, existing))
        for update in updates:
            if own.follows and update.ref == branch.ref and update.new:
                from delegation_audit.protect.pushes import check_still_followable

                outcome.add([check_still_followable(repo, branch, update.new)], update.new)
            if update.ref.startswith(LANDINGS.local):
                from delegation_audit.protect.history import pushed

                outcome.add(pushed.check_move(repo, update, protecting))
        if not governing or outcome.exit_code():
            return outcome, {}
        protected = [update for update in updates if update.ref in governing]
        pushes.note_updates(repo, protected, judgements, branch, NOT_ENFORCED if outcome.errors else PASSED, began)
        return outcome, {judgement.update.ref: judgement.basis for judgement in judgements}


def _moves(repo: Repo, updates: list[RefUpdate], ref: str) -> bool:
    """Whether the push moves the ref, by its own name or another."""
    return any(update.ref == ref or repo.target_of(update.ref) == ref for update in updates)


def _warnings(
    repo: Repo, own: OwnPolicy, updates: list[RefUpdate], refs: dict[str, str], passed: bool
) -> list[hazards.Hazard]:
    """The warnings about the server's policy, as things will stand after the push.

    One that brings only records gets none.
    """
    if all(update.ref.startswith(NAMESPACE) for update in updates):
        return []
    after = dict(refs)
    if own.policy.protect and (elsewhere := _other_prefixes(own.policy.protect)):
        after |= repo.refs(*elsewhere)
    if passed:
        after |= {update.ref: update.new for update in updates if update.new}
    return list(hazards.of_server(repo, own, default_branch_of_server(repo, after), hazards.shown_refs(after)))


def _other_prefixes(protect: Protect) -> set[str]:
    """The prefixes under which git lists the protected refs that may be neither branches nor tags."""
    patterns = (pattern for pattern in protect.refs if not pattern.startswith(("refs/heads/", "refs/tags/")))
    return {"/".join(takewhile(lambda part: not is_glob(part), pattern.split("/"))) or "refs" for pattern in patterns}


def _through_aliases(
    repo: Repo, protect: Protect, updates: list[RefUpdate], aliases: dict[str, str]
) -> list[RefUpdate]:
    """The updates, with those that they cause through symbolic refs.

    A push to a symbolic ref moves the ref that it names, and with that every other that names it.
    """
    named = [update._replace(ref=target) for update in updates if (target := repo.target_of(update.ref))]
    naming = [
        update._replace(ref=name)
        for name, target in aliases.items()
        if protect.covers(name) or name.startswith("refs/tags/")
        for update in (*updates, *named)
        if update.ref == target and not protect.covers(target)
    ]
    return list(dict.fromkeys([*updates, *named, *naming]))
