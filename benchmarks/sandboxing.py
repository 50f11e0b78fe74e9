"""What the sandbox and the fresh copy add to each check.

A check's cost is the time from its start to the next one's: the sandbox, the command, the next copy, and any wait for
the copy before to be removed. The command does nothing, so all of that counts as added.
"""

import shutil
import statistics
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from delegation_audit.actions.witness.run import Job, RunOptions, run_checks
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.sandbox.bubblewrap import isolation_problem
from delegation_audit.trust.formats.checks import Check
from workloads import commit, git

INSTALL = """
import os, sys
for number in range(int(sys.argv[1])):
    os.makedirs(folder := f"installed/package{number // 20}", exist_ok=True)
    with open(f"{folder}/file{number}.js", "w") as file:
        file.write("module.exports = {};" * 100)
"""


def project(root, files):
    (root / "src").mkdir(parents=True)
    git(root, "init", "-q")
    for number in range(files):
        (root / f"src/file{number}.py").write_text(f"print({number})\n" * 200)
    (root / "install.py").write_text(INSTALL)
    commit(root)
    git(root, "gc", "-q")
    return root


def seconds_per_check(root, setup, rounds):
    starts = []

    def note_start(lines):
        if "running true" in lines[0]:
            starts.append(time.perf_counter())

    repo, checks = Repo(str(root)), [Check("", f"true {number}") for number in range(rounds + 1)]
    report = run_checks(repo, Job(repo.head, None, WitnessSettings(setup), checks), RunOptions(), note_start)
    if any(runs.new.exit_code for runs in report.runs.values()):
        sys.exit("a check failed, so nothing was measured")
    return statistics.median(later - earlier for earlier, later in pairwise(starts))


def seconds_per_copy(root, rounds):
    """Each copy is removed before the next, and that is not timed."""
    times, copy = [], root.with_name("copy")
    for _ in range(rounds):
        start = time.perf_counter()
        subprocess.run(["cp", "-a", root, copy], check=True)
        times.append(time.perf_counter() - start)
        shutil.rmtree(copy)
    return statistics.median(times)


class CheckCost(NamedTuple):
    """A workload that is timed from inside one run, since a whole process would count the checkout and the set-up."""

    title: str
    root: Path
    setup: str | None
    target: str

    def row(self, rounds):
        ours = seconds_per_check(self.root, self.setup, rounds)
        if self.setup:
            subprocess.run(self.setup, shell=True, cwd=self.root, check=True)
        copy = seconds_per_copy(self.root, rounds)
        return f"| {self.title} | {ours:.2f} s | | `cp -a`, {copy:.3f} s | {ours / copy:.2f}x | {self.target} |"


def can_isolate():
    problem = isolation_problem()
    if problem:
        print(f"The sandbox was not measured: {problem.cause}", file=sys.stderr)
    return problem is None


def sandboxed_check(root, scale):
    if not can_isolate():
        return None
    files = int(2100 * scale)
    title = f"The sandbox and the fresh copy, for each check on {files:,} files"
    return CheckCost(title, project(root / "project", files), setup=None, target="0.3 s")


def sandboxed_check_after_setup(root, scale):
    if not can_isolate():
        return None
    installed = int(50_000 * scale)
    title = f"The sandbox and the fresh copy, for each check after a set-up of {installed:,} files"
    return CheckCost(title, project(root / "project", int(2100 * scale)), f"python3 install.py {installed}", "1.5x")


ALL = {make.__name__: make for make in (sandboxed_check, sandboxed_check_after_setup)}
