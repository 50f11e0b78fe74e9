import itertools
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from harness import BIN, PROJECT, TOOLS, Git, run, script
from plans import Plan, write

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

GIT_CONFIG = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
INHERITED_PREFIXES = ("GIT_", "DWP_", "HERDR_", "PRE_COMMIT", "SSH_", "GL_", "XDG_C", "MAKE")
INHERITED_NAMES = ("SKIP", "NO_COLOR", "MFLAGS")


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(INHERITED_PREFIXES) or name in INHERITED_NAMES:
            monkeypatch.delenv(name)
    write(tmp_path / "home/.gitconfig", GIT_CONFIG)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{BIN}:{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def plan(tmp_path):
    """Approved, in `shop`. It is in git only if the test also asks for a repository."""
    return Plan(tmp_path / "shop")


@pytest.fixture
def shop(tmp_path):
    """A clone with the hooks and one commit."""
    repo = Git.init(tmp_path / "shop")
    repo.write("README.md")
    repo("add", "README.md")
    repo("commit", "-q", "--no-verify", "-m", "Start")
    return repo


@pytest.fixture
def server(tmp_path, shop):
    bare = Git.init(tmp_path / "server.git", "--bare")
    shop("remote", "add", "origin", bare.path)
    shop.push("-u", "main")
    return bare


@pytest.fixture
def tracked(shop, plan):
    """A worked plan, committed."""
    plan.worked()
    shop.commit()
    return plan


@pytest.fixture
def ignored(shop, plan):
    """A worked plan that git ignores, checkpointed."""
    plan.worked()
    shop.ignore_plans().commit()
    return plan


@pytest.fixture
def addons(tmp_path):
    """Stand-ins for the two addons, which answer only their detection commands."""
    script(tmp_path / "bin/ak", """echo '{"interface": 1}'""")
    script(tmp_path / "bin/herdr-peers", "echo 'herdr-peers 3.0 (protocol 2)'")
    return tmp_path / "bin"


@pytest.fixture
def tool():
    def find(name):
        found = shutil.which(name, path=f"{TOOLS}:{os.environ['PATH']}:/usr/sbin")
        return found or pytest.skip(f"{name} is not installed; .ci/run installs it")

    return find


@pytest.fixture
def project_repository(tmp_path):
    """This project as it is on disk, in a repository of its own."""
    copy = tmp_path / "delegation-audit"
    skipped = shutil.ignore_patterns(".git", ".venv", ".tools", "build", "*.egg-info", "__pycache__", ".*_cache")
    shutil.copytree(PROJECT, copy, ignore=skipped)
    run("git", "init", "-q", copy)
    Git(copy).commit()
    return Git(copy)


KILLER = """
import os, sys
from delegation_audit.cli.main import main

left, events = int(sys.argv.pop(1)), sys.argv.pop(1).split()

def count(event, arguments):
    global left
    if event in events and not any("__pycache__" in str(each) for each in arguments):
        left -= 1
        if not left:
            os.killpg(0, 9)

sys.addaudithook(count)
main()
"""


@pytest.fixture
def killed_at_each_step():
    """Runs a command again and again, with kill -9 before its first step, its second, and so on until it ends."""

    def runs(repo, *arguments, events="processes"):
        steps = "subprocess.Popen" if events == "processes" else "os.rename os.chmod shutil.rmtree tempfile.mkdtemp"
        for step in itertools.count(1):
            command = [sys.executable, "-c", KILLER, str(step), steps, *map(str, arguments)]
            done = subprocess.run(command, cwd=repo.path, start_new_session=True, capture_output=True, text=True)
            if done.returncode != -9:
                assert done.returncode == 0 and step > 3, done.stderr
                return
            yield step

    return runs
