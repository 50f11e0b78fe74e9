"""A team whose main is protected, and whose CI is the example script."""

import json
import time

from harness import PROJECT, Git, cli, run, ssh_key
from isolation import POLICY_LINE
from plans import Plan, canonical

POLICY = ".delegation-audit.toml"
MAIN, UNACCOUNTED, UNWITNESSED = "HEAD:main", "change-unaccounted", "witness-missing"
STRAYED = "commit-unaccounted"
RANGE = "--range", "origin/main..HEAD", "--ref", "main"


class Team:
    """Its plan is approved and shared, and T-api is complete. `dev` is a committer."""

    def __init__(self, shop, plan, folder, tracked=False, top="", protect=""):
        self.shop, self.plan, self.folder = shop, plan, folder
        signers = {name: json.dumps([f"{name}@example.com {ssh_key(folder / name)}"]) for name in ("lead", "ci", "dev")}
        shop.write("Makefile", "test:\n\tgrep -q LIMIT src/api/cards.py\n")
        shop.write(
            POLICY,
            f"{top}\n[approvals]\nallowed_signers = {signers['lead']}\n"
            f"[witness]\nallowed_signers = {signers['ci']}\n{POLICY_LINE}"
            f'[protect]\nrefs = ["refs/heads/main", "refs/heads/release/*"]\ncommitters = {signers["dev"]}\n{protect}',
        )
        (shop if tracked else shop.ignore_plans()).commit(verify=False)
        shop.push("main")
        shop("config", "delegationAudit.approvalKey", folder / "lead")
        shop.cli("approve", plan.name, "--yes")
        plan.worked()
        if not tracked:
            shop.cli("publish")

    def protect(self, repository):
        cli("install", "--server", "--policy", self.shop.path / POLICY, repository)
        return self

    def branch(self, name, code):
        """A pushed branch with the work of T-api, submitted."""
        self.shop("checkout", "-q", "-B", name)
        self.work(code)
        self.shop.push(name)
        return name

    def work(self, code="LIMIT = 500", *paths, expect=0):
        self.shop.write("src/api/cards.py", code + "\n")
        self.shop.commit(*paths, verify=False)
        return self.submit(expect=expect)

    def submit(self, *options, expect=0):
        return self.shop.cli("submit", *options, expect=expect).out

    def claim(self, *tasks, plan=None, name=None, **fields):
        """Writes a submission by hand and commits it, as an agent would that `submit` has turned down."""
        plan = plan or self.plan
        said = {
            "version": 1,
            "plan": plan.name,
            "root": "",
            "contract_id": plan.contract["contract_id"],
            "tasks": tasks,
        }
        path = f".delegation-audit/submissions/{name or self.shop.text('rev-parse', 'HEAD')}.json"
        self.shop.write(path, json.dumps(said | fields))
        self.shop.commit(verify=False)
        return path

    def approve(self, *options, plan=None):
        said = self.shop.cli("approve", (plan or self.plan).dir, "--yes", *options).out
        self.shop.cli("publish")
        return said

    def approve_change(self, revision="HEAD", *options):
        return self.shop.cli("approve", "--change", revision, "--yes", *options).out

    def approve_offline(self, *arguments, expect):
        """Signs while the server cannot be reached, so that nothing is published."""
        url = self.shop.text("remote", "get-url", "origin")
        self.shop("remote", "set-url", "origin", url + ".gone")
        said = self.shop.cli("approve", "--yes", *arguments, expect=expect).out
        self.shop("remote", "set-url", "origin", url)
        return said

    def amend(self, surface, allowed=None, check=None):
        """Of T-api. The new revision is approved, and the task stays complete."""

        def change(contract):
            contract["tasks"][0]["touched_surface"] = surface
            contract["scope"]["allowed_paths"] = allowed or surface
            if check:
                contract["tasks"][0]["gate_intent"][0]["check"] = check
                contract["scope"]["allowed_command_classes"] = ["make", "sh"]

        self.plan.amend(change)
        return self.approve()

    def another_plan(self, *complete, name="PLAN_002_store_credit", root=None):
        plan = Plan(root or self.shop.path, name)
        self.shop.cli("approve", plan.dir, "--yes")
        for task in complete:
            plan.start(task)
            plan.gate(task)
        return plan

    def land(self, ref="main"):
        """Has HEAD witnessed, and pushes it with that statement."""
        return self.shop.push(f"HEAD:refs/heads/{ref}", self.attest(self.statement("--base", f"origin/{ref}")))

    def afresh(self, branch="work"):
        self.shop("checkout", "-q", "-f", "-B", branch, "origin/main")

    def set_policy(self, old, new):
        """A committer changes main's policy, and the server is given it."""
        text = (self.shop.path / POLICY).read_text()
        assert old in text
        self.shop.write(POLICY, text.replace(old, new))
        self.signed_commit()
        self.shop.push(MAIN)
        self.protect(self.folder / "server.git")

    def public_key(self, name):
        return (self.folder / f"{name}.pub").read_text().strip()

    def sign_again(self, file, when=None, key="lead", **fields):
        """Rewrites an approval, here and on the server, as one that was made otherwise."""
        fields = json.loads(file.read_text()) | fields
        fields["signed_at"] = time.strftime("%Y%m%d%H%M%SZ", time.gmtime(when)) if when else fields["signed_at"]
        del fields["signature"]
        words = "ssh-keygen", "-Y", "sign", "-n", "delegation-audit-approval", "-f", self.folder / key
        file.write_text(json.dumps(fields | {"signature": run(*words, stdin=canonical(fields)).stdout}))
        file.rename(file.with_name(file.name.replace(file.name.split("-")[2], fields["signed_at"])))
        for repo in (self.shop, Git(self.folder / "server.git")):
            for ref in repo.text("for-each-ref", "--format=%(refname)", "refs/delegation-audit/").split():
                repo("update-ref", "-d", ref)
        self.shop.cli("publish")

    def witness_job(self, job, url, branch, **options):
        arguments = job, url, branch, self.folder / "statement.json", *[self.folder / "ci"] * (job == "sign")
        return run("sh", PROJECT / "examples/witness-job.sh", *arguments, **options)

    def witness(self, url, branch):
        self.witness_job("run", url, branch)
        self.witness_job("sign", url, branch)

    def statement(self, *options, expect=0):
        """What an honest run says of HEAD."""
        self.shop.cli("witness", "run", "--output", (file := self.folder / "statement.json"), *options, expect=expect)
        return json.loads(file.read_text())

    def attest(self, statement=None, key="ci"):
        """Signs for HEAD in the clone, which is quicker than the jobs, and returns the ref."""
        (file := self.folder / "signed.json").write_text(json.dumps(statement or self.statement()))
        env = {"GIT_CONFIG_COUNT": 1, "GIT_CONFIG_KEY_0": "delegationAudit.witnessKey"}
        said = self.shop.cli("witness", "sign", file, env=env | {"GIT_CONFIG_VALUE_0": self.folder / key})
        return said.stdout.split()[-1]

    def signed(self, *command, key="dev", **options):
        """Runs git with a person's key for its commits."""
        settings = "gpg.format=ssh", f"user.signingKey={self.folder / key}", "commit.gpgSign=true"
        return self.shop(*(word for one in settings for word in ("-c", one)), *command, **options)

    def signed_commit(self, *paths, key="dev"):
        for path in paths:
            self.shop.write(path)
        self.shop("add", "-A")
        self.signed("commit", "-q", "--no-verify", "-m", "By hand", key=key)
        return self.shop.text("rev-parse", "HEAD")

    def merge_leaving_aside(self, tip, side):
        """A committer's merge that takes nothing of its second parent."""
        return self.signed("commit-tree", "-S", "-m", "Merge", "-p", tip, "-p", side, f"{tip}^{{tree}}").stdout.strip()


def team_with_a_test(shop, server, plan, folder):
    """A team whose protected main has code, and a test that the code passes."""
    shop.write("src/api/cards.py", "LIMIT = 1\n")
    shop.write("tests/limit.sh", "grep -q LIMIT src/api/cards.py\n")
    team = Team(shop, plan, folder)
    shop.write("Makefile", "test:\n\tfor test in tests/*.sh; do sh $$test || exit 1; done\n")
    team.signed_commit()
    shop.push("main")
    return team.protect(server.path)
