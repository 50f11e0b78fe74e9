"""Calling `run_checks` on a repository, with no plan in between."""

import time
from typing import NamedTuple

from delegation_audit.actions.witness.run import Job, Report, RunOptions, run_checks
from delegation_audit.journal.records.policy import WitnessSettings
from delegation_audit.system.git.repo import Repo
from delegation_audit.trust.formats.checks import Check
from isolation import ISOLATION


class Witnessed(NamedTuple):
    report: Report
    said: str

    @property
    def outcomes(self):
        """For each check, that of its new run, of the one with the earlier tests, and of the one on the base."""
        return [tuple(run and run.outcome for run in runs[:3]) for runs in self.report.runs.values()]

    @property
    def failed(self):
        return [command for (_, command), runs in self.report.runs.items() if runs.new.outcome != "passed"]


def witness(clone, *commands, base=None, tests=None, options=None, **settings):
    """Runs commands on HEAD. `tests` is the folder whose changes since `base` are put back."""
    repo, said = Repo(str(clone.path)), []
    earlier = repo.tree_changes("HEAD", base, [tests]) if tests else {}
    checks = [Check("", command, [earlier]) for command in commands]
    job = Job(repo.head, base and repo.commit(base), WitnessSettings(**{"isolation": ISOLATION} | settings), checks)
    report = run_checks(repo, job, options or RunOptions(), said.extend)
    return Witnessed(report, "\n".join(said))


def all_pass(clone, *commands, **settings):
    witnessed = witness(clone, *commands, **settings)
    assert not witnessed.failed, witnessed.said
    return witnessed


def soon(holds):
    for _ in range(600):
        if holds():
            return True
        time.sleep(0.05)
    return False
