"""The repositories that are measured, and for each the command and its baseline."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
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


def git(cwd, *arguments, stdin=None):
    done = subprocess.run(["git", *arguments], cwd=cwd, input=stdin, capture_output=True, check=True)
    return done.stdout.decode().strip()


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Work")
    return git(root, "rev-parse", "HEAD")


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
    title += f", {events // 20 * gates:,} gate runs" * bool(gates)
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


def commit_hook(root, scale):
    git(root, "init", "-q")
    (root / ".gitignore").write_text(".dwp/\n")
    for number in range(plans := int(20 * scale)):
        fill(Plan(root, f"PLAN_{number:03d}_gift_cards"), 200)
    commit(root)
    subprocess.run([*HOOK, "pre-commit"], cwd=root, check=True, capture_output=True)
    command = Command([*HOOK, "pre-commit"], root, says=f"checked {plans} plans")
    return Workload(
        f"Commit hook, {plans} ignored plans of 200 events, nothing new", command, "python -c pass", python("pass"), 10
    )


def receive(root, old, new, says=""):
    """The server has `old` packed, and the pushed objects up to `new`, but no ref to them."""
    git(root, "repack", "-adq")
    git(root, "update-ref", "refs/heads/main", old)
    return Command([*HOOK, "pre-receive"], root / ".git", f"{old} {new} refs/heads/main\n", says)


def small_push(root, scale):
    git(root, "init", "-q")
    plan = fill(Plan(root), events := int(100_000 * scale), 0)
    old = commit(root)
    plan.start("T-web")
    plan.launch("last", "T-web")
    plan.end("last")
    for _ in range(7):
        plan.observe()
    command = receive(root, old, commit(root), f"{events + 10} events")
    return Workload(f"Push of 10 events onto {events:,}", command, "parse", python(PARSE, plan.journal), 1.5)


def unrelated_push(root, scale):
    git(root, "init", "-q")
    for number in range(plans := int(1000 * scale)):
        Plan(root, f"PLAN_{number:05d}_gift_cards").worked()
    old = commit(root)
    (root / "main.py").write_text("print()\n")
    command = receive(root, old, commit(root))
    return Workload(f"Push that touches no plan, among {plans:,} plans", command, "python -c pass", python("pass"), 12)


def long_push(root, scale):
    git(root, "init", "-q")
    plan = Plan(root)
    plan.start("T-api")
    old, path = commit(root), plan.journal.relative_to(root)
    with subprocess.Popen(["git", "fast-import", "--quiet"], cwd=root, stdin=subprocess.PIPE) as importer:
        importer.stdin.write(f"reset refs/heads/main\nfrom {old}\n".encode())
        for number in range(commits := int(1000 * scale)):
            if number % 10 < 2:
                plan.end(f"d{number - 1}", "cancelled") if number % 10 else plan.launch(f"d{number}")
            else:
                plan.observe(f"Step {number} is done.")
            data = plan.journal.read_bytes()
            head = f"commit refs/heads/main\ncommitter B <b@example.com> {number} +0000\ndata 0\n"
            importer.stdin.write(f"{head}M 100644 inline {path}\ndata {len(data)}\n".encode() + data + b"\n")
    new = git(root, "rev-parse", "main")
    versions = "".join(f"{each}:{path}\n" for each in git(root, "rev-list", "--reverse", f"{old}..{new}").split())
    command, baseline = (
        receive(root, old, new, f"{commits + 2} events"),
        Command(["git", "cat-file", "--batch"], root, versions),
    )
    return Workload(f"Push of {commits:,} commits that each append", command, "git cat-file --batch", baseline, 5)


ALL = {
    make.__name__: make for make in (full_audit, commit_hook, small_push, unrelated_push, long_push, gate_heavy, peer)
}
