"""Which hooks are really active, which plans they protect, and what would get in their way."""

import shutil
from collections.abc import Iterator

from delegation_audit.audit import policies
from delegation_audit.audit.baselines import has_records
from delegation_audit.audit.causes import UNIGNORE, ignore_rules
from delegation_audit.audit.checkout import Checkout, read_checkout
from delegation_audit.audit.session import Session
from delegation_audit.git import checkpoints
from delegation_audit.git.repo import Repo
from delegation_audit.host.framework import Framework, read_framework
from delegation_audit.records import layout
from delegation_audit.records.contract import plan_id
from delegation_audit.records.files import Place, lookup
from delegation_audit.records.policy import POLICY_FILE
from delegation_audit.rules.inspection import ATTRIBUTES_LINE
from delegation_audit.setup.active import Line, client_hooks, server_hook, stashes


def examine(repo: Repo) -> Iterator[Line]:
    if not repo.has_work_tree:
        yield server_hook(repo)
        if not policies.of_server(repo).enforce:
            yield Line("Hooks", "the server's policy has enforce = false", "remove that line to block")
        return
    framework, active = read_framework(repo.top), client_hooks(repo)
    yield from active.values()
    with Session(repo, policies.on_disk(repo.top)) as session:
        checkout = read_checkout(session)
        yield from _plans(session, checkout, active["pre-commit"].fix is None)
        yield from _policy(session)
        for place in checkout.tracked:
            yield from _tracked_hazards(repo, place, framework)
        if checkout.tracked and stashes(repo):
            yield Line(
                "Hazards",
                "plans are tracked and pre-commit is installed: it stashes unstaged changes during a commit, and "
                "can discard an event that an agent appends meanwhile",
                "use the native hooks alone: `pre-commit uninstall`, then `delegation-audit install`",
            )


def _plans(session: Session, checkout: Checkout, hooked: bool) -> Iterator[Line]:
    refs, head = session.repo.refs(checkpoints.LOCAL), session.tree(session.repo.head)
    for place in filter(has_records, checkout.places):
        kind, baseline = "ignored", "baseline (checkpoint)" * (checkpoints.ref_for(place.name, plan_id(place)) in refs)
        if place in checkout.tracked:
            kind, baseline = "tracked", "baseline (HEAD)" * bool(lookup(head, place.folder))
        sealed = session.policy.signers and layout.SEAL in place.listing()
        layers = ", ".join(filter(None, ["replay", baseline or None, "seal" if sealed else None]))
        text = f"{place.label}: {kind}; {layers}" + "; no hook runs these" * (not hooked)
        fix = "commit it" if kind == "tracked" else "run `delegation-audit checkpoint`"
        yield Line("Plans", text) if baseline else Line("Plans", f"{text}; it has no baseline yet", fix)
    if not checkout.places:
        yield Line("Plans", "none found")


def _policy(session: Session) -> Iterator[Line]:
    repo, policy = session.repo, session.policy
    if policy != policies.from_tree(session.tree(repo.head), "at HEAD"):
        yield Line(
            "Hazards", f"{POLICY_FILE} differs from HEAD's, which is the one that hooks obey", "commit it by itself"
        )
    if not policy.enforce:
        yield Line("Hazards", "the policy has enforce = false, so nothing is blocked", "remove that line to block")
    if policy.signers and not shutil.which("ssh-keygen"):
        yield Line("Hazards", "the policy lists signers, and ssh-keygen is not on PATH", "install OpenSSH")
    if policy.signers and not repo.config("delegationAudit.signingKey"):
        fix = "in the parent's checkout, run `git config delegationAudit.signingKey PATH`"
        yield Line("Hazards", "the policy lists signers, and the writer here has no key", fix)


def _tracked_hazards(repo: Repo, place: Place, framework: Framework) -> Iterator[Line]:
    """Tried on the names that a plan's files will have, whether or not it has them yet."""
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
        yield Line("Hazards", f"{rule} would leave a tracked plan's files out of commits", UNIGNORE)
    said = repo.fields("check-attr", "-z", "--stdin", "text", "eol", "filter", stdin=listed)
    automatic = repo.config("core.autocrlf", "bool-or-str") in ("true", "input")
    for text, eol, filtered in zip(said[2::9], said[5::9], said[8::9], strict=True):
        converts = text != "unset" and (automatic or text != "unspecified" or eol in ("lf", "crlf"))
        if converts or filtered not in ("unspecified", "unset"):
            cause = "core.autocrlf or a text attribute" if converts else f"the filter {filtered}"
            yield Line(
                "Hazards", f"{cause} would change a tracked plan's bytes", f"add `{ATTRIBUTES_LINE}` to .gitattributes"
            )
    for fixer in framework.fixers(paths):
        fix = "add `exclude: (^|/)\\.dwp/` to that hook in .pre-commit-config.yaml"
        yield Line("Hazards", f"the hook {fixer} would rewrite a tracked plan's files", fix)
