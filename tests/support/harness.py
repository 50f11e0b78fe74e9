"""Real git and the real commands, for tests."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import preloaded
from delegation_audit.actions.check.disk import check_paths
from delegation_audit.store.policy import policies
from plans import write

PROJECT = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent
TOOLS = Path(os.environ.get("DELEGATION_AUDIT_TEST_TOOLS", PROJECT / ".tools/bin"))
SHARED = PROJECT.parent / "shared"
TIMEOUT = 600
# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp_" + "a1B2" * 9


def run(*command, cwd=None, expect=0, env=None, stdin=None):
    """`expect` is an exit code, "failure" or None. `.out` has both streams."""
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        input=stdin or "",
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT,
    )
    return _checked(done, expect)


def _checked(done, expect):
    done.out = done.stdout + done.stderr
    assert "Traceback" not in done.out and "internal error" not in done.out, done.out
    assert expect is None or (done.returncode != 0 if expect == "failure" else done.returncode == expect), done.out
    return done


def cli(*arguments, cwd=None, expect=0, env=None, stdin=None):
    """Python reads some variables only as it starts, so with `env` it is started afresh. So it is in a race."""
    words = [str(word) for word in (BIN / "delegation-audit", *arguments)]
    if env is not None or threading.current_thread() is not threading.main_thread():
        return run(*words, cwd=cwd, expect=expect, env=env, stdin=stdin)
    return _checked(preloaded.run(words, cwd, stdin or "", TIMEOUT), expect)


def findings(root, policy=""):
    """A plain check, in this process."""
    return check_paths([str(root)], policies.from_bytes(policy.encode(), "test") if policy else None).outcome.findings


def errors(root, policy=""):
    return [found.rule for found in findings(root, policy) if found.severity == "error"]


def warnings(root, policy=""):
    return [found.rule for found in findings(root, policy) if found.severity == "warning"]


class Git:
    def __init__(self, path):
        self.path = Path(path)

    @classmethod
    def init(cls, path, *options, hooks=True):
        run("git", "init", "-q", *options, path)
        repo = cls(path)
        if hooks:
            repo.cli("install", *["--server"] * ("--bare" in options))
        return repo

    def __call__(self, *arguments, **options):
        is_bare = (self.path / "objects").is_dir() and (self.path / "HEAD").is_file()
        return run("git", *["--git-dir=."] * is_bare, *arguments, cwd=self.path, **options)

    def text(self, *arguments, **options):
        return self(*arguments, **options).stdout.strip()

    def cli(self, *arguments, **options):
        return cli(*arguments, cwd=self.path, **options)

    def report(self, *arguments, expect=None, **options):
        return json.loads(self.cli("check", "--format", "json", *arguments, expect=expect, **options).stdout)

    def rules(self, *arguments, severity="error", **options):
        return [one["rule"] for one in self.report(*arguments, **options)["findings"] if one["severity"] == severity]

    def write(self, path, text=None):
        """With no text, changes the file."""
        file = self.path / path
        return write(file, text if text is not None else (file.read_text() if file.exists() else "") + "more\n")

    def commit(self, *paths, verify=True, **options):
        """Changes the paths, and commits everything."""
        for path in paths:
            self.write(path)
        self("add", "-A")
        return self("commit", "-q", "--allow-empty", "-m", "Work", *["--no-verify"] * (not verify), **options)

    def blocked(self, rule, *paths):
        done = self.commit(*paths, expect=1)
        assert f"error[{rule}]" in done.out, done.out
        return done.out

    def push(self, *arguments, **options):
        """Past the client's hook, to see what the server says."""
        return self("push", "--no-verify", "origin", *(arguments or ["HEAD"]), **options)

    def refused(self, rule, *arguments):
        done = self.push(*arguments, expect=1)
        assert f"error[{rule}]" in done.out, done.out
        return done.out

    def policy(self, text):
        self.write(".delegation-audit.toml", text)
        self("add", ".delegation-audit.toml")
        self("commit", "-q", "-m", "Policy", ".delegation-audit.toml")

    def ignore_plans(self):
        self.write(".gitignore", "**/.dwp/*\n!**/.dwp/config.json\n")
        return self

    def clone(self, path, *options, hooks=True):
        run("git", "clone", "-q", *options, self.path.as_uri(), path)
        if hooks:
            Git(path).cli("install")
        return Git(path)

    def worktree(self, name, plan="PLAN_001_gift_cards", path=None):
        path = path or self.path.parent / f"shop-{name}"
        self("worktree", "add", "-q", "-b", f"dwp/{plan}/{name}" if plan else name, path)
        return Git(path)


def ssh_key(path):
    """Returns the public key."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path)
    return Path(f"{path}.pub").read_text().strip()


def document(message, namespace):
    """Anything to sign."""
    return SimpleNamespace(message=lambda: message, namespace=namespace)


def script(path, body):
    write(path, f"#!/bin/sh\n{body}\n").chmod(0o755)
    return path
