"""The inbox, with many requests that wait for a person."""

from approving import TOOL, run, with_approver
from workloads import Command, Plan, Workload, commit, git


def listing(root, requests):
    """Each request has a plan and a task of its own, and a path that no task has. The approver has another clone."""
    shop, server, desk = root / "shop", root / "server.git", root / "desk"
    shop.mkdir(parents=True)
    with_approver(shop)
    with open(shop / ".delegation-audit.toml", "a") as policy:
        policy.write('[witness]\nallowed_signers = []\n[protect]\nrefs = ["refs/heads/main"]\n')
    commit(shop)
    git(root, "clone", "-q", "--bare", shop, server)
    for number in range(requests):
        agent = root / f"agent{number}"
        git(root, "clone", "-q", server, agent)
        git(agent, "config", "delegationAudit.approvalKey", shop / ".git/lead")
        plan = Plan(agent, f"PLAN_{number:03d}_gift_cards", surfaces={"api": [f"src/n{number}/"]})
        plan.start("T-api")
        plan.gate("T-api")
        run(agent, TOOL, "approve", plan.dir, "--yes")
        for path in (f"src/n{number}/cards.py", f"deploy/n{number}.sh"):
            (agent / path).parent.mkdir(parents=True)
            (agent / path).write_text("print()\n")
        git(agent, "checkout", "-q", "-b", "work")
        commit(agent)
        run(agent, "sh", "-c", f"! {TOOL} submit")
    git(root, "clone", "-q", server, desk)
    return Command([TOOL, "approve", "--list"], desk, says=f"{requests} things to sign")


def inbox(root, scale):
    requests = int(100 * scale)
    many, few = listing(root / "many", requests), listing(root / "few", max(requests // 10, 2))
    return Workload(f"`approve --list` of {requests} waiting requests", many, "a tenth as many", few, 5)


ALL = {"inbox": inbox}
