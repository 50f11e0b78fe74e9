"""Replays a project's own commits as an agent's tasks, and counts those that stop for a person.

python benchmarks/replay.py CLONE COUNT [--to REV] [--keep FOLDER]

It takes the last COUNT first-parent commits up to REV. A bare server starts at the commit before them, under the policy
that `init --protect` proposes. Each commit becomes a plan with one task, whose surface is the commit's paths and whose
checks are the project's test commands. A person approves it, the agent runs `land`, and the witness serves.

The agent's journal only says that its gates passed, so the tests run once, in the sandbox. If a commit stops, the
person looks for it in the inbox and says yes, and the agent lands again. One that is not there, or still does not land,
is signed by the person, so that the next one has its real parent. CLONE is only read.
"""

import argparse
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from delegation_audit.trust.control_files import is_control_file
from workloads import BIN, Plan, ssh_key

LANDED, EMPTY = "landed unaided", "changes nothing"
POLICY = ".delegation-audit.toml"
GIT_CONFIG = "[user]\nname = Replay\nemail = replay@example.com\n[init]\ndefaultBranch = main\n"
LOG_LINES = 60


class Result(NamedTuple):
    commit: str
    subject: str
    paths: list
    cause: str
    rules: list
    log: str
    seconds: float  # of the first `land`
    share_read: float | None = None  # of the patch's lines, if it stopped and then landed after one answer


def run(cwd, *words, may_fail=False, env=None):
    words = [str(word) for word in words]
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "errors": "surrogateescape"}
    done = subprocess.run(words, cwd=cwd, env=os.environ | (env or {}), check=False, **options)
    if done.returncode and not may_fail:
        sys.exit(f"`{shlex.join(words)}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done


def git(cwd, *arguments):
    return run(cwd, "git", *arguments).stdout.removesuffix("\n")


def audit(cwd, *arguments, **options):
    return run(cwd, BIN / "delegation-audit", *arguments, **options)


class Team:
    """A server, the clone of the person who approves, and the agent's."""

    def __init__(self, folder, source, start):
        self.folder, self.source, self.server = folder, source, folder / "server.git"
        (folder / "gitconfig").write_text(GIT_CONFIG)
        (folder / "attributes").write_text("* merge=union\n")
        os.environ.update(GIT_CONFIG_GLOBAL=str(folder / "gitconfig"), XDG_STATE_HOME=str(folder / "state"))
        ssh_key(folder / "lead-key")
        ssh_key(folder / "witness-key")
        git(
            folder,
            "init",
            "-q",
            "--bare",
            f"--object-format={git(source, 'rev-parse', '--show-object-format')}",
            self.server,
        )
        tags = git(source, "for-each-ref", "--format=%(refname)", f"--merged={start}", "refs/tags/").split()
        git(
            self.server,
            "fetch",
            "-q",
            "--update-shallow",
            source,
            f"{start}:refs/heads/main",
            *(f"{tag}:{tag}" for tag in tags),
        )

        self.lead = self._clone("lead")
        proposed = audit(self.lead, "init", "--yes", "--protect", "--key", folder / "lead-key.pub")
        audit(self.lead, "people", "add", "witness", "--role", "witness", "--key", folder / "witness-key.pub")
        self.settings = tomllib.loads((self.lead / POLICY).read_text())["witness"]
        if not self.settings.get("checks"):
            sys.exit(f"init proposed no checks, so there is nothing to replay with:\n{proposed.stderr}")
        git(self.lead, "add", "-A")
        git(self.lead, "commit", "-qm", "Set up delegation-audit")
        git(self.lead, "push", "-q", "origin", "main")
        git(self.lead, "config", "delegationAudit.approvalKey", folder / "lead-key")
        audit(folder, "install", "--server", self.server)
        self.agent = self._clone("agent")
        audit(
            self.agent, "install", may_fail=True
        )  # a hook manager may want lines of its own; the server judges anyway

    def _clone(self, name):
        git(self.folder, "clone", "-q", self.server, name)
        return self.folder / name

    @contextmanager
    def witness(self):
        key = {"GIT_CONFIG_KEY_0": "delegationAudit.witnessKey", "GIT_CONFIG_VALUE_0": str(self.folder / "witness-key")}
        words, env = [BIN / "delegation-audit", "witness", "serve", self.server], os.environ | key
        with (
            open(self.folder / "witness.log", "w") as log,
            subprocess.Popen(
                words, cwd=self.folder, env=env | {"GIT_CONFIG_COUNT": "1"}, stdout=log, stderr=log
            ) as process,
        ):
            try:
                time.sleep(2)
                if process.poll() is not None:
                    sys.exit(f"the witness did not start:\n{(self.folder / 'witness.log').read_text()}")
                yield
            finally:
                process.terminate()

    def replay(self, number, commit):
        subject = git(self.source, "log", "-1", "--format=%s", commit)
        branch = f"task-{number}"
        paths = self._stage(self.agent, commit, branch)
        if not paths:
            return Result(commit, subject, paths, EMPTY, [], "", 0)
        plan = new_plan(self.agent, number, paths, self.settings["checks"])
        audit(self.agent, "publish")
        audit(self.lead, "approve", plan.name, "--yes")
        audit(self.agent, "status")  # brings the approval in
        plan.start("T-work")
        for criterion in plan.contract["tasks"][0]["gate_intent"]:
            plan.gate("T-work", criterion=criterion["criterion"], command=criterion["check"])
        done = run(self.agent, "git", "commit", "-qm", subject or "Work", may_fail=True)
        started = time.monotonic()
        if not done.returncode:
            done = audit(self.agent, "land", may_fail=True)
        seconds = time.monotonic() - started
        said, cause, rules = done.stdout + done.stderr, LANDED, []
        share = None
        if done.returncode:
            rules = sorted(set(re.findall(r"error\[([a-z-]+)\]", said)))
            cause = cause_of(rules, paths, said)
            share, more = self._answer()
            said += more
            if share is None:
                self._lift(commit, subject, plan)
        if git(self.server, "for-each-ref", f"refs/heads/{branch}"):
            git(self.agent, "push", "-q", "origin", "--delete", branch)
        return Result(commit, subject, paths, cause, rules, said, seconds, share)

    def _answer(self):
        """The person says yes to what waits. Returns the share that they read if it then lands, and what was said."""
        head = git(self.agent, "rev-parse", "HEAD")
        waiting = json.loads(audit(self.lead, "approve", "--list", "--format", "json").stdout)["waiting"]
        asked = [path for item in waiting if item["commit"] == head for path in item["paths"]]
        if not asked:
            return None, "\nit is not in the inbox"
        whole, read = (
            self._lines(".", ":!.delegation-audit/submissions"),
            self._lines(*(f":(literal){path}" for path in asked)),
        )
        audit(self.lead, "approve", "--change", head, "--yes")
        done = audit(self.agent, "land", may_fail=True)
        said = f"\nthe person read {read} of {whole} lines, and said yes\n{done.stdout}{done.stderr}"
        return None if done.returncode else read / whole, said

    def _lines(self, *paths):
        """How many lines the agent's branch adds and removes. A binary file counts as one."""
        rows = git(self.agent, "diff", "--numstat", "--no-renames", "origin/main...HEAD", "--", *paths).splitlines()
        return sum(max(sum(int(count) for count in row.split()[:2] if count != "-"), 1) for row in rows)

    def _stage(self, clone, commit, branch):
        """Puts a commit's change in the index of a new branch from main, and returns its paths.

        Where `init` has added to a file that the commit changes, as to .gitignore, both keep their lines.
        """
        git(clone, "fetch", "-q", "origin")
        git(clone, "checkout", "-q", "-f", "--no-track", "-B", branch, "origin/main")
        git(clone, "fetch", "-q", "--no-tags", self.source, commit)
        union = f"core.attributesFile={self.folder}/attributes"
        git(clone, "-c", union, "cherry-pick", "--no-commit", "--mainline=1", commit)
        return git(clone, "diff", "--cached", "--name-only", "--no-renames", "-z").split("\0")[:-1]

    def _lift(self, commit, subject, plan):
        """The person closes the task, so that it covers no later commit, and lands the change as their own."""
        audit(self.agent, "land", "--cancel")
        audit(self.lead, "approve", plan.name, "--withdraw", "--yes")
        self._stage(self.lead, commit, "main")
        signing = "-c", "gpg.format=ssh", "-c", f"user.signingKey={self.folder}/lead-key"
        git(self.lead, *signing, "commit", "-qS", "-m", subject or "Work")
        git(self.lead, "push", "-q", "origin", "main")

    def verify(self):
        auditor = self._clone("auditor")
        audit(auditor, "fetch")
        return audit(auditor, "verify", "--strict", may_fail=True)


def new_plan(root, number, paths, checks):

    def fit(contract):
        (criterion,), (task,) = contract["acceptance"]["criteria"], contract["tasks"]
        named = {f"AC-work-{place}": check for place, check in enumerate(checks, 1)}
        contract["acceptance"]["criteria"] = [
            criterion | {"id": name, "observable_check": named[name]} for name in named
        ]
        task["gate_intent"] = [{"criterion": name, "check": check} for name, check in named.items()]
        contract["scope"]["allowed_paths"] = paths
        contract["scope"]["allowed_command_classes"] = sorted({os.path.basename(check.split()[0]) for check in checks})

    plan = Plan(root, f"PLAN_{number:03d}_replay", surfaces={"work": paths})
    plan.amend(fit)
    return plan


def cause_of(rules, paths, said):
    """A first sorting of a stop. Whether the stop is right is for whoever reads its log."""
    failed = re.findall(r"\[(setup|\d+/\d+)( [^\]]*)?\] (?:failed|timed out)", said)
    if ("setup", "") in failed:
        return "the set-up fails"
    if any(not which_round for _, which_round in failed):
        return "a check fails, as on the base" if any("base" in name for _, name in failed) else "a check fails"
    if "earlier-tests-fail" in rules:
        is_setup = any(what == "setup" for what, _ in failed)
        return "the set-up fails with the earlier tests" if is_setup else "the earlier tests fail"
    if "change-unaccounted" in rules and any(map(is_control_file, paths)):
        return "it changes a file that judges changes"
    return f"something else ({', '.join(rules) or 'no rule'})"


def show(result):
    print(f"{result.commit[:12]}  {result.seconds:5.1f} s  {result.cause}: {result.subject}")
    if result.cause not in (LANDED, EMPTY):
        print(f"    rule: {', '.join(result.rules) or 'none'}\n    paths: {', '.join(result.paths)}")
        print(*(f"    > {line}" for line in result.log.splitlines()[-LOG_LINES:]), sep="\n")


def replay(folder, source, commits):
    """Returns the exit code of `verify`. Each result goes to results.ndjson too, with its whole log."""
    team, causes = Team(folder, source, commits[0]), Counter()
    shares = []
    print(f"set-up: {team.settings.get('setup', 'none')}\nchecks: {'; '.join(team.settings['checks'])}\n")
    with team.witness(), open(folder / "results.ndjson", "w") as results:
        for number, commit in enumerate(commits[1:], 1):
            result = team.replay(number, commit)
            causes[result.cause] += 1
            shares += [] if result.share_read is None else [result.share_read]
            show(result)
            print(json.dumps(result._asdict()), file=results, flush=True)
    verified = team.verify()
    said = (verified.stdout + verified.stderr).splitlines()
    print(
        f"\nverify --strict exited with {verified.returncode}:", *(said if verified.returncode else said[-1:]), sep="\n"
    )
    print(f"\n{causes.total()} commits:", *(f"{count:4}  {cause}" for cause, count in causes.most_common()), sep="\n")
    if shares:
        print(
            f"{len(shares):4}  of the stops landed after one answer, with a median {statistics.median(shares):.0%} read"
        )
    return verified.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path, metavar="CLONE")
    parser.add_argument("count", type=int, metavar="COUNT")
    parser.add_argument("--to", default="HEAD", metavar="REV", help="the last commit (default: HEAD)")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the repositories and the logs")
    given = parser.parse_args()
    if given.count < 1 or not given.clone.is_dir() or (given.keep and given.keep.exists()):
        parser.error("CLONE must be a folder, COUNT at least 1, and FOLDER new")
    source = given.clone.resolve()
    commits = git(source, "rev-list", "--first-parent", "--reverse", f"-{given.count + 1}", given.to, "--").split()
    if len(commits) <= given.count:
        parser.error(f"{given.to} has only {len(commits) - 1} first-parent commits after its first")
    sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    if given.keep:
        given.keep.mkdir(parents=True)
        return replay(given.keep.resolve(), source, commits)
    with tempfile.TemporaryDirectory(prefix="delegation-audit-replay-") as folder:
        return replay(Path(folder).resolve(), source, commits)


if __name__ == "__main__":
    sys.exit(main())
