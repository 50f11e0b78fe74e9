"""A team whose main is protected, and whose CI is the example script."""

import json

from harness import PROJECT, cli, run, ssh_key

POLICY = ".delegation-audit.toml"


class Team:
    """Its plan is approved and shared, and T-api is complete. `dev` is a committer."""

    def __init__(self, shop, plan, folder, tracked=False, top="", protect=""):
        self.shop, self.plan, self.folder = shop, plan, folder
        signers = {name: json.dumps([f"{name}@example.com {ssh_key(folder / name)}"]) for name in ("lead", "ci", "dev")}
        shop.write("Makefile", "test:\n\tgrep -q LIMIT src/api/cards.py\n")
        shop.write(
            POLICY,
            f"{top}\n[approvals]\nallowed_signers = {signers['lead']}\n[witness]\nallowed_signers = {signers['ci']}\n"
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
        self.shop("checkout", "-q", "-B", name)
        self.shop.write("src/api/cards.py", code + "\n")
        self.shop.commit()
        self.shop.push(name)
        return name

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

    def signed(self, *command, key="dev"):
        """Runs git with a person's key for its commits."""
        settings = "gpg.format=ssh", f"user.signingKey={self.folder / key}", "commit.gpgSign=true"
        return self.shop(*(word for one in settings for word in ("-c", one)), *command)

    def signed_commit(self, *paths, key="dev"):
        for path in paths:
            self.shop.write(path)
        self.shop("add", "-A")
        self.signed("commit", "-q", "--no-verify", "-m", "By hand", key=key)
