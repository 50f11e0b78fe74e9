"""A team whose main is protected, and whose CI is the example script."""

from harness import PROJECT, cli, run, ssh_key


class Team:
    """Its plan is ignored, approved and published, and T-api is complete."""

    def __init__(self, shop, plan, folder):
        self.shop, self.plan, self.folder = shop, plan, folder
        shop.write("Makefile", "test:\n\tgrep -q LIMIT src/api/cards.py\n")
        shop.write(
            ".delegation-audit.toml",
            f'[approvals]\nallowed_signers = ["lead@example.com {ssh_key(folder / "lead")}"]\n'
            f'[witness]\nallowed_signers = ["ci@example.com {ssh_key(folder / "ci")}"]\n'
            '[protect]\nrefs = ["refs/heads/main"]\n',
        )
        shop.ignore_plans().commit(verify=False)
        shop.push("main")
        shop("config", "delegationAudit.approvalKey", folder / "lead")
        shop.cli("approve", plan.name, "--yes")
        plan.worked()
        shop.cli("publish")

    def protect(self, repository):
        cli("install", "--server", "--policy", self.shop.path / ".delegation-audit.toml", repository)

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
