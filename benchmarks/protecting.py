"""A push to a protected ref, and what the witness adds to a check."""

import json
import subprocess
import time

from approving import TOOL, run
from pushing import cold, receive
from workloads import Command, Plan, Workload, commit, git, python, ssh_key

BY_HAND = 'dir=$(mktemp -d) && git clone -q --depth 1 "file://$PWD" "$dir" && make -s -C "$dir" test && rm -rf "$dir"'


def witnessed(root, plans, files=0):
    """Returns main before and after a change of 100 paths. Every plan has those paths; only the last is signed."""
    git(root, "init", "-q")
    keys = {name: json.dumps([ssh_key(root / ".git" / name)]) for name in ("approval", "witness")}
    for name in keys:
        git(root, "config", f"delegationAudit.{name}Key", root / ".git" / name)
    (root / ".delegation-audit.toml").write_text(
        f"[approvals]\nallowed_signers = {keys['approval']}\n[witness]\nallowed_signers = {keys['witness']}\n"
        f'[protect]\nrefs = ["refs/heads/main"]\ncommitters = {keys["approval"]}\n'
    )
    (root / ".gitignore").write_text(".dwp/\n")
    (root / "Makefile").write_text("test:\n\ttest -d src/api\n")
    (root / "src/api").mkdir(parents=True)
    for number in range(files):
        (root / f"src/old{number}.py").write_text(f"print({number})\n" * 200)
    old = commit(root)
    for number in range(plans):
        plan = Plan(root, f"PLAN_{number:05d}_gift_cards").worked()
    run(root, TOOL, "approve", plan.dir, "--yes")
    run(root, TOOL, "checkpoint", "--adopt")
    for number in range(100):
        (root / f"src/api/file{number}.py").write_text("print()\n")
    git(root, "checkout", "-q", "-b", "work")
    commit(root)
    run(root, TOOL, "submit")
    new = git(root, "rev-parse", "HEAD")
    git(root, "gc", "-q")
    return old, new


def witnessed_push(root, old, new):
    run(root, TOOL, "witness", "run", "--base", old, "--output", ".git/statement.json")
    run(root, TOOL, "witness", "sign", ".git/statement.json")
    (root / ".git/delegation-audit.toml").write_bytes((root / ".delegation-audit.toml").read_bytes())
    return receive(root, old, new)


def protected_push(root, scale):
    command = witnessed_push(root, *witnessed(root, plans := int(1000 * scale)))
    title = f"Witnessed push of 100 paths to a protected ref, among {plans:,} published plans"
    return cold(root, Workload(title, command, "python -c pass", python("pass"), 40))


def protected_push_by_age(root, scale):
    for name in ("old", "young"):
        (root / name).mkdir()
    old = witnessed_push(root / "old", *witnessed(root / "old", plans := int(1000 * scale)))
    young = witnessed_push(root / "young", *witnessed(root / "young", 10))
    return Workload(f"The same push among {plans:,} published plans", old, "among 10", young, 1.2)


def long_protected_push(root, scale):
    old, new = witnessed(root, 10)
    stream = [f"reset refs/heads/work\nfrom {new}\n"]
    for number in range((commits := int(1000 * scale)) - 2):
        text = f"print({number})\n"
        stream += [f"commit refs/heads/work\ncommitter B <b@example.com> {int(time.time())} +0000\ndata 4\nWork"]
        stream += [f"M 100644 inline src/api/file{number % 100}.py\ndata {len(text)}\n{text}"]
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input="\n".join(stream), text=True, check=True)
    git(root, "reset", "-q", "--hard")
    git(root, "update-ref", "refs/heads/open", old)
    to_main = witnessed_push(root, old, new := git(root, "rev-parse", "HEAD"))
    to_open = to_main._replace(stdin=f"{old} {new} refs/heads/open\n")
    title = f"Witnessed push of {commits:,} unsigned commits under one task, to a protected ref"
    return cold(root, Workload(title, to_main, "to an open branch", to_open, 3))


def witness_run(root, scale):
    old, _ = witnessed(root, 20, files := int(2000 * scale))
    command = Command([TOOL, "witness", "run", "--base", old], root, says="1 check, passed")
    title = f"`witness run`, {files + 100:,} files and 20 plans"
    return Workload(title, command, "a shallow clone and the check", Command(["sh", "-c", BY_HAND], root))


ALL = {make.__name__: make for make in (protected_push, protected_push_by_age, long_protected_push, witness_run)}
