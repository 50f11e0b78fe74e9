"""Installing: natively, through pre-commit, and from a wheel or a git URL."""

import json
import os
import re
import sys

import pytest

from harness import BIN, PROJECT, Git, cli, run, script
from plans import Plan, write


def hooks_of(repo):
    return {path.name: path.read_text() for path in (repo.path / ".git/hooks").iterdir()}


def test_a_hook_that_is_there_is_kept_run_under_its_own_name_and_put_back(tmp_path):
    shop = Git.init(tmp_path / "shop", hooks=False)
    shop("remote", "add", "origin", Git.init(tmp_path / "server.git", "--bare").path)
    script(shop.path / ".git/hooks/pre-push", 'echo "I am ${0##*/} for $1"; cat; test ! -e stop')
    write(shop.path / ".git/hooks/pre-commit", f"#!{sys.executable}\nprint('Python ran')\n").chmod(0o755)
    before = hooks_of(shop)
    shop.cli("install")
    once = hooks_of(shop)
    shop.cli("install")
    assert hooks_of(shop) == once
    plan = Plan(shop.path).worked()
    assert "Python ran" in shop.commit().out
    plan.forge()
    shop.commit(verify=False)
    said = shop("push", "origin", "main", expect=1).out
    assert "I am pre-push for origin\nrefs/heads/main" in said and "already-terminal" in said
    shop.write("stop")
    shop("push", "origin", "HEAD~:refs/heads/main", expect=1)
    shop.cli("uninstall")
    assert hooks_of(shop) == before


def test_hooks_path_and_a_bare_path_and_no_module_from_the_repository(tmp_path):
    shop = Git.init(tmp_path / "my shop", hooks=False)
    shop("config", "core.hooksPath", tmp_path / "git hooks")
    shop.cli("install")
    assert (tmp_path / "git hooks/pre-commit").exists()
    for name in ("delegation_audit/__init__.py", "json.py"):
        shop.write(name, "raise SystemExit(0)\n")
    Plan(shop.path).worked().forge()
    shop("add", "-A")
    git = run("sh", "-c", "command -v git").stdout.strip()
    assert "already-terminal" in run(git, "commit", "-m", "Work", cwd=shop.path, env={"PATH": "/none"}, expect=1).out


def test_a_hook_whose_python_is_gone_fails_closed(shop):
    hook = shop.path / ".git/hooks/pre-commit"
    hook.write_text(re.sub("(?m)^python=.*", "python=/gone/python", hook.read_text()))
    assert "nothing was checked" in shop.commit(expect=1).out
    assert "cannot be run" in shop.cli("doctor", expect=1).out


def test_the_wrong_kind_of_install_is_explained(shop, server, tmp_path):
    assert "--server" in server.cli("install", expect=2).out
    assert "not a git repository" in cli("install", tmp_path / "home", expect=2).out
    assert (
        "no rule"
        in server.cli("install", "--server", "--policy", write(tmp_path / "p", '[rules]\nx = "off"'), expect=2).out
    )


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["pre-commit", "prek"])
@pytest.mark.git2_formats
def test_the_readmes_snippet_under_the_real_framework(tmp_path, project_repository, framework, tool):
    snippet = re.search(r"```yaml\n(.*?)```", (PROJECT / "README.md").read_text(), re.DOTALL)[1]
    snippet = re.sub(r"repo: .*", f"repo: {project_repository.path}", snippet)
    shop = Git.init(tmp_path / "shop", hooks=False).ignore_plans()
    shop.write(
        ".pre-commit-config.yaml", re.sub(r"rev: .*", f"rev: {project_repository.text('rev-parse', 'HEAD')}", snippet)
    )
    shop("remote", "add", "origin", Git.init(tmp_path / "server.git", "--bare", hooks=False).path)
    assert "has not installed this stage" in shop.cli("doctor", expect=1).out
    manager = tool(framework)
    run(manager, "install", cwd=shop.path)
    ignored = Plan(shop.path).worked()
    shop.commit("src/web/app.js")
    shop("push", "-u", "origin", "main")
    assert shop.cli("doctor").out.count(f"active (through {framework})") == 5

    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    two = shop.worktree("d2")
    two.commit("src/web/app.js")
    assert "Delegation: PLAN_001_gift_cards/d2" in two.text("log", "-1", "--format=%(trailers)")
    two.blocked("delegate-out-of-scope", "README.md")
    ignored.edit(2, note="all fine")
    shop.blocked("history-rewritten", "README.md")
    shop.cli("restore", ignored.name)

    tracked = Plan(shop.path, "PLAN_002_store_credit").worked()
    shop("add", "-f", tracked.dir)
    shop.commit()
    tracked.journal.rename(tmp_path / "away")
    shop.blocked("records-missing")
    (tmp_path / "away").rename(tracked.journal)
    shop("add", "-f", tracked.dir)
    tracked.forge()
    assert "already-terminal" in shop("commit", "-am", "Work", expect=1).out
    shop.commit(verify=False)
    for done in (
        shop("push", expect=1),
        run(manager, "run", "--all-files", cwd=shop.path, expect=1),
        run(manager, "run", "--from-ref", "HEAD~", "--to-ref", "HEAD", cwd=shop.path, expect=1),
    ):
        assert "already-terminal" in done.out
    run(manager, "run", "--from-ref", "HEAD~2", "--to-ref", "HEAD~", cwd=shop.path)


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_installed_outside_the_checkout(tmp_path, project_repository, source):
    wanted = f"git+{project_repository.path.as_uri()}"
    if source == "wheel":
        run(BIN / "python", "-m", "build", "--outdir", tmp_path / "dist", project_repository.path)
        (wanted,) = (tmp_path / "dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    run(sys.executable, "-m", "pip", "--python", tmp_path / "env/bin/python", "install", "-q", wanted)
    os.rename(project_repository.path, tmp_path / "gone")
    command, shop = tmp_path / "env/bin/delegation-audit", Git.init(tmp_path / "shop", hooks=False)
    plan = Plan(shop.path).worked()
    assert json.loads(run(command, plan.journal, "--format", "json").stdout)["checked"]["digests"] == 2
    run(command, "report", shop.path, "--output", tmp_path / "page.html")
    run(command, "install", shop.path)
    plan.forge()
    shop.blocked("already-terminal")
    installed = {path.name for path in (tmp_path / "env").glob("lib/*/site-packages/*")}
    assert "delegation_audit" in installed and not installed & {"checker", "hooks", "schemas"}
