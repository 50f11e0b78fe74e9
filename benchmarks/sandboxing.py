"""What the sandbox and the fresh copy add to each check. Prints a Markdown table.

A check's cost is the time from its start to the next one's: the sandbox, the command, the next copy, and any wait for
the copy before to be removed. The command does nothing, so all of that counts as added.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from delegation_audit.git.repo import Repo
from delegation_audit.records.checks import Check
from delegation_audit.records.policy import WitnessSettings
from delegation_audit.witness.bubblewrap import isolation_problem
from delegation_audit.witness.run import Job, Options, run_checks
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
    report = run_checks(repo, Job(repo.head, None, WitnessSettings(setup), checks), Options(), note_start)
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


def row(title, root, setup, rounds, target):
    ours = seconds_per_check(root, setup, rounds)
    if setup:
        subprocess.run(setup, shell=True, cwd=root, check=True)
    copy = seconds_per_copy(root, rounds)
    return f"| {title} | {ours:.2f} s | {copy:.2f} s | {ours / copy:.2f}x | {target} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each size")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if problem := isolation_problem():
        print(f"The sandbox was not measured: {problem.cause}")
        return
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        del os.environ[name]
    tracked, installed = int(2100 * options.scale), int(50_000 * options.scale)
    print("| Checkout | Added to each check | `cp -a` | Ratio | Target |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, ".gitconfig").write_text("[user]\nname = B\nemail = b@example.com\n")
        os.environ |= {"HOME": scratch, "GIT_CONFIG_NOSYSTEM": "1"}
        os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        root, setup = project(Path(scratch, "project"), tracked), f"python install.py {installed}"
        print(row(f"{tracked:,} files", root, None, options.rounds, "0.3 s"), flush=True)
        print(row(f"The same, and a set-up of {installed:,} files", root, setup, options.rounds, "1.5x"))


if __name__ == "__main__":
    main()
