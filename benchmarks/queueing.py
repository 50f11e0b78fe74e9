"""The queue: many agents at once, what a landing adds to its checks, and a server with many idle branches.

Each is one scenario with a running `witness serve`, so it gives its own row.
"""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from approving import TOOL, run
from workloads import Plan, commit, git, ssh_key

CHECK_SECONDS = 2


class Scenario(NamedTuple):
    row: Callable[[int], str]


class Shop:
    """A server with the hooks. Its one check takes a while, and fails on the word "broken"."""

    def __init__(self, root, check=f"sleep {CHECK_SECONDS}"):
        self.root, self.server, self.log, self.agents = root, root / "server.git", root / "serve.log", 0
        (first := root / "first/tests").mkdir(parents=True)
        first = first.parent
        keys = {name: json.dumps([ssh_key(root / name)]) for name in ("lead", "ci")}
        (first / ".delegation-audit.toml").write_text(
            f"[approvals]\nallowed_signers = {keys['lead']}\n[witness]\nallowed_signers = {keys['ci']}\n"
            '[protect]\nrefs = ["refs/heads/main"]\nopen_paths = ["NEWS"]\n'
        )
        (first / ".gitignore").write_text(".dwp/\n")
        (first / "tests/test_shop.sh").write_text(f"{check}\n! grep -rs broken src\n")
        (first / "Makefile").write_text("test:\n\tsh tests/test_shop.sh\n")
        git(first, "init", "-q")
        commit(first)
        git(root, "clone", "-q", "--bare", first, self.server)
        run(root, TOOL, "install", "--server", self.server)

    def agent(self, code="print()", alters_tests=False):
        """A clone with an approved, complete task, whose work is committed on a branch."""
        self.agents += 1
        clone, folder = self.root / f"agent{self.agents}", f"src/n{self.agents}/"
        git(self.root, "clone", "-q", self.server, clone)
        git(clone, "config", "delegationAudit.approvalKey", self.root / "lead")
        plan = Plan(clone, f"PLAN_{self.agents:03d}_gift_cards", surfaces={"api": [folder, "tests/"]})
        plan.amend(lambda contract: contract["scope"]["allowed_paths"].append("tests/"))
        plan.start("T-api")
        plan.gate("T-api")
        run(clone, TOOL, "approve", plan.dir, "--yes")
        git(clone, "checkout", "-q", "-b", f"work{self.agents}")
        (clone / folder).mkdir(parents=True)
        (clone / folder / "cards.py").write_text(code)
        if alters_tests:
            with open(clone / "tests/test_shop.sh", "a") as test:
                test.write("# more\n")
        commit(clone)
        return clone

    @contextmanager
    def serving(self):
        env = {"GIT_CONFIG_KEY_0": "delegationAudit.witnessKey", "GIT_CONFIG_VALUE_0": str(self.root / "ci")}
        env |= {"GIT_CONFIG_COUNT": "1", "XDG_STATE_HOME": str(self.root / "state")}
        words = [TOOL, "witness", "serve", self.server]
        with open(self.log, "w") as log, subprocess.Popen(words, env=os.environ | env, stdout=log, stderr=log) as serve:
            try:
                while not git(self.server, "for-each-ref", "refs/delegation-audit/requests/queue"):
                    assert serve.poll() is None, self.log.read_text()
                    time.sleep(0.2)
                yield serve
            finally:
                serve.terminate()


def land_all(clones):
    """The seconds until each `land` has ended, and how many have landed."""
    started = time.monotonic()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    codes = [process.wait() for process in [subprocess.Popen([TOOL, "land"], cwd=one, **quiet) for one in clones]]
    return time.monotonic() - started, codes.count(0)


def many_agents(root, scale, failing=0):
    def row(_):
        shop, agents = Shop(root), max(int(16 * scale), 2)
        clones = [shop.agent("broken" if number < failing else "print()") for number in range(agents)]
        with shop.serving():
            seconds, landed = land_all(clones)
        merges = sum(int(git(clone, "rev-list", "--count", "--merges", "HEAD")) for clone in clones)
        assert landed == agents - failing, shop.log.read_text()
        found = f"{shop.log.read_text().count('witnessing')} runs, {merges} merges into agents' branches"
        title = f"{agents} agents land at once, {failing} failing, with a check of {CHECK_SECONDS} s"
        return f"| {title} | {seconds:.1f} s | | | {found} | {'none' if failing else '4 runs'} |"

    return Scenario(row)


def one_of_many_fails(root, scale):
    return many_agents(root, scale, failing=1)


def one_landing(root, scale):
    """The check keeps one core busy with a fixed amount of work."""

    def row(rounds):
        shop = Shop(root, check=f"awk 'BEGIN {{ for (n = 0; n < {int(60_000_000 * scale)}; n++) sum += n }}'")
        by_hand, times = [], {False: [], True: []}
        with shop.serving():
            for alters_tests in [False, True] * min(rounds, 3):
                clone = shop.agent(alters_tests=alters_tests)
                started = time.monotonic()
                run(clone, "make", "test")
                by_hand.append(time.monotonic() - started)
                seconds, landed = land_all([clone])
                assert landed, shop.log.read_text()
                times[alters_tests].append(seconds)
        check, plain, altering = map(statistics.median, (by_hand, *times.values()))
        found = f"{plain - check:.1f} s more, and {altering / plain:.2f}x that if it alters tests"
        return f"| `land` of one task | {plain:.2f} s | | its check by hand, {check:.2f} s | {found} | 3 s, 1.5x |"

    return Scenario(row)


def processor_seconds(process):
    """What a process and its ended children have used, as Linux counts it."""
    with open(f"/proc/{process.pid}/stat") as file:
        return sum(map(int, file.read().rpartition(")")[2].split()[11:15])) / os.sysconf("SC_CLK_TCK")


def cost_of_a_move(root, branches, moves=5, seconds=2):
    """The processor time of `serve` in some seconds in which main moves once."""
    shop = Shop(root)
    clone, when = shop.agent(), f"committer B <b@example.com> {int(time.time())} +0000"
    stream = (
        f"commit refs/heads/idle{n}\n{when}\ndata {len(str(n))}\n{n}\nfrom refs/heads/main^0\n" for n in range(branches)
    )
    git(shop.server, "fast-import", "--quiet", stdin="".join(stream).encode())
    git(shop.server, "pack-refs", "--all")
    git(clone, "checkout", "-q", "main")
    with shop.serving() as serve:
        time.sleep(2 * seconds)
        before = processor_seconds(serve)
        for number in range(moves):
            (clone / "NEWS").write_text(str(number))
            commit(clone)
            git(clone, "push", "-q", "origin", "main")
            time.sleep(seconds)
        return (processor_seconds(serve) - before) / moves


def idle_branches(root, scale):
    def row(_):
        many, few = cost_of_a_move(root / "many", branches := int(2000 * scale)), cost_of_a_move(root / "few", 20)
        title = f"Processor time of `serve` for a move of main and 2 s of polling, among {branches:,} idle branches"
        return f"| {title} | {many:.2f} s | | among 20, {few:.2f} s | {many / few:.2f}x | 1x |"

    return Scenario(row)


ALL = {make.__name__: make for make in (many_agents, one_of_many_fails, one_landing, idle_branches)}
