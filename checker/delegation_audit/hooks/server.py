"""The hooks on a server."""

import json
import os
import sys
import time
from itertools import takewhile

from delegation_audit.actions.check.moves import Known, Update
from delegation_audit.actions.check.push import check_updates
from delegation_audit.errors import CannotCheck, describe
from delegation_audit.hooks.updates import RECEIVE, parse_updates
from delegation_audit.journal.records.globs import is_glob
from delegation_audit.journal.records.policy import SERVER_LOG, Policy, Protect
from delegation_audit.report import text
from delegation_audit.store.checkpoints import checkpoint_refs
from delegation_audit.store.plans.auditor import Auditor
from delegation_audit.store.plans.cache import Cache
from delegation_audit.store.plans.outcome import Outcome
from delegation_audit.store.policy import hazards, server_policy
from delegation_audit.store.policy.default_branch import default_branch
from delegation_audit.store.policy.server_policy import OwnPolicy
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.lock import utc

_MOST_SHOWN = 10
_LOG_VERSION = 2  # version 1 said `accepted` for `passed`, though git may still turn such a push down
_PUSHER = ("GL_USERNAME", "GL_USER", "GITEA_PUSHER_NAME", "GITHUB_USER_LOGIN", "REMOTE_USER", "USER")


def receive(hook: str, arguments: list[str], policy: Policy | None, prefix: str) -> int:
    given = os.fsencode(" ".join([*arguments[1:], arguments[0]])) if hook == "update" else sys.stdin.buffer.read()
    repo, updates = Repo(), []
    try:
        updates = parse_updates(given, RECEIVE)
        own = server_policy.own_policy(repo, policy)
        # Only branches and tags vouch for a commit. Hosts write refs/pull and the like without running hooks.
        refs = repo.refs("refs/heads/", "refs/tags/")
        with Cache(repo.common_dir) as cache:
            outcome = _check(repo, own, cache, updates, refs)
        warnings = _warnings(repo, own, updates, refs, passed=not outcome.exit_code())
    except Exception as error:
        _log(repo, updates, {"verdict": "could-not-check", "reason": describe(error)[0]})
        raise
    code = outcome.exit_code()
    findings = [f"{found.severity}[{found.rule}] {found.fingerprint}" for found in outcome.findings[:100]]
    verdict = "rejected" if code else "not-enforced" if outcome.errors else "passed"
    entry = {"verdict": verdict, "checked": outcome.checked, "errors": outcome.errors, "findings": findings}
    _log(repo, updates, entry | {"waivers": [waiver._asdict() for waiver in outcome.exceptions]})
    if outcome.findings or outcome.checked["plans"]:
        for line in text.render(outcome, lambda style, words: words, _MOST_SHOWN):
            print(prefix + line if code else line)
    for warning in warnings[:_MOST_SHOWN]:
        print(text.inert(f"delegation-audit: warning: {warning.text}; {warning.fix}"))
    return code


def _check(repo: Repo, own: OwnPolicy, cache: Cache, updates: list[Update], refs: dict[str, str]) -> Outcome:
    listed = "".join(oid + "\n" for update in updates for oid in (update.old, update.new) if oid)
    for line in repo.text("cat-file", "--batch-check", stdin=listed).split("\n"):
        if line.endswith(" missing"):
            raise CannotCheck(f"the object {line.split()[0]} is not in this repository")
    branch = default_branch(repo, refs)
    policy, requested = server_policy.choose(repo, own, branch, lambda: _moves(repo, updates, branch.ref))
    if branch.ref != repo.branch and (requested or policy.protects(branch.ref)) and _moves(repo, updates, repo.branch):
        raise CannotCheck(
            f"this push would make {repo.branch} the default branch, whose policy says who counts, in place of "
            f"{branch.ref}. Ask the server's administrator to point HEAD at the right one"
        )
    auditor = Auditor(policy, cache)
    branches = [tip for ref, tip in refs.items() if ref.startswith("refs/heads/")]
    known = Known(
        list(refs.values()),
        branches,
        branch.tip,
        checkpoints=checkpoint_refs.LOCAL,
        default_ref=branch.ref if branch.tip else "refs/heads/main",
    )
    if protect := (requested or policy).protect:
        known = known._replace(refs=repo.refs(*_prefixes(protect)))
        updates = _through_aliases(repo, protect, updates)
    if requested:
        known = known._replace(guards={update.ref: requested for update in updates})
    pushed = check_updates(repo, auditor, updates, known)
    if pushed.spans and auditor.policy.enforce and not pushed.outcome.errors:
        from delegation_audit.actions.protect.starts import note_update

        for start, tip in pushed.spans:
            note_update(repo, start, tip)
    return pushed.outcome


def _moves(repo: Repo, updates: list[Update], ref: str) -> bool:
    """Whether the push moves the ref, by its own name or another."""
    return any(update.ref == ref or repo.target_of(update.ref) == ref for update in updates)


def _warnings(
    repo: Repo, own: OwnPolicy, updates: list[Update], refs: dict[str, str], passed: bool
) -> list[hazards.Hazard]:
    """About the policy, as things will stand after the push. One that brings only records gets none."""
    if all(update.ref.startswith(checkpoint_refs.NAMESPACE) for update in updates):
        return []
    after = dict(refs)
    prefixes = _prefixes(own.policy.protect) if own.policy.protect else set()
    if elsewhere := [prefix for prefix in prefixes if not prefix.startswith(("refs/heads", "refs/tags"))]:
        after |= repo.refs(*elsewhere)
    if passed:
        after |= {update.ref: update.new for update in updates if update.new}
    return list(hazards.of_server(repo, own, default_branch(repo, after), hazards.shown_refs(after)))


def _prefixes(protect: Protect) -> set[str]:
    """Those under which git lists every protected ref."""
    return {"/".join(takewhile(lambda part: not is_glob(part), pattern.split("/"))) for pattern in protect.refs}


def _through_aliases(repo: Repo, protect: Protect, updates: list[Update]) -> list[Update]:
    """A push to a symbolic ref moves the ref that it names, and with that every other that names it."""
    named = [update._replace(ref=target) for update in updates if (target := repo.target_of(update.ref))]
    rows = repo.text("for-each-ref", "--format=%(refname) %(symref)", *_prefixes(protect)).split("\n")
    aliases = [(name, target) for name, _, target in (row.partition(" ") for row in rows) if target]
    naming = [
        update._replace(ref=name)
        for name, target in aliases
        for update in (*updates, *named)
        if update.ref == target and not protect.covers(target)
    ]
    return list(dict.fromkeys([*updates, *named, *naming]))


def _log(repo: Repo, updates: list[Update], verdict: dict[str, object]) -> None:
    pusher = next((os.environ[name] for name in _PUSHER if os.environ.get(name)), None)
    refs = [update._asdict() for update in updates[:100]]
    entry = {"version": _LOG_VERSION, "time": utc(time.time()), "pusher": pusher, "refs": refs}
    try:
        with open(f"{repo.common_dir}/{SERVER_LOG}", "ab", buffering=0) as file:
            file.write(json.dumps(entry | verdict).encode() + b"\n")
    except OSError as error:
        print(f"delegation-audit: the verdict could not be logged: {error.strerror}", file=sys.stderr)
