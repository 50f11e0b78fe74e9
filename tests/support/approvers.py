"""People with keys, for the tests of approvals and review."""

import json
from pathlib import Path

from harness import ssh_key

APPROVAL_KEY = "delegationAudit.approvalKey"


def approvers(*lines):
    return f"[approvals]\nallowed_signers = {json.dumps(lines)}\n"


def appoint(repo, folder, name="lead"):
    """Commits a policy that lists a new key, and returns the public key."""
    public = ssh_key(folder / name)
    repo("config", APPROVAL_KEY, folder / name)
    repo.policy(approvers(f"{name}@example.com {public}"))
    return public


def approve(repo, plan, *options):
    """Returns the new file."""
    said = repo.cli("approve", plan.dir, "--yes", *options).stdout
    return Path(next(line for line in said.splitlines() if line.startswith("signed ")).partition(": ")[2])


def signatures(plan):
    return {file.name: file.read_bytes() for file in plan.dir.glob("approvals/*")}


def widen(contract):
    contract["tasks"][1]["touched_surface"].append("deploy/")
