"""What signed approvals add to a commit, and what the reviewer's summary adds to a check."""

import json
import subprocess

from workloads import BIN, Command, Plan, Workload, commit, fill, git, ssh_key, whole_commit

TOOL = BIN / "delegation-audit"


def run(root, *words):
    subprocess.run(words, cwd=root, check=True, capture_output=True)


def with_approver(root):
    git(root, "init", "-q")
    git(root, "config", "delegationAudit.approvalKey", root / ".git/lead")
    (root / ".gitignore").write_text(".dwp/\n")
    signers = json.dumps([ssh_key(root / ".git/lead")])
    (root / ".delegation-audit.toml").write_text(f"[approvals]\nallowed_signers = {signers}\n")
    return commit(root)


def commit_approved_plans(root, scale):
    with_approver(root)
    for number in range(plans := int(20 * scale)):
        run(root, TOOL, "approve", fill(Plan(root, f"PLAN_{number:03d}_gift_cards"), 200).dir, "--yes")
    title = f"Added to `git commit`, {plans} approved, ignored plans of 200 events"
    return whole_commit(root, title, f"checked {plans} plan", 9)


def summary(root, scale, stray=False):
    """In CI's clone. Five delegates of the newest plan made the commits. Only that plan is signed, to save time."""
    shop, clone = root / "shop", root / "clone"
    shop.mkdir()
    base = with_approver(shop)
    for number in range((plans := int(1000 * scale)) - 1):
        Plan(shop, f"PLAN_{number:05d}_gift_cards").worked()
    plan = Plan(shop, f"PLAN_{plans:05d}_gift_cards", surfaces={f"n{task}": [f"src/n{task}/"] for task in range(5)})
    for task in range(5):
        plan.start(f"T-n{task}")
        plan.launch(f"d{task}", f"T-n{task}")
        plan.end(f"d{task}")
        plan.gate(f"T-n{task}")
    run(shop, TOOL, "approve", plan.dir, "--yes")
    run(shop, TOOL, "checkpoint", "--adopt")
    for number in range(commits := max(int(100 * scale), 5)):
        (shop / f"src/n{number % 5}").mkdir(parents=True, exist_ok=True)
        (shop / f"src/n{number % 5}/file{number}.py").write_text("print()\n")
        git(shop, "add", "src")
        git(shop, "commit", "-qm", f"Work\n\nDelegation: {plan.name}/d{number % 5}")
    if stray:
        (shop / "NOTES.md").write_text("No task has this path.\n")
        commit(shop)
    git(root, "clone", "-q", "--no-local", shop, clone)
    run(clone, TOOL, "fetch")
    check = [TOOL, "check", "--range", f"{base}..HEAD"]
    title = f"Markdown summary of {commits} commits among {plans:,} published plans"
    if stray:
        title += ", and a path that no task has"
    command = Command([*check, "--format", "markdown"], clone, says="`d4` completed | `lead`, **signed**")
    return Workload(title, command, "check --range", Command(check, clone, says="no errors"), 2)


def stray_summary(root, scale):
    """Every plan's contract has to be read, to say that none has the path."""
    return summary(root, scale, stray=True)


ALL = {make.__name__: make for make in (commit_approved_plans, summary, stray_summary)}
