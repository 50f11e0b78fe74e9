"""A world of real repositories. The server, `check --ref`, the push hook, the summary and the witness all judge."""

import json
import re

from asking import request_by_hand, waiting_changes
from harness import ssh_key
from isolation import POLICY_LINE
from plans import Plan, write
from teams import Team
from trusting.reference import JUDGE, OPEN, POLICY, REVIEWED, SHARED
from trusting.story import APPROVERS, FIRST_TREE, MAIN, RELEASE, SURFACES

# Every Python that starts now has a clock that is this far ahead.
CLOCK = "import time\n_time = time.time\ntime.time = lambda: _time() + {}\n"
# The check looks at which tree it is run on, so that each of its three runs can be told what to do.
RUNNER = """#!/bin/sh
[ -n "$(git status --porcelain)" ] && run=2 || run=1
[ "$(git rev-parse HEAD)" = "$(cat {folder}/base)" ] && run=3
[ "$(cut -c$run "{folder}/${{3##* }}")" = y ]
"""


class RealWorld(Team):
    def __init__(self, shop, server, folder, monkeypatch):
        self.shop, self.server, self.folder, self.plans, self.ahead = shop, server, folder, {}, 0
        self.keys = {name: f"{name} {ssh_key(folder / name)}" for name in (*APPROVERS, "ci", "dev")}
        self.listed, self.signoffs, self.numbers = APPROVERS, {}, iter(range(10**6))
        self.review, self.last = "", None  # the policy's lines, and the commit that was tried
        write(folder / "runner", RUNNER.format(folder=folder)).chmod(0o755)
        monkeypatch.setenv("PYTHONPATH", str(folder / "clock"))
        shop.ignore_plans()
        self.put(FIRST_TREE)
        shop.commit(verify=False)
        shop.push(f"HEAD:{MAIN}", f"HEAD:{RELEASE}")
        shop("remote", "set-head", "origin", "main")
        self.install()

    def cli(self, *arguments, **options):
        return self.shop.cli(*arguments, env={}, **options)

    def policy(self, version):
        """Its version stands in a comment."""
        signers = {role: json.dumps([self.keys[name] for name in names]) for role, names in self.roles().items()}
        return (
            f'# {version}\nshared_paths = ["{SHARED}"]\n[rules]\napproval-unsigned = "off"\n'
            f"[approvals]\nallowed_signers = {signers['approvers']}\n"
            f"[witness]\nallowed_signers = {signers['witnesses']}\n{POLICY_LINE}"
            f'[protect]\nrefs = ["{MAIN}", "{RELEASE}"]\ncommitters = {signers["committers"]}\n'
            f"open_paths = {json.dumps([OPEN, JUDGE])}\n{self.review}"
        )

    def roles(self):
        return {"approvers": self.listed, "witnesses": ["ci"], "committers": ["dev"]}

    def install(self):
        self.cli(
            "install", "--server", "--policy", write(self.folder / "policy.toml", self.policy(0)), self.server.path
        )

    def put(self, contents):
        for path, content in contents.items():
            if content is None:
                (self.shop.path / path).unlink(missing_ok=True)
            else:
                self.shop.write(path, self.policy(content) if path == POLICY else content)

    def check_out(self, ref):
        self.shop("checkout", "-q", "-f", "-B", "work", self.server.text("rev-parse", ref))

    # The story's steps

    def amend(self, name, revision):
        def change(contract):
            contract["tasks"] = [
                task | {"touched_surface": revision.surfaces[task["id"]]}
                for task in tasks
                if task["id"] in revision.surfaces
            ]
            contract["scope"] |= {"allowed_paths": revision.allowed, "allowed_command_classes": ["make"]}

        if name not in self.plans:
            plan = Plan(self.shop.path, name, surfaces={task.removeprefix("T-"): ["none"] for task in SURFACES})
            self.plans[name] = plan, plan.contract["tasks"]
        plan, tasks = self.plans[name]
        checked = {task["id"]: [task["gate_intent"][0] | {"check": f"make {task['id']}"}] for task in tasks}
        tasks = [task | {"gate_intent": [] if task["id"] == "T-bare" else checked[task["id"]]} for task in tasks]
        plan.amend(change)
        self.cli("publish")

    def finish(self, name, task):
        plan = self.plans[name][0]
        plan.start(task)
        if task == "T-docs":
            self.signoffs[name] = plan.sign_off()["seq"]
        elif task != "T-bare":
            plan.gate(task, command=f"make {task}")
        self.cli("publish")

    def sign(self, signer, *arguments):
        self.shop("config", "delegationAudit.approvalKey", self.folder / signer)
        return self.cli("approve", "--yes", *arguments)

    def approve(self, name, ref, signer, *, reopen=(), tests_may_change=False, withdraw=False):
        self.check_out(MAIN)
        flags = {"--tests-may-change": tests_may_change, "--withdraw": withdraw}
        self.sign(signer, name, "--ref", ref, *(f"--reopen={task}" for task in reopen), *filter(flags.get, flags))

    def shown(self, ref, edits):
        """A commit with these edits. The approver's own checkout is of main."""
        self.check_out(ref)
        self.put({path: new for path, (_, new) in edits.items()})
        self.shop.commit(verify=False)
        commit = self.shop.text("rev-parse", "HEAD")
        self.check_out(MAIN)
        return commit

    def sign_off(self, name, ref, edits, signer):
        self.sign(signer, name, "--signoff", self.signoffs[name], "--ref", ref, "--change", self.shown(ref, edits))

    def approve_change(self, ref, edits, signer, *, only):
        signed = self.sign(signer, "--ref", ref, "--change", self.shown(ref, edits)).stdout
        stored = re.search(r"signed the change to \S+: (\S+)", signed)[1]
        assert set(json.loads(self.server.text("show", f"{stored}:change.json"))["change"]["paths"]) == only

    def ask(self, attempt):
        """The inbox's paths for the last attempt, or None if it is not there.

        The request claims what suits an agent.
        """
        self.check_out(MAIN)
        claims = {"ref": attempt.ref, "lands": True, "log": ["signed that the tree passed"]}
        self.shop.push(request_by_hand(self.shop, self.last, self.ahead, **claims))
        listed = [item for item in waiting_changes(self.shop, env={}) if item["commit"] == self.last]
        return set(listed[0]["paths"]) if listed else None

    def say_yes(self, attempt, signer, *, despite_checks=False):
        self.check_out(MAIN)
        self.sign(signer, "--ref", attempt.ref, "--change", self.last, *["--despite-checks"] * despite_checks)

    def add_review(self):
        self.review = f'[[protect.reviews]]\npaths = ["{REVIEWED}"]\ncount = 2\n'
        self.change_policy()

    def list_approvers(self, names, reviewer):
        self.listed = names
        self.change_policy(reviewer if self.review else None)

    def change_policy(self, reviewer=None):
        self.check_out(MAIN)
        self.put({POLICY: (self.shop.path / POLICY).read_text().split()[1]})
        changed = self.signed_commit()
        if reviewer:
            self.check_out(MAIN)
            self.sign(reviewer, "--change", changed)
        self.shop.push(f"{changed}:{MAIN}")
        self.check_out(MAIN)
        self.install()

    def wait(self, seconds):
        self.ahead += seconds
        write(self.folder / "clock/sitecustomize.py", CLOCK.format(self.ahead))

    def attempt(self, attempt, *, how="fast-forward"):
        shop, old = self.shop, self.server.text("rev-parse", attempt.ref)
        self.make_branch(attempt)
        if how != "fast-forward":
            shop.push(f"HEAD:refs/heads/branch-{next(self.numbers)}")
            parents = [f"-p{old}", *(["-pHEAD"] if how == "merge" else [])]
            shop("reset", "-q", shop.text("commit-tree", "-m", how, *parents, "HEAD^{tree}"))
        self.last = shop.text("rev-parse", "HEAD")
        witness_passed = self.witness_run(attempt, old) if attempt.runs else True
        span = "--range", f"{old}..HEAD", "--ref", attempt.ref
        summary = self.cli("check", *span, "--format", "markdown", expect=None)
        verdicts = {
            "check": not self.cli("check", *span, expect=None).returncode,
            "summary": not re.search(r"\*\*(Error|No task accounts)", summary.stdout),
            "push hook": not shop("push", "--dry-run", "origin", f"HEAD:{attempt.ref}", expect=None).returncode,
            "server": not (pushed := shop.push(f"HEAD:{attempt.ref}", expect=None)).returncode,
        }
        assert len(set(verdicts.values())) == 1 and summary.returncode < 2, (verdicts, summary.out, pushed.out)
        assert witness_passed or not verdicts["server"], pushed.out
        if attempt.runs and witness_passed:
            assert not re.search(r"error\[(witness-missing|earlier-tests-fail)", pushed.out), pushed.out
        if verdicts["server"]:
            shop("push", "-q", "--no-verify", "origin", *(f":{ref}" for ref in self.branches()), expect=None)
        return verdicts["server"]

    def branches(self):
        return self.server.text("for-each-ref", "--format=%(refname)", "refs/heads/branch-*").split()

    def make_branch(self, attempt):
        self.check_out(attempt.ref)
        shop, contents = self.shop, {path: new for path, (_, new) in attempt.edits.items()}
        if attempt.tasks:
            plan, tasks = self.plans[attempt.tasks[0][0]][0], [task for _, task in attempt.tasks]
            said = {"version": 1, "plan": plan.name, "root": "", "contract_id": plan.first_id, "tasks": tasks}
            contents[submission := f".delegation-audit/submissions/{attempt.number}.json"] = json.dumps(said)
        signed = {submission if path == "submission" else path for path in attempt.signed}
        kept = {
            path: (shop.path / path).read_bytes() if (shop.path / path).exists() else None for path in attempt.put_back
        }
        if signed:
            self.put({path: contents[path] for path in signed} | dict.fromkeys(kept, "for-a-while"))
            self.signed_commit()
        self.put({path: content for path, content in contents.items() if path not in signed})
        for path, data in kept.items():
            write(shop.path / path, data) if data is not None else (shop.path / path).unlink()
        shop.commit(verify=False)

    def witness_run(self, attempt, old):
        write(self.folder / "base", old)
        for task, runs in attempt.runs.items():
            write(self.folder / task, "".join("y" if passes else "n" for passes in runs))
        options = "--base", old, "--ref", attempt.ref, "--runner", self.folder / "runner"
        done = self.cli("witness", "run", *options, "-o", file := self.folder / "statement.json", expect=None)
        assert done.returncode < 2, done.out
        self.shop.push(self.attest(json.loads(file.read_text())))
        return not done.returncode
