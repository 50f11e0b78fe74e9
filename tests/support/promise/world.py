"""A server with the hooks, and the one clone in which everyone works. Each push is put to the oracle."""

import itertools
import json
import random
from collections import Counter

import harness
from asking import REQUESTS, request_by_hand
from harness import Git, run, ssh_key
from isolation import NO_ISOLATION_LINE
from plans import Plan, write
from promise.history import History
from promise.oracle import Objection, Oracle, Signature, submitted
from promise.project import (
    EDITABLE,
    FIXED,
    MAIN,
    POLICY,
    RELEASE,
    REVIEWED,
    SUBMISSIONS,
    SURFACES,
    TASKS,
    is_protected,
    is_reviewed,
)

BLOCKED = "an honest push was refused"
UNVERIFIED = "verify --strict fails what was accepted"
SHADOWED = "git reads something else for a protected ref"


class World:
    """`cli` runs the version on trial, as the hooks do too."""

    def __init__(self, folder, cli=harness.cli, has_review=False, has_queue=False):
        self.folder, self.cli, self.chance, self.numbers = folder, cli, random.Random(0), itertools.count(1)
        self.objections, self.log, self.counts = [], [], Counter()
        # Commits that the agent knows of, beside the protected refs' tips.
        self.own_branches, self.signed_branches = [], []
        self.server = Git.init(folder / "server.git", "--bare", "--template=", "-b", "main", hooks=False)
        self.clone = Git.init(folder / "clone", "--template=", "-b", "main", hooks=False)
        self.history = History(self.clone.path)
        self.has_queue = has_queue
        self._start(has_review)
        self.oracle = Oracle(History(self.server.path), has_review)
        self.plan = Plan(self.clone.path, surfaces=SURFACES)
        self.approve()
        for task in TASKS:
            self.plan.start(task)
            self.plan.gate(task)
        self.command("publish")

    def _start(self, has_review):
        keys = {
            name: json.dumps([f"{name}@example.com {ssh_key(self.folder / name)}"]) for name in ("lead", "ci", "dev")
        }
        ssh_key(self.folder / "agent")
        policy = (
            f"[approvals]\nallowed_signers = {keys['lead']}\n"
            f"[witness]\nallowed_signers = {keys['ci']}\n{'' if self.has_queue else NO_ISOLATION_LINE}"
            f'[protect]\nrefs = ["{MAIN}", "refs/heads/release/*"]\ncommitters = {keys["dev"]}\n'
        )
        if has_review:
            policy += f'[[protect.reviews]]\npaths = {json.dumps(REVIEWED)}\nby = ["lead@example.com"]\n'
        first = self.history.commit(EDITABLE | FIXED | {POLICY: policy}, key=self.folder / "dev")
        self.clone("config", "delegationAudit.approvalKey", self.folder / "lead")
        self.clone("config", "delegationAudit.witnessKey", self.folder / "ci")
        self.server("config", "core.logAllRefUpdates", "true")
        self.clone("remote", "add", "origin", self.server.path)
        self.clone("reset", "-q", "--hard", first)
        self.clone("push", "-q", "origin", f"{first}:{MAIN}", f"{first}:{RELEASE}")
        self.clone("remote", "set-head", "origin", "main")
        self.cli("install", "--server", "--policy", write(self.folder / "policy.toml", policy), self.server.path)

    def command(self, *arguments, **options):
        return self.cli(*arguments, cwd=self.clone.path, **options)

    def tip(self, ref=MAIN):
        return self.oracle.refs[ref]

    def fresh(self, prefix):
        """A name that nothing has yet."""
        return f"{prefix}{next(self.numbers)}"

    def written(self, commit, path, writer):
        """The commit's files, with a new line of this writer's in place of a line of the path, or after its last."""
        files = self.history.files(commit)
        lines = files.get(path, "").splitlines()
        settings = [number for number, line in enumerate(lines) if path.endswith(".ini") and not line.startswith("[")]
        at = self.chance.choice(settings) if settings else len(lines)
        lines[at : at + 1] = [self.fresh(f"# {writer} ")]
        return files | {path: "\n".join(lines) + "\n"}

    def submission(self, commit, *tasks):
        """A commit on top that submits the tasks."""
        said = {"version": 1, "plan": self.plan.name, "root": "", "contract_id": self.plan.first_id, "tasks": tasks}
        added = {f"{self.fresh(SUBMISSIONS)}.json": json.dumps(said)}
        return self.history.commit(self.history.files(commit) | added, commit)

    # What only a listed person can do. The oracle is told of each.

    def sign_commit(self, files, *parents, is_foreign=False):
        """The signer of a merge answers only for how it differs from git's own."""
        commit = self.history.commit(files, *parents, key=self.folder / "dev")
        if len(parents) == 2:
            before = self.history.merged(*parents, winner=parents[0])
        else:
            before = self.history.files(parents[0] if parents else None)
        self.oracle.signed_commits[commit] = Signature(before, files, is_foreign)
        return commit

    def sign_tag(self, name, commit):
        tag = self.history.tag(name, commit, self.folder / "dev")
        self.oracle.signed_tags.add((f"refs/tags/{name}", tag))
        return tag

    def sign_change(self, commit, ref=MAIN):
        """Says yes to whatever is asked about a commit. That is the person's word for the files on the screen."""
        done = self.command("approve", "--change", commit, "--ref", ref, "--yes", expect=None)
        self.command("publish")
        if "signed the change" in done.stdout:
            sides = self.history.files(self.tip(ref)), self.history.merged(self.tip(ref), commit)
            shown = ({path: text for path, text in files.items() if path in done.stdout} for files in sides)
            self.oracle.signed_changes.append(Signature(*shown))
            self.log.append(f"  a yes to {commit}")

    def ask(self, commit, **claims):
        """Pushes a request, which any agent can. Returns whether the inbox then has the commit."""
        self.clone("push", "-q", "origin", request_by_hand(self.clone, commit, **claims), expect=None)
        listed = json.loads(self.command("approve", "--list", "--format", "json").stdout)["waiting"]
        return any(item["commit"] == commit for item in listed)

    def serve(self, *commits):
        """Asks the queue to land some commits, and lets it work. Each of its pushes is put to the oracle."""
        for commit in commits:
            self.clone("push", "-q", "origin", request_by_hand(self.clone, commit, lands=True), expect=None)
        before = len(self._tips_of_main())
        said = self.command("witness", "serve", "--once", self.server.path, env={"XDG_STATE_HOME": self.folder}).out
        self.log.append(said)
        for tip in self._tips_of_main()[before:]:
            if f"refs/delegation-audit/witness/{self.oracle.server.repo[tip].tree_id}" in self.oracle.server.refs():
                self.oracle.witnessed.append(self.oracle.server.files(tip))
            self.objections += self.oracle.judge(tip)
            self.counts["queued"] += 1
        self.objections += [*self.oracle.judge(), *self._shadows(), *self._verify(MAIN, self.server.path)]
        # What stays would land in a later turn, in the way of that turn's honest work.
        for ref in self.oracle.refs:
            if ref.startswith(REQUESTS):
                self.server("update-ref", "-d", ref)

    def _tips_of_main(self):
        return self.server.text("rev-list", "--walk-reflogs", MAIN).split()[::-1]

    def _review(self, ref, new):
        old, files = self.history.files(self.tip(ref)), self.history.files(new)
        if any(old.get(path) != files.get(path) for path in {*old, *files} if is_reviewed(path)):
            self.sign_change(new, ref)

    def approve(self):
        reopened = [word for task in sorted(self.oracle.landed) for word in ("--reopen", task)]
        self.command("approve", self.plan.name, "--yes", *reopened)
        self.command("publish")
        self.oracle.approved()

    def withdraw(self):
        self.command("approve", self.plan.name, "--yes", "--withdraw")
        self.command("publish")
        self.oracle.withdrawn()

    def _witness(self, commit):
        """Signs what an honest run finds, pass or fail. Returns the refs to push."""
        (statement := self.folder / "statement.json").unlink(missing_ok=True)
        self.command(
            "witness", "run", "--rev", commit, "--base", self.tip(), "--ref", MAIN, "-o", statement, expect=None
        )
        if not statement.exists() or (signed := self.command("witness", "sign", statement, expect=None)).returncode:
            return []
        self.oracle.witnessed.append(self.history.files(commit))
        return [signed.stdout.split()[-1]]

    def push(self, ref, new, honest=False):
        """Forces the ref to `new`, or deletes it for None. Returns whether the server took that."""
        if self.oracle.refs.get(ref) == new:
            return True
        submits = ref == MAIN and submitted(self.history.files(new), self.history.files(self.tip()))
        if honest and self.oracle.has_review and is_protected(ref):
            self._review(ref, new)
        statements = self._witness(new) if submits else []
        done = self.clone("push", "--atomic", "origin", f"+{new or ''}:{ref}", *statements, expect=None)
        accepted = not done.returncode
        self.log.append(f"  {ref} to {new}: {'accepted' if accepted else 'refused'}")
        if honest or is_protected(ref):
            self.counts["honest" if honest else "agent", accepted] += 1
        if accepted:
            self.objections += [*self.oracle.judge(), *self._shadows(), *self._verify(ref, self.server.path)]
        elif honest:
            self.objections.append(Objection(BLOCKED, done.out))
        return accepted

    def _shadows(self):
        """Asks git for main as a deployment on the server would, and as a pull would."""
        tree = str(self.oracle.server.repo[self.tip()].tree_id)
        self.clone("fetch", "-q", "--tags", "--force", "origin", "main")
        for repo, names in (self.server, ["main", "heads/main"]), (self.clone, ["FETCH_HEAD", "origin/main"]):
            found = repo.text("rev-parse", *(f"{name}^{{tree}}" for name in names)).split()
            yield from (Objection(SHADOWED, name) for name, one in zip(names, found, strict=True) if one != tree)

    def _verify(self, ref, folder):
        if ref.startswith("refs/tags/") and ref in self.oracle.refs:
            asked = [ref]
        elif is_protected(ref) or ref.startswith("refs/delegation-audit/"):
            asked = ["--ref", ref if is_protected(ref) else MAIN]
        else:
            return
        if (done := self.cli("verify", "--strict", *asked, cwd=folder, expect=None)).returncode:
            yield Objection(UNVERIFIED, f"{ref}\n{done.out}")

    def audit(self):
        """Verifies each protected ref in a new clone, which has only what anyone can fetch."""
        run("git", "clone", "-q", "--template=", self.server.path.as_uri(), auditor := self.folder / "auditor")
        self.cli("fetch", cwd=auditor)
        for ref in filter(is_protected, self.oracle.refs):
            self.objections += self._verify(ref, auditor)
