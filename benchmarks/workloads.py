"""The repositories that are measured, and for each the command and its baseline."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))
from plans import Plan

BIN = Path(sys.executable).parent
HOOK = [sys.executable, "-P", "-m", "delegation_audit.hooks"]
PARSE = "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)"
PEER = (
    "import json, sys, jsonschema\nschema = jsonschema.Draft202012Validator(json.load(open(sys.argv[2])))\n"
    "for line in open(sys.argv[1]): schema.validate(json.loads(line))"
)
DWP_SCHEMA = Path(__file__).parent.parent.parent / "shared/upstream/schemas/journal-event-v7.json"


class Command(NamedTuple):
    words: list
    cwd: Path | None = None
    stdin: str = ""
    says: str = ""  # must be in its output, so that a run that checked nothing is not timed


class Workload(NamedTuple):
    title: str
    command: Command
    baseline_name: str
    baseline: Command
    target: float | None = None
    renew: Callable[[], Command] | None = None  # makes the next round's command, where work cannot be done twice
    by_memory: bool = False  # the ratio is of peak memory
    less: Command | None = None  # the part of the work that is not ours. Its time is taken off


def git(cwd, *arguments, stdin=None):
    done = subprocess.run(["git", *arguments], cwd=cwd, input=stdin, capture_output=True, check=True)
    return done.stdout.decode().strip()


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Work")
    return git(root, "rev-parse", "HEAD")


def ssh_key(path):
    """Returns its line for allowed_signers."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path], check=True)
    return f"{path.name} {Path(f'{path}.pub').read_text().strip()}"


def fill(plan, events, gates=1):
    """Of 20 events, 4 are two delegations, one of them with a result of 1 KiB, and `gates` are gate runs."""
    for block in range(events // 20):
        plan.ts = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_780_000_000 + block * 20))
        plan.start("T-api")
        plan.launch(f"a{block}")
        plan.end(f"a{block}", result=os.urandom(512).hex().encode())
        plan.launch(f"b{block}")
        plan.end(f"b{block}", "cancelled")
        for _ in range(gates):
            plan.gate()
        for number in range(15 - gates - (block == 0)):
            plan.observe(f"Step {number} of round {block} is done.")
        plan.launches.clear()
    return plan


def python(*arguments):
    return Command([sys.executable, "-c", *arguments])


def full_audit(root, scale, gates=0):
    plan = fill(Plan(root), events := int(100_000 * scale), gates)
    title = f"Full audit, {events:,} events, 20% delegation events, {events // 20:,} results"
    command = Command([BIN / "delegation-audit", root], says=f"{events} events, {events // 20} digests: no errors")
    if gates:
        title += f", {events // 20 * gates:,} gate runs"
    return Workload(title, command, "parse", python(PARSE, plan.journal), None if gates else 2)


def gate_heavy(root, scale):
    return full_audit(root, scale, gates=10)


def peer(root, scale):
    if not DWP_SCHEMA.exists():
        return None
    plan = fill(Plan(root), events := int(2000 * scale), 0)
    command = Command([BIN / "delegation-audit", root], says="no errors")
    baseline = python(PEER, plan.journal, DWP_SCHEMA)
    return Workload(f"Full audit, {events:,} events", command, "jsonschema on DWP's schema", baseline)


def whole_commit(root, title, says, target):
    """`git commit` of one changed file, with the hooks that `install` writes, less the same commit with no hooks."""
    subprocess.run([BIN / "delegation-audit", "install"], cwd=root, check=True, capture_output=True)
    change = "echo 'print()' >>main.py && git add main.py && git {} commit -qm Work 2>&1"
    with_hooks = Command(["sh", "-c", change.format("")], root, says=says)
    without = Command(["sh", "-c", change.format("-c core.hooksPath=/dev/null")], root)
    return Workload(title, with_hooks, "python -c pass", python("pass"), target, less=without)


def commit_among(root, plans, ignored, events, target):
    git(root, "init", "-q")
    (root / ".gitignore").write_text(".dwp/\n" if ignored else "")
    for number in range(plans):
        fill(Plan(root, f"PLAN_{number:03d}_gift_cards"), events)
    commit(root)
    time.sleep(1)  # git hashes again every file that was written in the same second as the index
    kind = ("ignored" if ignored else "tracked") + (" plan" if plans == 1 else " plans")
    title = f"Added to `git commit`, {plans} {kind} of {events:,} events"
    return whole_commit(root, title, f"checked {plans} plan", target)


def commit_one_plan(root, scale):
    return commit_among(root, 1, ignored=True, events=200, target=6)


def commit_ignored_plans(root, scale):
    return commit_among(root, int(20 * scale), ignored=True, events=200, target=10)


def commit_tracked_plans(root, scale):
    return commit_among(root, int(20 * scale), ignored=False, events=2000, target=8)


def overlap(root, scale, tasks=500, paths=3, tenth=(50, 3)):
    def check(folder, tasks, paths):
        surfaces = {f"n{task}": [f"src/n{task}/file{path}.py" for path in range(paths)] for task in range(tasks)}
        plan = Plan(folder, surfaces=surfaces)
        for part in surfaces:
            plan.start(f"T-{part}")
            plan.launch(part, f"T-{part}")
        return Command([BIN / "delegation-audit", folder], says="no errors")

    whole, small = (
        check(root / "whole", int(tasks * scale), paths),
        check(root / "tenth", int(tenth[0] * scale), tenth[1]),
    )
    return Workload(
        f"Overlap among {int(tasks * scale):,} open tasks of {paths:,} paths", whole, "a tenth the size", small, 10
    )


def wide_overlap(root, scale):
    return overlap(root, scale, 4, 1000, (4, 100))


ALL = {
    make.__name__: make
    for make in (
        full_audit,
        gate_heavy,
        peer,
        commit_one_plan,
        commit_ignored_plans,
        commit_tracked_plans,
        overlap,
        wide_overlap,
    )
}
