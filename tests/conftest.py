import compileall
import getpass
import itertools
import os
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from audits import Audit
from daemons import free_port, serving
from harness import BIN, PROJECT, TOOLS, Git, run, script, ssh_key
from isolation import NOTICE
from pgp import Gpg
from plans import Plan, write
from teams import Team

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

GIT_CONFIG = "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n"
# The defaults that git has announced for 3.0. `make test-git3` asks for them.
GIT3_SAFETY = "[safe]\nbareRepository = explicit\n"
GIT3_FORMATS = "[init]\ndefaultObjectFormat = sha256\ndefaultRefFormat = reftable\n"
INHERITED_PREFIXES = ("GIT_", "DWP_", "HERDR_", "PRE_COMMIT", "SSH_", "GL_", "XDG_C", "MAKE")
INHERITED_NAMES = ("GNUPGHOME", "SKIP", "NO_COLOR", "MFLAGS", "PAGER")
_TEMPLATES = {}  # by git's config


def pytest_sessionstart(session):
    """Under PYTHONDONTWRITEBYTECODE, every hook and command would otherwise compile the product anew."""
    if not hasattr(session.config, "workerinput"):
        for folder in ("checker", "hooks", "schemas"):
            compileall.compile_dir(PROJECT / folder, quiet=2)


def pytest_terminal_summary(terminalreporter):
    if NOTICE:
        terminalreporter.write_line(NOTICE, yellow=True)


def _isolate(folder, monkeypatch, git_config):
    for name in list(os.environ):
        if name.startswith(INHERITED_PREFIXES) or name in INHERITED_NAMES:
            monkeypatch.delenv(name)
    write(folder / "home/.gitconfig", git_config)
    monkeypatch.setenv("HOME", str(folder / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("PATH", f"{folder / 'bin'}:{BIN}:{os.environ['PATH']}")
    monkeypatch.chdir(folder)


@pytest.fixture
def git_config(request):
    if not os.environ.get("DELEGATION_AUDIT_TEST_GIT3"):
        return GIT_CONFIG
    return GIT_CONFIG + GIT3_SAFETY + ("" if request.node.get_closest_marker("git2_formats") else GIT3_FORMATS)


@pytest.fixture(autouse=True)
def scratch_home(tmp_path, monkeypatch, git_config):
    _isolate(tmp_path, monkeypatch, git_config)


@pytest.fixture
def templates(tmp_path_factory, git_config):
    """The clone and the server that most tests start from. The real commands make them once, and tests get copies."""
    if git_config not in _TEMPLATES:
        _TEMPLATES[git_config] = _make_templates(tmp_path_factory, git_config)
    return _TEMPLATES[git_config]


def _make_templates(tmp_path_factory, git_config):
    folder = tmp_path_factory.mktemp("templates")
    with pytest.MonkeyPatch.context() as monkeypatch:
        _isolate(folder, monkeypatch, git_config)
        shop = Git.init(folder / "shop", "--template=")
        shop.write("README.md")
        shop("add", "README.md")
        shop("commit", "-q", "--no-verify", "-m", "Start")
        (shop.path / ".git/info").mkdir(exist_ok=True)
        shop("push", "--no-verify", Git.init(folder / "server.git", "--bare", "--template=").path, "main")
    return folder


def _copy(template, target):
    shutil.copytree(template, target, symlinks=True, dirs_exist_ok=True)
    return Git(target)


@pytest.fixture
def plan(tmp_path):
    """Approved, in `shop`. It is in git only if the test also asks for a repository."""
    return Plan(tmp_path / "shop")


@pytest.fixture
def shop(tmp_path, templates):
    """A clone with the hooks and one commit."""
    repo = _copy(templates / "shop", tmp_path / "shop")
    repo("update-index", "--refresh")
    return repo


@pytest.fixture
def server(tmp_path, templates, shop):
    """It has all that the clone has committed so far."""
    bare = _copy(templates / "server.git", tmp_path / "server.git")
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
def team(shop, server, plan, tmp_path):
    """Main is protected, on the server too."""
    return Team(shop, plan, tmp_path).protect(server.path)


@pytest.fixture
def lead(team, server, tmp_path):
    """The approver's own clone."""
    clone = server.clone(tmp_path / "leads-clone", hooks=False)
    clone("config", "delegationAudit.approvalKey", tmp_path / "lead")
    return clone


@pytest.fixture
def audit(team):
    return Audit(team)


@pytest.fixture
def addons(tmp_path):
    """Stand-ins for the two addons, which answer only their detection commands."""
    script(tmp_path / "bin/ak", """echo '{"interface": 1}'""")
    script(tmp_path / "bin/herdr-peers", "echo 'herdr-peers 3.0 (protocol 2)'")
    return tmp_path / "bin"


@pytest.fixture
def tool():
    def find(name):
        found = shutil.which(name, path=f"{TOOLS}:{TOOLS.parent / name}/bin:{os.environ['PATH']}:/usr/sbin")
        return found or pytest.skip(f"{name} is not installed; .ci/run installs it")

    return find


@pytest.fixture
def sshd(tmp_path, tool, monkeypatch):
    """Lets the key `client` in, as this user, with a HOME of the server's own. Yields the start of a URL."""
    daemon, port = tool("sshd"), free_port()
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    ssh_key(tmp_path / "host")
    write(tmp_path / "server/.ssh/authorized_keys", ssh_key(tmp_path / "client") + "\n")
    settings = (
        f"ListenAddress 127.0.0.1:{port}\nHostKey {tmp_path}/host\nPidFile none\nStrictModes no\nUsePAM no\n"
        f"AuthorizedKeysFile {tmp_path}/server/.ssh/authorized_keys\nPasswordAuthentication no\n"
        f"SetEnv HOME={tmp_path}/server PATH={os.path.dirname(shutil.which('git'))}:/usr/bin:/bin\n"
    )
    options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes -o IdentitiesOnly=yes"
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F /dev/null -i {tmp_path}/client {options}")
    with serving([daemon, "-D", "-e", "-f", write(tmp_path / "sshd.conf", settings)], port, tmp_path / "sshd.log"):
        yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}"


@pytest.fixture
def gpg(tool):
    tool("gpg")
    with closing(Gpg()) as own:
        yield own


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
