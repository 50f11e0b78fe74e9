"""`witness run`: the only place where the product runs what a plan names."""

import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from delegation_audit.errors import CannotCheck
from delegation_audit.git.repo import Commit, Repo
from delegation_audit.host.lock import utc
from delegation_audit.records.documents import clip
from delegation_audit.records.files import is_inside
from delegation_audit.records.statement import FAILED, PASSED, TIMED_OUT, Result, Statement
from delegation_audit.witness.agenda import TO_RUN, Agenda
from delegation_audit.witness.bench import Bench, Ran, bench_for

Say = Callable[[Sequence[str]], None]  # is given lines that belong together
_RUNS_KEPT = 20
_TAIL_BYTES, _TAIL_LINES = 8192, 30


class Options(NamedTuple):
    setup: str | None = None
    runner: str | None = None
    timeout: float = 600
    jobs: int = 1
    env: Sequence[str] = ()
    logs: str | None = None


class _Done(NamedTuple):
    outcome: str
    exit_code: int
    log: str  # its SHA-256


def run(repo: Repo, commit: Commit, agenda: Agenda, options: Options, say: Say) -> Statement:
    """Equal checks run once."""
    due = list(dict.fromkeys((item.terms.root, item.check) for item in agenda.items if item.outcome == TO_RUN))
    done = _run_all(repo, commit, due, options, say) if due else {}
    results: list[Result] = []
    for item in agenda.items:
        ran = done[item.terms.root, item.check] if item.outcome == TO_RUN else None
        results.append(item._replace(outcome=ran.outcome, exit_code=ran.exit_code, log=ran.log) if ran else item)
    passed = not agenda.audit.errors and all(one.is_good for one in results)
    return Statement(commit.tree, commit.id, utc(time.time()), passed, results)


def _run_all(
    repo: Repo, commit: Commit, due: list[tuple[str, str]], options: Options, say: Say
) -> dict[tuple[str, str], _Done]:
    logs = _log_folder(repo, commit, options.logs)
    with bench_for(repo, commit, options.runner, options.env) as bench:
        if options.setup:
            done = _run_one(bench, "", options.setup, "setup", f"{logs}/setup.log", options.timeout, say)
            if done.outcome != PASSED:
                raise CannotCheck("--setup failed, so no check was run")
            bench.remember()

        def check(number: int) -> _Done:
            if number > 1 and options.jobs == 1:
                bench.put_back()
            return _run_one(
                bench, *due[number - 1], f"{number}/{len(due)}", f"{logs}/{number:03d}.log", options.timeout, say
            )

        pool = ThreadPoolExecutor(options.jobs)
        try:
            return dict(zip(due, pool.map(check, range(1, len(due) + 1)), strict=True))
        except BaseException:
            pool.shutdown(wait=False, cancel_futures=True)
            bench.abandon()
            raise


def _run_one(bench: Bench, root: str, command: str, label: str, path: str, timeout: float, say: Say) -> _Done:
    folder, shown = (
        os.path.realpath(os.path.join(bench.checkout, root)),
        clip(command) + f" in {clip(root)}" * bool(root),
    )
    say([f"[{label}] running {shown}"])
    with open(path, "w+b") as log:
        if os.path.isdir(folder) and is_inside(folder, bench.checkout):
            ran = bench.run(command, folder, log, timeout, lambda seconds: say([f"[{label}] {seconds:.0f} s so far"]))
        else:
            log.write(b"the plan's root is no folder of this tree\n")
            ran = Ran(127, False, 0)
        log.seek(max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        tail = log.read().decode(errors="replace").splitlines()[-_TAIL_LINES:]
        log.seek(0)
        digest = hashlib.file_digest(log, "sha256").hexdigest()
    outcome = TIMED_OUT if ran.timed_out else FAILED if ran.exit_code else PASSED
    if outcome == PASSED:
        say([f"[{label}] passed in {ran.seconds:.1f} s"])
    else:
        how = f"timed out after {timeout:g} s" if ran.timed_out else f"failed with exit {ran.exit_code}"
        say([f"[{label}] {how}: {shown}", *(f"  | {line}" for line in tail), f"[{label}] the whole log is {path}"])
    return _Done(outcome, ran.exit_code, digest)


def _log_folder(repo: Repo, commit: Commit, named: str | None) -> str:
    """A new folder. Of those in the git directory, only the latest few are kept."""
    parent = named or f"{repo.common_dir}/delegation-audit/witness-logs"
    os.makedirs(parent, exist_ok=True)
    for name in [] if named else sorted(os.listdir(parent), reverse=True)[_RUNS_KEPT - 1 :]:
        shutil.rmtree(f"{parent}/{name}", ignore_errors=True)
    return os.path.abspath(
        tempfile.mkdtemp(prefix=f"{utc(time.time(), '%Y%m%dT%H%M%SZ')}-{commit.tree[:12]}-", dir=parent)
    )
