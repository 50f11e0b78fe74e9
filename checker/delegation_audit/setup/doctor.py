"""`doctor`: which hooks are really active, which plans they protect, and what would get in their way."""

import os
import shutil
from collections.abc import Iterator, Mapping

from delegation_audit.actions.approve import custody
from delegation_audit.actions.check.causes import UNIGNORE, ignore_rules
from delegation_audit.actions.check.disk import check_checkout
from delegation_audit.actions.context import Context
from delegation_audit.journal.records import layout
from delegation_audit.journal.records.digests import ATTRIBUTES_LINE
from delegation_audit.journal.records.documents import count
from delegation_audit.journal.records.files import Place, lookup
from delegation_audit.journal.records.policy import NO_ISOLATION, POLICY_FILE, Policy
from delegation_audit.journal.rules.commits import writers
from delegation_audit.journal.rules.ownership import cancel_command
from delegation_audit.report.status import finished_line
from delegation_audit.report.text import describe
from delegation_audit.setup import agent_health, dwp_skill, policy_checks
from delegation_audit.setup.active import DoctorLine, client_hooks, is_active, server_hook, stashes
from delegation_audit.store.checkpoints import checkpoint_refs, sync
from delegation_audit.store.checkpoints.adoptions import adoptions
from delegation_audit.store.plans.auditor import Assessment, Auditor
from delegation_audit.store.plans.find import Checkout, read_checkout
from delegation_audit.store.policy import choice, hazards
from delegation_audit.store.policy.default_branch import default_branch_of_server
from delegation_audit.store.policy.timeline import PolicyTimeline
from delegation_audit.store.worktree_index import WorktreeIndex, branch_delegation
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.git.transfer import default_remote
from delegation_audit.system.pre_commit_config import Framework, read_framework
from delegation_audit.system.sandbox.bubblewrap import isolation_problem
from delegation_audit.trust.shadows import HEADS, TAGS, RefNames, shadows

_ASK_TO_ENFORCE = "ask a person whether it is time to block"


def examine(repo: Repo) -> Iterator[DoctorLine]:
    """The lines that `doctor` prints, for a clone or a server."""
    if not repo.has_work_tree:
        yield server_hook(repo)
        yield from policy_checks.recording(repo)
        policy = choice.of_server(repo)
        if not policy.enforce:
            yield DoctorLine("Hooks", "the server's policy has enforce = false", _ASK_TO_ENFORCE)
        yield from _witness_lines(repo, policy)
        yield from policy_checks.on_server(repo)
        yield from _shadows(repo, policy)
        return
    framework, active = read_framework(repo.top), client_hooks(repo)
    yield from active.values()
    yield from agent_health.examine(repo)
    context = Context(repo, choice.on_disk(repo.top))
    auditor = context.auditor
    checkout = read_checkout(repo, auditor.policy)
    finished = _finished(context)
    listed = [place for place in checkout.places if place.label not in finished or finished[place.label].graded.errors]
    yield from _plans(repo, auditor, checkout, listed, finished)
    yield from _delegations(repo, context.worktrees, listed)
    yield from _witness_lines(repo, auditor.policy)
    yield from _policy(repo, auditor.policy)
    yield from policy_checks.in_clone(repo, auditor.policy)
    yield from _shadows(repo, auditor.policy)
    yield from _keys(repo, auditor.policy)
    # A finished plan gains no files, so one stands for all that lie beside it.
    samples = {place.root: place for place in checkout.tracked if place.label in finished}
    for place in [*(place for place in checkout.tracked if place.label not in finished), *samples.values()]:
        yield from _tracked_hazards(repo, place, framework)
    if checkout.tracked and stashes(repo):
        yield DoctorLine(
            "Hazards",
            "plans are tracked and pre-commit is installed: it stashes unstaged changes during a commit, and "
            "can discard an event that an agent appends meanwhile",
            "use the native hooks alone: `pre-commit uninstall`, then `delegation-audit install`",
        )


def _finished(context: Context) -> dict[str, Assessment]:
    """The assessments of the checkout's finished plans, keyed by label."""
    plans = check_checkout(context).plans if context.policy.protect else []
    return {plan.assessed.place.label: plan.assessed for plan in plans if plan.assessed.finished}


def _plans(
    repo: Repo, auditor: Auditor, checkout: Checkout, listed: list[Place], finished: Mapping[str, Assessment]
) -> Iterator[DoctorLine]:
    """A line for each listed plan that says what protects it, and lines for how it stands to its published copy."""
    checkpoints = {checkpoint.ref: checkpoint for checkpoint in checkpoint_refs.list_checkpoints(repo)}
    is_hooked = is_active(repo, "pre-commit")
    under_way = [place for place in checkout.untracked if place.has_records and place.label not in finished]
    synced = sync.of_plans(repo, auditor, under_way)
    for place in listed:
        if not place.has_records:
            continue
        if assessed := finished.get(place.label):
            errors = count(len(assessed.graded.errors), "error")
            yield DoctorLine("Plans", f"{place.label}: finished, with {errors}", "run `delegation-audit check`")
            continue
        checkpoint = checkpoints.get(checkpoint_refs.ref_for(place))
        if place.folder in checkout.in_index:
            kind, fix = "tracked", "commit it"
            baseline = "HEAD" if lookup(repo.tree(repo.head), place.folder) else None
        else:
            kind, fix = "ignored", "run `delegation-audit checkpoint`"
            baseline = "checkpoint" if checkpoint else None
        text = f"{place.label}: {kind}; {', '.join(_protections(auditor, place, baseline))}"
        if not is_hooked:
            text += "; no hook runs these"
        yield DoctorLine("Plans", text) if baseline else DoctorLine("Plans", f"{text}; it has no baseline yet", fix)
        if shared := synced.get(place):
            stuck = shared.state in (sync.SyncState.behind, sync.SyncState.diverged)
            yield DoctorLine("Plans", f"{place.name} {shared}", shared.way_on(place.name) if stuck else None)
        for adoption in adoptions(repo, [checkpoint] if checkpoint else []):
            yield DoctorLine("Plans", describe(adoption))
    if unlisted := len(checkout.places) - len(listed):
        yield DoctorLine("Plans", finished_line(unlisted))
    if not checkout.places:
        yield from (DoctorLine("Plans", line) for line in dwp_skill.introduction(repo, checkout) or ["none found"])


def _protections(auditor: Auditor, place: Place, baseline: str | None) -> Iterator[str]:
    yield "replay"
    if baseline:
        yield f"baseline ({baseline})"
    if auditor.policy.signers and layout.SEAL in place.listing():
        yield "seal"
    if auditor.policy.approvers is not None and auditor.replay(place).signatures.covered:
        yield "approval"


def _delegations(repo: Repo, worktrees: WorktreeIndex, places: list[Place]) -> Iterator[DoctorLine]:
    """Hazards for open delegations whose worktree and branch are gone, and for a main checkout that git cannot find."""
    branches = set(map(branch_delegation, repo.refs("refs/heads/", "refs/remotes/")))
    for writer in writers(map(worktrees.auditor.replay, places)):
        if (path := worktrees.location(writer)) and not os.path.lexists(path) and writer.name not in branches:
            cancel = cancel_command(writer.replay.place.label, writer.delegation)
            fix = f"unless it is about to start or works in another clone, run {cancel}"
            yield DoctorLine(
                "Plans", f"{writer.describe()} is open, and its worktree and its branch are both gone", fix
            )
    if worktrees.lacks_main:
        yield DoctorLine(
            "Plans", "git keeps no trace of the main checkout", "run `delegation-audit checkpoint` there once"
        )


def _policy(repo: Repo, policy: Policy) -> Iterator[DoctorLine]:
    if policy != choice.at_commit(repo, repo.head.id if repo.head else None, "at HEAD"):
        yield DoctorLine(
            "Hazards", f"{POLICY_FILE} differs from HEAD's, which is the one that hooks obey", "commit it by itself"
        )
    if not policy.enforce:
        yield DoctorLine("Hazards", "the policy has enforce = false, so nothing is blocked", _ASK_TO_ENFORCE)
    if policy.signers and not shutil.which("ssh-keygen"):
        yield DoctorLine("Hazards", "the policy lists signers, and ssh-keygen is not on PATH", "install OpenSSH")
    if policy.signers and not repo.config("delegationAudit.signingKey"):
        fix = "in the parent's checkout, run `git config delegationAudit.signingKey PATH`"
        yield DoctorLine("Hazards", "the policy lists signers, and the writer here has no key", fix)


def _shadows(repo: Repo, policy: Policy) -> Iterator[DoctorLine]:
    """Hazards for the refs that git could read in place of a protected one.

    In a clone, the refs looked at are the remote's branches and the tags.
    """
    if repo.has_work_tree:
        tracking = f"refs/remotes/{default_remote(repo)}/"
        listed = repo.refs(tracking, TAGS) if policy.protect else {}
        refs = [ref if ref.startswith(TAGS) else HEADS + ref.removeprefix(tracking) for ref in listed]
        refs = [ref for ref in refs if ref != f"{HEADS}HEAD"]
        protect = policy.protect
    else:
        tip = default_branch_of_server(repo).tip
        refs = hazards.shown_refs(repo.refs())
        protect = policy.protect or (PolicyTimeline(repo, tip).last_sound().protect if tip else None)
    if protect is None:
        return
    names = RefNames(protect, refs)
    for ref in refs:
        if (ref.startswith(TAGS) or not protect.covers(ref)) and (shadowed := names.shadowed_by(ref)):
            fix = "for a person: delete that ref, on the server and in each clone"
            yield DoctorLine("Hazards", shadows(ref, shadowed).message, fix)


def _keys(repo: Repo, policy: Policy) -> Iterator[DoctorLine]:
    yield from (DoctorLine("Hazards", key.text, key.fix) for key in custody.usable_keys(repo, policy))
    if repo.config("delegationAudit.witnessKey") and "CI" not in os.environ:
        fix = "for a person: keep that key with the witness alone, where no agent works"
        yield DoctorLine(
            "Hazards", "delegationAudit.witnessKey is set here, so an agent may be able to witness its own work", fix
        )


def _tracked_hazards(repo: Repo, place: Place, framework: Framework) -> Iterator[DoctorLine]:
    """Hazards for whatever would ignore or rewrite a tracked plan's files, tried on names that it has or will have."""
    names = [
        layout.JOURNAL,
        layout.SEAL,
        layout.SNAPSHOT,
        "journal-archive-000001-000002.ndjson",
        "gates/T-a/001-a.log",
    ]
    names += [f"{layout.DELEGATIONS}/d1/{name}" for name in ("prompt.md", "result.json", "result.md", "result.txt")]
    paths = [f"{place.folder}/{name}" for name in names]
    listed = "".join(path + "\0" for path in paths)
    for rule in ignore_rules(repo, paths):
        yield DoctorLine("Hazards", f"{rule} would leave a tracked plan's files out of commits", UNIGNORE)
    # Three fields for each attribute of each path: the path, the attribute and its value.
    said = repo.fields("check-attr", "-z", "--stdin", "text", "eol", "filter", stdin=listed)
    automatic = repo.config("core.autocrlf", "bool-or-str") in ("true", "input")
    for text, eol, filtered in zip(said[2::9], said[5::9], said[8::9], strict=True):
        converts = text != "unset" and (automatic or text != "unspecified" or eol in ("lf", "crlf"))
        if converts or filtered not in ("unspecified", "unset"):
            cause = "core.autocrlf or a text attribute" if converts else f"the filter {filtered}"
            yield DoctorLine(
                "Hazards", f"{cause} would change a tracked plan's bytes", f"add `{ATTRIBUTES_LINE}` to .gitattributes"
            )
    for fixer in framework.fixers(paths):
        fix = f"add `exclude: (^|/)\\.dwp/` to that hook in {framework.file}"
        yield DoctorLine("Hazards", f"the hook {fixer} would rewrite a tracked plan's files", fix)


def _witness_lines(repo: Repo, policy: Policy) -> Iterator[DoctorLine]:
    """The lines on whether checks can be isolated here.

    Most clones never run the witness, so the lack of a sandbox is a hazard only where the witness's key is set.
    """
    wants_sandbox = policy.witness.isolation != NO_ISOLATION
    problem = isolation_problem()
    if problem is None:
        yield DoctorLine("Witness", "this machine can isolate checks, with bubblewrap")
    elif wants_sandbox and repo.config("delegationAudit.witnessKey"):
        yield DoctorLine("Witness", f"this machine cannot isolate checks: {problem.cause}", problem.fix)
    else:
        yield DoctorLine(
            "Witness",
            f"this machine cannot isolate checks, which only `witness run` needs: {problem.cause}. "
            f"To isolate them here, {problem.fix}",
        )
    if policy.protect and not wants_sandbox:
        yield DoctorLine(
            "Witness",
            'the policy has isolation = "none", so a check could write its own statement',
            "ask a person whether that line can go",
        )
