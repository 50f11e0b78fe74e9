"""What everyday work costs after 5,000 landed plans, against the same work after 500."""

import shutil
import tempfile
from functools import cache

import aged
from approving import TOOL, run
from workloads import HOOK, Command, Workload, git

TARGET = 1.5


@cache
def _template(plans):
    """The folder, which lasts as long as this process, and what was built in it. The clone has fetched the records."""
    folder = tempfile.TemporaryDirectory()
    built = aged.build(folder.name, plans, pending=True)
    run(built.clone, TOOL, "fetch")
    return folder, built


def _copy(root, plans):
    _, built = _template(plans)
    server, clone = root / "server.git", root / "clone"
    shutil.copytree(built.server, server)
    shutil.copytree(built.clone, clone)
    git(clone, "remote", "set-url", "origin", server)
    git(clone, "update-index", "--refresh")
    return built._replace(server=server, clone=clone)


def _by_age(root, scale, title, command_in, target=TARGET):
    many, few = int(5000 * scale), int(500 * scale)
    old, young = command_in(_copy(root / "old", many)), command_in(_copy(root / "young", few))
    return Workload(f"{title}, after {many:,} landed plans", old, f"after {few:,}", young, target)


def aged_status(root, scale):
    def status(built):
        return Command([TOOL, "status"], built.clone, says="witnessed: T-api passed")

    return _by_age(root, scale, "`status` of one open plan", status)


def aged_fetch(root, scale):
    def fetch(built):
        return Command([TOOL, "fetch"], built.clone, says="fetched nothing new")

    return _by_age(root, scale, "`fetch` with nothing new", fetch)


def aged_push(root, scale):
    def push(built):
        return Command([*HOOK, "pre-receive"], built.server, f"{' '.join(built.pending)} {aged.MAIN}\n")

    return _by_age(root, scale, "Witnessed push to a protected ref", push)


def aged_witness(root, scale):
    """The check gets the whole history, in which each landing has a tree that lists that month's submissions."""

    def witness(built):
        return Command([TOOL, "witness", "run", "--base", "origin/main"], built.clone, says="1 check, passed")

    return _by_age(root, scale, "`witness run`", witness, 2)


ALL = {make.__name__: make for make in (aged_status, aged_fetch, aged_push, aged_witness)}
