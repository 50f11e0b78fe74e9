"""`witness run`: the only place where the product runs what a plan names.

There are up to four rounds. Each has a checkout and a set-up of its own, and each run gets a fresh copy of that.

1. Every check, on the new code with the new tests.
2. Each that passed and has earlier tests, with those put back. In the sandbox it runs beside the first.
3. Each that passed and whose tests an earlier task of the plan altered, with those put back too.
4. Each that failed in any round, on the base.
"""

import copy
import os
import re
import shutil
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import NamedTuple

from delegation_audit.actions.witness.checkout import check_out, virtualenvs_for
from delegation_audit.actions.witness.clone import ScratchClone
from delegation_audit.errors import CannotCheck
from delegation_audit.journal.records.documents import clip
from delegation_audit.journal.records.files import is_inside
from delegation_audit.journal.records.policy import NO_ISOLATION, SANDBOX, WitnessSettings
from delegation_audit.system.git.repo import Commit, Repo
from delegation_audit.system.leaks.search import LeakSearch
from delegation_audit.system.sandbox.environment import passed_on
from delegation_audit.system.sandbox.hints import hints_for
from delegation_audit.system.sandbox.isolation import (
    Sandbox,
    SandboxFailed,
    ShellCommand,
    Unconfined,
    committed_paths,
    private_paths,
)
from delegation_audit.system.sandbox.logs import Log, new_log_folder
from delegation_audit.system.sandbox.processes import Exit, Launch, Processes
from delegation_audit.system.sandbox.scratch import Scratch, scratch_folder
from delegation_audit.trust.formats.checks import Check, EarlierFiles, Runs
from delegation_audit.trust.formats.statement import FAILED, PASSED, RUNNER, TIMED_OUT, Run

Say = Callable[[Sequence[str]], None]  # is given lines that belong together
_SHOWN_BYTES, _SHOWN_LINES, _HINT_BYTES = 8192, 30, 1 << 16
_NO_ROOM = re.compile("no space left on device|ENOSPC|disk (is )?full", re.IGNORECASE)
_NO_MORE_ROOM, _LITTLE_ROOM = 1 << 20, 1 << 30  # bytes
_HEARTBEAT_SECONDS = 30
_NOT_FOUND = 127  # as the shell has it


class RunOptions(NamedTuple):
    """What the command line says about how to run the checks."""

    setup: str | None = None
    runner: str | None = None
    timeout: float = 600
    jobs: int = 1
    env: Sequence[str] = ()
    logs: str | None = None
    cancelled: threading.Event | None = None  # another thread sets it to end the run
    tidies_up: ExitStack | None = None  # removes the copies when it closes, so that the caller need not wait for that


class Job(NamedTuple):
    """The checks to run, the commit and the base to run them on, and the policy's settings for the witness."""

    commit: Commit  # its tree is what is checked
    base: Commit | None
    settings: WitnessSettings  # the judging policy's
    checks: Sequence[Check]  # each (root, command) comes once
    is_trial: bool = False  # the set-up is run even if there is no check


class Report(NamedTuple):
    """How each of a job's checks ended, and under which conditions they ran."""

    runs: dict[tuple[str, str], Runs]  # by (root, command)
    setup: str | None  # what really ran: --setup overrides settings.setup
    isolation: str  # SANDBOX, RUNNER or NO_ISOLATION


class _Round(NamedTuple):
    """One of the rounds, by how it is named in messages and in the names of logs."""

    label: str  # follows a check's number in what is said
    log_suffix: str


_NEW = _Round("", "")
_EARLIER_TESTS = _Round(" with the earlier tests", "-earlier-tests")
_BEFORE_TASKS = _Round(" with the tests from before the plan's earlier tasks", "-before-tasks")
_BEFORE_TASKS_ON_BASE = _Round(_BEFORE_TASKS.label + ", on the base", "-before-tasks-base")
_BASE = _Round(" on the base", "-base")


def run_checks(repo: Repo, job: Job, options: RunOptions, say: Say) -> Report:
    """Runs a job's checks. If there is nothing to run, the report has the isolation that would have been needed."""
    isolation = RUNNER if options.runner else job.settings.isolation
    if not job.checks and not (job.is_trial and (options.setup or job.settings.setup)):
        return Report({}, None, isolation)
    options = options._replace(setup=options.setup or job.settings.setup)
    if isolation == NO_ISOLATION:
        say(['the checks are not isolated, since the policy says `isolation = "none"`'])
    if isolation != SANDBOX and options.setup and options.jobs > 1:
        say(["checks run one at a time: with no sandbox, only one copy can be at the path where set-up ran"])
        options = options._replace(jobs=1)
    with ExitStack() as own:
        scratch = (options.tidies_up or own).enter_context(scratch_folder())
        runs = _CheckRunner(repo, job, options, isolation == SANDBOX, scratch, say).run()
    setup = options.setup
    if setup and setup != job.settings.setup:  # the statement is published, and the policy's set-up already is
        setup = "\n".join(LeakSearch(options.env).masked_excerpt(setup.split("\n")))
    return Report(runs, setup, isolation)


class _CheckRunner:
    """Runs the rounds of one job. Checks are keyed throughout by their number in the job, from 1."""

    def __init__(self, repo: Repo, job: Job, options: RunOptions, sandboxed: bool, scratch: Scratch, say: Say) -> None:
        self._repo = repo
        self._job = job
        self._options = options
        self._scratch = scratch
        self._say = say
        self._processes = Processes(options.timeout, scratch.keep_fd, [options.cancelled] if options.cancelled else [])
        self._logs = new_log_folder(repo, job.commit, options.logs)
        self._isolation: Sandbox | Unconfined
        if sandboxed:
            private = [*private_paths(repo), scratch.path, self._logs]
            self._isolation = Sandbox(passed_on(options.env), job.settings, private, committed_paths(repo))
        else:
            self._isolation = Unconfined(passed_on(options.env), options.runner)
        # Set-up writes its own path into what it installs. The sandbox shows every workspace at one path anyway.
        self._fixed_path = f"{scratch.path}/workspace" if options.setup and not sandboxed else None
        roots = {"", *(check.root for check in job.checks)} if options.setup else set()
        self._virtualenvs = {root: virtualenvs_for(repo, (job.commit, job.base), root) for root in roots}

    def run(self) -> dict[tuple[str, str], Runs]:
        job = self._job
        checks = dict(enumerate(job.checks, 1))
        earlier_tests = {number: check.earlier_tests for number, check in checks.items()}
        if any(earlier_tests.values()) and self._has_room_for_two_rounds():
            new, earlier = self._run_first_two_at_once(checks)
        else:
            new, earlier = self._run_first(checks), None
        if earlier is None:
            due = {number: files for number, files in earlier_tests.items() if new[number].outcome == PASSED}
            earlier = self._run_in_turn(due, _EARLIER_TESTS)
        passed = {number: check for number, check in checks.items() if new[number].outcome == PASSED}
        before = self._run_in_turn({number: check.before_tasks for number, check in passed.items()}, _BEFORE_TASKS)

        failed = {number for runs in (new, earlier, before) for number, run in runs.items() if run.outcome != PASSED}
        base = self._run_on_base({number: checks[number] for number in sorted(failed)})
        return {
            (check.root, check.command): Runs(new[number], earlier.get(number), base.get(number), before.get(number))
            for number, check in checks.items()
        }

    def _run_first(self, checks: Mapping[int, Check]) -> dict[int, Run]:
        template, setup = self._make_template(self._job.commit, {}, _NEW)
        if setup and setup.outcome != PASSED:
            raise CannotCheck("set-up failed, so no check was run")
        return self._run_round(checks, template, _NEW)

    def _has_room_for_two_rounds(self) -> bool:
        """Whether two runs of a check cannot meet: each has a network of its own, and a core."""
        is_apart = isinstance(self._isolation, Sandbox) and not self._job.settings.network
        return is_apart and len(os.sched_getaffinity(0)) >= 2 * self._options.jobs

    def _run_first_two_at_once(self, checks: Mapping[int, Check]) -> tuple[dict[int, Run], dict[int, Run] | None]:
        """Runs the first two rounds side by side. The second is dropped, unheard of, if a check fails in the first."""
        second, said = copy.copy(self), list[Sequence[str]]()
        second._say, second._processes = said.append, self._processes.branch()
        earlier_tests = {number: check.earlier_tests for number, check in checks.items()}
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(second._run_in_turn, earlier_tests, _EARLIER_TESTS)
            try:
                new = self._run_first(checks)
                if any(run.outcome != PASSED for run in new.values()):
                    return new, None
                while wait([running], _HEARTBEAT_SECONDS).not_done:
                    self._say(["the run with the earlier tests goes on"])
            finally:
                second._processes.cancel()
        for lines in said:
            self._say(lines)
        return new, running.result()

    def _run_with(
        self, files: Mapping[int, EarlierFiles], round_: _Round, commit: Commit | None = None
    ) -> dict[int, Run]:
        """Runs each check that has files to put back, on the new code unless another commit is given.

        A set-up that fails here, as when the earlier tests no longer compile, is a failure of those tests.
        """
        runs: dict[int, Run] = {}
        for first, own in files.items():
            if not own or first in runs:
                continue
            alike = {number: self._job.checks[number - 1] for number, other in files.items() if other == own}
            template, setup = self._make_template(commit or self._job.commit, own, round_, first)
            if setup and setup.outcome != PASSED:
                runs |= dict.fromkeys(alike, setup)
            else:
                runs |= self._run_round(alike, template, round_)
        return runs

    def _run_in_turn(self, files: Mapping[int, Sequence[EarlierFiles]], round_: _Round) -> dict[int, Run]:
        """Runs each check with each of its sets of files, until it fails."""
        runs: dict[int, Run] = {}
        for turn in range(max(map(len, files.values()), default=0)):
            failed = {number for number, run in runs.items() if run.outcome != PASSED}
            due = {number: own[turn] for number, own in files.items() if turn < len(own) and number not in failed}
            this_turn = round_._replace(log_suffix=round_.log_suffix + "-again" * turn)
            made = self._run_with(due, this_turn)
            runs |= self._without_misfits(made, due) if round_ is _BEFORE_TASKS else made
        return runs

    def _without_misfits(self, runs: Mapping[int, Run], files: Mapping[int, EarlierFiles]) -> dict[int, Run]:
        """The runs with tests from before earlier tasks, less the failures that say nothing of this change.

        Where others have changed tests since, the old tests and the code may not fit together. Then the base fails with
        them too.
        """
        in_doubt = {
            number: files[number]
            for number, run in runs.items()
            if run.outcome != PASSED and self._job.checks[number - 1].others_changed_tests
        }
        on_base = self._run_with(in_doubt, _BEFORE_TASKS_ON_BASE, self._job.base)
        return {
            number: run for number, run in runs.items() if number not in on_base or on_base[number].outcome == PASSED
        }

    def _run_on_base(self, checks: Mapping[int, Check]) -> dict[int, Run]:
        """Runs the checks on the base, to tell whether they fail there too. A set-up that fails is no run."""
        if not checks or self._job.base is None:
            return {}
        template, setup = self._make_template(self._job.base, {}, _BASE)
        if setup and setup.outcome != PASSED:
            self._say(["the base could not be set up, so no check is run on it"])
            return {}
        return self._run_round(checks, template, _BASE)

    def _make_template(
        self, commit: Commit, earlier_tests: EarlierFiles, round_: _Round, for_check: int | None = None
    ) -> tuple[str, Run | None]:
        """A workspace that is checked out and set up, and the run of its set-up if there is one."""
        template = self._scratch.new_path("workspace")
        os.makedirs(f"{template}/home")
        clone = ScratchClone(f"{template}/checkout", self._repo.hash_name, self._scratch, self._options.timeout)
        check_out(self._repo, commit, self._job.base, clone, earlier_tests)
        if not self._options.setup:
            return template, None
        workspace = self._fixed_path or template
        log_name = f"setup-{for_check:03d}" if for_check else "setup"
        os.rename(template, workspace)
        setup = self._run_command(
            Check("", self._options.setup),
            workspace,
            network=True,
            label=f"setup{round_.label}",
            log_name=log_name + round_.log_suffix,
        )
        os.rename(workspace, template)
        return template, setup

    def _run_round(self, checks: Mapping[int, Check], template: str, round_: _Round) -> dict[int, Run]:
        """Runs each check in a fresh copy of the template, and then removes the template."""

        def run_in_a_copy(number: int) -> Run:
            workspace = self._fixed_path or self._scratch.new_path("workspace")
            if number == max(checks) and (len(checks) == 1 or self._options.jobs == 1):
                os.rename(template, workspace)  # nothing else needs it
            else:
                self._scratch.copy(template, workspace)
            label, log_name = f"{number}/{len(self._job.checks)}{round_.label}", f"{number:03d}{round_.log_suffix}"
            run = self._run_command(checks[number], workspace, self._job.settings.network, label, log_name)
            self._scratch.discard(workspace)
            return run

        pool = ThreadPoolExecutor(self._options.jobs)
        try:
            futures = {number: pool.submit(run_in_a_copy, number) for number in checks}
            for future in wait(futures.values(), return_when=FIRST_EXCEPTION).done:
                future.result()  # raises the first error, without waiting for the other checks
            self._scratch.discard(template)
            return {number: future.result() for number, future in futures.items()}
        except BaseException:
            self._processes.cancel()
            raise
        finally:
            pool.shutdown(cancel_futures=True)

    def _run_command(self, check: Check, workspace: str, network: bool, label: str, log_name: str) -> Run:
        shown = f"{clip(check.command)} in {clip(check.root)}" if check.root else clip(check.command)
        self._say([f"[{label}] running {shown}"])
        log = Log(f"{self._logs}/{log_name}.log")
        ended = self._execute(check, workspace, network, label, log)
        log.finish()
        if not ended.code:
            self._say([f"[{label}] passed in {ended.seconds:.1f} s"])
            return Run(PASSED, 0, log.digest)

        how = f"timed out after {self._options.timeout:g} s" if ended.timed_out else f"failed with exit {ended.code}"
        lines = [f"[{label}] {how}: {shown}"]
        lines += [f"  | {line}" for line in self._ending(log).splitlines()[-_SHOWN_LINES:]]
        lines.append(f"[{label}] the log is {log.path}")
        if isinstance(self._isolation, Sandbox):
            output = log.ending(_HINT_BYTES)
            hints = hints_for(check.command, output, network, self._isolation.mounts, self._options.env)
            lines += [f"[{label}] hint: {hint}" for hint in hints]
        self._say(lines)
        self._require_room(log)
        return Run(TIMED_OUT if ended.timed_out else FAILED, ended.code, log.digest)

    def _require_room(self, log: Log) -> None:
        """Raises CannotCheck if this machine's disk may be why a command failed, since that says nothing of the code.

        A command that ran out of room may have cleaned up since, so a little more is suspect if its log says so.
        """
        free = shutil.disk_usage(self._scratch.path).free
        if free < (_LITTLE_ROOM if _NO_ROOM.search(log.ending(_HINT_BYTES)) else _NO_MORE_ROOM):
            where = os.path.dirname(self._scratch.path)
            raise CannotCheck(
                f"the witness's disk is full, with {free >> 20} MiB left in {where}: a person has to free it"
            )

    def _ending(self, log: Log) -> str:
        """The end of a log, masked. Masking comes before the cut, which could part a secret's value from its name."""
        lines = LeakSearch(self._options.env).masked_excerpt(log.ending(_HINT_BYTES).split("\n"))
        return "\n".join(lines)[-_SHOWN_BYTES:]

    def _execute(self, check: Check, workspace: str, network: bool, label: str, log: Log) -> Exit:
        def start(launch: Launch) -> Exit:
            return self._processes.run(launch, log, lambda seconds: self._say([f"[{label}] {seconds:.0f} s so far"]))

        checkout = f"{workspace}/checkout"
        folder = os.path.realpath(os.path.join(checkout, check.root))
        if not is_inside(folder, checkout) or not os.path.isdir(folder):
            log.write(b"the plan's root is no folder of this tree\n")
            return Exit(_NOT_FOUND)
        temporary = self._scratch.new_path("tmp")
        os.mkdir(temporary)
        root = os.path.relpath(folder, checkout)
        command = ShellCommand(check.command, workspace, root, temporary, network, self._virtualenvs.get(check.root))
        try:
            ended = self._isolation.run(command, start)
        except SandboxFailed as error:
            raise CannotCheck(f"{error}: {clip(' '.join(self._ending(log).split()), 400)}") from None
        self._scratch.discard(temporary)
        return ended
