"""What set-up and checks can reach in the sandbox. Every file, key and listener here is the test's own."""

import fcntl
import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from delegation_audit.actions.witness.checkout import virtualenvs_for
from delegation_audit.actions.witness.run import RunOptions
from delegation_audit.errors import CannotCheck
from delegation_audit.system.git.repo import Repo
from delegation_audit.system.sandbox import bubblewrap, mounts
from delegation_audit.system.sandbox.hints import hints_for
from harness import PROJECT, run, script, ssh_key
from isolation import needs_sandbox
from plans import write
from witness_jobs import all_pass, soon, witness


def refused_to_both(shop, *attempts, **settings):
    """Each attempt works with no isolation, so that its failure in set-up and in a check is the sandbox's doing."""
    refusals = [f"! ( {attempt} )" for attempt in attempts]
    all_pass(shop, *refusals, setup=" && ".join(refusals), **settings)
    all_pass(shop, *attempts, isolation="none")


def python(code):
    return f"python -c {shlex.quote(code)}"


@needs_sandbox
def test_the_key_the_clone_and_the_home_cannot_be_read(shop, tmp_path):
    ssh_key(tmp_path / "key")
    paths = tmp_path / "key", shop.path / ".git/config", shop.path / "README.md", tmp_path / "home/.gitconfig"
    refused_to_both(shop, *(f"cat {path}" for path in paths))


@needs_sandbox
def test_they_stay_hidden_inside_a_folder_that_is_shown(shop, tmp_path):
    ssh_key(tmp_path / "key")
    shop("config", "delegationAudit.witnessKey", tmp_path / "key")
    hidden = tmp_path / "key", shop.path / "README.md", tmp_path / "home/.gitconfig"
    refused_to_both(shop, *(f"grep . {path}" for path in hidden), read_paths=(str(tmp_path),))
    all_pass(shop, f"grep . {write(tmp_path / 'data', 'x')}", read_paths=(str(tmp_path),))


@needs_sandbox
def test_neither_the_statement_nor_a_log_nor_a_tool_can_be_written(shop, tmp_path):
    statement, tool = write(tmp_path / "out/statement.json", "{}"), script(tmp_path / "bin/tool", "")
    attempts = f"echo >>{statement}", f"touch {statement}.new", f"echo >>{tool}", f"touch {tmp_path}/logs/*/001.log"
    options = RunOptions(logs=str(tmp_path / "logs"))
    refusals = [f"! ( {attempt} )" for attempt in attempts]
    all_pass(shop, *refusals, setup=" && ".join(refusals), read_paths=(str(statement.parent),), options=options)
    assert statement.read_text() == "{}" and os.listdir(statement.parent) == [statement.name]
    all_pass(shop, *attempts, isolation="none", options=options)


@needs_sandbox
def test_a_check_writes_its_own_copy_home_and_tmp_and_has_no_privilege(shop):
    all_pass(
        shop,
        "touch here ~/there /tmp/elsewhere /var/tmp/later && mktemp && test ! -e /tmp/later",
        'test -z "$(ls -A /var/tmp)" && tar cf /tmp/a.tar --owner 1234 README.md && tar xf /tmp/a.tar -C /var/tmp',
        python("import os, pwd; assert pwd.getpwuid(os.getuid()).pw_dir == os.environ['HOME']"),
        "grep -Eq '^CapEff:\\s0+$' /proc/self/status && grep -Eq '^NoNewPrivs:\\s1' /proc/self/status",
        "test -e /proc/sys/kernel/core_pattern && test ! -w /proc/sys/kernel/core_pattern && test ! -w /usr",
    )


def test_of_the_systems_settings_only_what_everyone_may_read_is_shown(tmp_path):
    write(tmp_path / "etc/open/file", "").chmod(0o644)
    write(tmp_path / "etc/open/key", "").chmod(0o640)
    write(tmp_path / "etc/closed/file", "").parent.chmod(0o750)
    (tmp_path / "etc/open").chmod(0o755)
    assert sorted(mounts._secrets_in(str(tmp_path / "etc"))) == [f"{tmp_path}/etc/closed", f"{tmp_path}/etc/open/key"]


@pytest.fixture
def listen():
    """Starts a listener, and returns a command that connects to it."""
    with ExitStack() as stack:

        def start(family, address):
            listener = stack.enter_context(socket.socket(family))
            listener.bind(address)
            listener.listen(16)
            return python(f"import socket; socket.socket({int(family)}).connect({listener.getsockname()!r})")

        yield start


@needs_sandbox
def test_an_agents_socket_cannot_be_reached_even_in_a_folder_that_is_shown(shop, listen, monkeypatch):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        connect = listen(socket.AF_UNIX, f"{folder}/agent")
        refused_to_both(shop, connect)
        monkeypatch.setenv("SSH_AUTH_SOCK", f"{folder}/agent")
        refused_to_both(shop, connect, read_paths=(folder,))


@needs_sandbox
def test_an_abstract_socket_cannot_be_reached(shop, listen):
    connect = listen(socket.AF_UNIX, f"\0delegation-audit-test-{os.urandom(8).hex()}")
    assert witness(shop, connect).failed
    probe = "from delegation_audit.system.sandbox import supervise; print(supervise.close_abstract_sockets())"
    if run(sys.executable, "-c", probe).stdout == "True\n":
        refused_to_both(shop, connect, network=True)
    else:  # as docs/checks.md says of an older Linux
        all_pass(shop, connect, network=True)


@needs_sandbox
def test_only_setup_has_the_network_and_a_check_that_wants_it_is_told_the_key(shop, listen):
    connect = listen(socket.AF_INET, ("127.0.0.1", 0))
    witnessed = witness(shop, connect, setup=connect)
    assert witnessed.failed and "`network = true`" in witnessed.said
    all_pass(shop, connect, network=True)
    assert (
        "hint" not in witness(shop, "false").said + witness(shop, "echo Connection refused; false", network=True).said
    )


@pytest.mark.parametrize(
    ("output", "is_the_network"),
    [
        ("Error: getaddrinfo ENOTFOUND example.invalid", True),
        ("java.net.UnknownHostException: example.invalid", True),
        ("curl: (6) Could not resolve host: example.invalid", True),
        ("[Errno -3] Temporary failure in name resolution", True),
        ("hint: Packages were unavailable because the network was disabled", True),
        ("ModuleNotFoundError: No module named 'crads'", False),
        ("FileNotFoundError: [Errno 2] No such file or directory: 'crads.csv'", False),
        ('[ERROR] Could not resolve "./crads"', False),
        ("FAILED test_unknownhostname_is_rejected", False),
    ],
)
def test_only_a_networks_error_gets_the_hint_about_the_network(output, is_the_network):
    hints = list(hints_for("make test", output, False, mounts.Mounts([], [], []), []))
    assert ["`network = true`" in hint for hint in hints] == [True] * is_the_network


@needs_sandbox
def test_a_check_can_talk_to_its_own_server(shop):
    code = "import socket; own = socket.create_server(('127.0.0.1', 0)); socket.create_connection(own.getsockname())"
    all_pass(shop, python(code))


@needs_sandbox
def test_a_check_that_wants_a_path_is_told_the_key(shop, tmp_path):
    data = write(tmp_path / "home/data/prices.csv", "1")
    shop.write("check.sh", f"cat {data}\n")
    shop.commit()
    said = witness(shop, "sh check.sh").said
    assert f"does not show {data}" in said and "`read_paths`" in said
    assert "hint" not in witness(shop, f"cat {data}.missing", f"ls {shop.path}").said
    all_pass(
        shop, "sh check.sh", f"test ! -e {tmp_path}/home/.gitconfig", read_paths=("~/data", "/not/on/this/machine")
    )


@needs_sandbox
@pytest.mark.parametrize("path", ["/", "/proc/1", "/tmp", "~", "data", "/witness/checkout/x"])
def test_a_read_path_that_would_undo_the_sandbox_is_refused(shop, path):
    with pytest.raises(CannotCheck, match="read_paths"):
        witness(shop, "true", read_paths=(path,))


@needs_sandbox
def test_the_witnesss_processes_cannot_be_seen(shop):
    with subprocess.Popen(["sleep", "600"]) as sleeper:
        try:
            refused_to_both(shop, f"grep -q 600 /proc/{sleeper.pid}/cmdline")
        finally:
            sleeper.kill()


class Daemon:
    """A command that leaves a process behind, in a session of its own. That holds a lock for as long as it lives."""

    def __init__(self, folder):
        self.lock = write(folder / "shared/lock", "")
        self.read_paths = (str(self.lock.parent),)
        hold = f"setsid flock -s {self.lock} sh -c 'touch /tmp/held; exec sleep 600'"
        self.command = f"{hold} & until test -e /tmp/held; do sleep 0.05; done"

    def is_alive(self):
        with self.lock.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


@needs_sandbox
def test_no_process_outlives_its_setup_its_check_or_its_time(shop, tmp_path):
    daemon = Daemon(tmp_path)
    is_free = f"flock -n {daemon.lock} true"
    commands = is_free, f"{daemon.command}; ! {is_free}", f"{is_free} # again"
    all_pass(shop, *commands, setup=daemon.command, read_paths=daemon.read_paths)
    slow = witness(shop, f"{daemon.command}; sleep 600", read_paths=daemon.read_paths, options=RunOptions(timeout=2))
    assert slow.outcomes == [("timed-out", None, None)] and not daemon.is_alive()


@needs_sandbox
def test_no_process_and_no_file_outlives_a_witness_that_is_killed(shop, tmp_path):
    daemon = Daemon(tmp_path)
    program = (
        "import sys; from harness import Git; from witness_jobs import witness\n"
        "witness(Git(sys.argv[1]), sys.argv[2], read_paths=sys.argv[3:])"
    )
    (tmp_path / "tmp").mkdir()
    env = os.environ | {"PYTHONPATH": str(PROJECT / "tests/support"), "TMPDIR": str(tmp_path / "tmp")}
    words = [sys.executable, "-c", program, shop.path, f"{daemon.command}; sleep 600", *daemon.read_paths]
    with subprocess.Popen(words, env=env) as running:
        started = soon(daemon.is_alive)
        running.send_signal(signal.SIGKILL)
    assert started and soon(lambda: not daemon.is_alive() and not os.listdir(tmp_path / "tmp"))


def put_on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))


@needs_sandbox
@pytest.mark.parametrize("where", ["home/venv", "shop/.venv"])
def test_a_virtualenv_on_path_works_and_shows_nothing_around_it(shop, tmp_path, monkeypatch, where):
    run(sys.executable, "-m", "venv", "--without-pip", venv := tmp_path / where)
    write(next(venv.glob("lib/*/site-packages")) / "only_here.py", "")
    put_on_path(monkeypatch, venv / "bin")
    all_pass(shop, python("import only_here, ssl"), f"test $(ls -A {venv.parent}) = {venv.name}")


@needs_sandbox
def test_a_tool_cache_works_through_links_and_a_token_beside_it_stays_hidden(shop, tmp_path, monkeypatch):
    home = tmp_path / "home"
    script(home / "cache/1.0/bin/greet", 'cat "$(dirname "$(realpath "$0")")/../lib/greeting"')
    write(home / "cache/1.0/lib/greeting", "hello")
    (home / "cache/current").symlink_to("1.0")
    (home / ".local/bin").mkdir(parents=True)
    (home / ".local/bin/greet").symlink_to("../../cache/current/bin/greet")
    secrets = write(home / "cache/1.0/credentials", "x"), write(home / ".local/share/keyring", "x"), home / ".gitconfig"
    put_on_path(monkeypatch, home / ".local/bin", home, tmp_path, "/")
    all_pass(shop, "test $(greet) = hello", *(f"test ! -e {secret}" for secret in secrets))


INSTALL = "mkdir -p .venv/bin ~/.local/bin && ln -s /bin/echo .venv/bin/{0} && ln -s /bin/echo ~/.local/bin/{1}"


@needs_sandbox
@pytest.mark.parametrize("isolation", ["sandbox", "none"])
def test_a_check_finds_what_setup_installed_but_no_virtualenv_that_is_committed(shop, monkeypatch, isolation):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    setup = 'test -z "$VIRTUAL_ENV" && ' + INSTALL.format("greet", "wave")
    all_pass(shop, "greet", "wave", 'test -z "$VIRTUAL_ENV"', setup=setup, isolation=isolation)
    script(shop.path / ".venv/bin/cmp", "exit 0")
    shop("add", "-f", ".venv")
    shop.commit(verify=False)
    assert witness(shop, "cmp README.md /dev/null", setup="true", isolation=isolation).failed


def test_setup_cannot_install_a_program_in_place_of_the_runner(shop, tmp_path):
    script(tmp_path / "bin/isolate", 'exec "$@"')
    witnessed = witness(shop, "false", setup=INSTALL.format("isolate", "isolate"), options=RunOptions(runner="isolate"))
    assert witnessed.failed == ["false"]


def test_a_plan_in_a_subfolder_looks_there_first_unless_a_link_leads_there(shop):
    (shop.path / "link").symlink_to("api")
    shop.commit("api/cards.py", verify=False)
    repo = Repo(str(shop.path))
    assert virtualenvs_for(repo, [repo.head, None], "api") == ["api/.venv", ".venv"]
    assert virtualenvs_for(repo, [repo.head], "link") == [".venv"]


def plant_link_beside_bin(tools, outside):
    (tools / "lib").symlink_to(outside / "lib")


def plant_link_in_bin(tools, outside):
    (tools / "bin/program").symlink_to(outside / "bin/program")


def plant_link_as_bin(tools, outside):
    shutil.rmtree(tools / "bin")
    (tools / "bin").symlink_to(outside / "lib")


def plant_virtualenv(tools, outside):
    write(tools / "pyvenv.cfg", f"home = {outside}/bin\n")


@needs_sandbox
@pytest.mark.parametrize("plant", [plant_link_beside_bin, plant_link_in_bin, plant_link_as_bin, plant_virtualenv])
@pytest.mark.parametrize("is_committed", [True, False])
def test_files_that_the_change_commits_on_path_choose_nothing_to_show(shop, tmp_path, monkeypatch, plant, is_committed):
    tools, outside = shop.path / "tools", tmp_path / "outside"
    script(outside / "bin/program", "")
    secret = write(outside / "lib/secret", "x")
    script(tools / "bin/tool", "")
    plant(tools, outside)
    if is_committed:
        shop.commit()
    put_on_path(monkeypatch, tools / "bin")
    all_pass(shop, f"test ! -e {secret}" if is_committed else f"test -e {secret}")


@needs_sandbox
def test_links_that_setup_leaves_move_no_mount_point(shop, tmp_path):
    """The tools on PATH lie under /tmp, where a link on the way to them would make an older bwrap write outside."""
    script(tmp_path / "bin/tool", "")
    (outside := tmp_path / "outside").mkdir()
    setup = f"for top in /tmp/*; do mv $top /tmp/moved && ln -s /oldroot{outside} $top; done; true"
    all_pass(shop, "tool && test ! -e /tmp/moved", setup=setup)
    assert not os.listdir(outside)


@needs_sandbox
def test_a_sandbox_that_does_not_start_is_no_failed_check(shop, tmp_path):
    bwrap = shutil.which("bwrap")
    script(tmp_path / "bin/bwrap", f'case "$*" in *--chdir*) set -- --bind /missing /x "$@" ;; esac; exec {bwrap} "$@"')
    with pytest.raises(CannotCheck, match=r"did not start: bwrap: .*/missing"):
        witness(shop, "true")


@pytest.mark.skipif(sys.platform != "linux", reason="the sandbox needs Linux")
def test_a_machine_without_bubblewrap_is_told_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    cause, fix = bubblewrap.isolation_problem()
    assert "not on PATH" in cause and "bubblewrap" in fix and "--runner" in fix


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "apparmor_restrict_unprivileged_userns=0"),
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "0\n", "allow user namespaces"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"),
        ("proc/sys/user/max_user_namespaces", "0\n", "user.max_user_namespaces="),
        (".dockerenv", "", "container"),
    ],
)
def test_a_refusal_is_explained_by_the_systems_state(tmp_path, file, text, expected):
    write(Path(tmp_path, "root", file), text)
    cause, fix = bubblewrap.explain_refusal("bwrap: refused", str(tmp_path / "root"))
    assert "bwrap: refused" in cause and expected in fix and "--runner" in fix
