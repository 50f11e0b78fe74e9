"""Living with pre-commit, prek, husky, lefthook, a shared hooks folder and git's own config. Each is the real one."""

import fcntl
import os
import re
import shutil

import pytest

from delegation_audit.setup.active import is_active
from delegation_audit.system.git.repo import Repo
from harness import BIN, PROJECT, Git, run, script
from installs import KEPT, as_released, follow
from plans import Plan, write

pytestmark = pytest.mark.slow

HOOKS = ("pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "pre-push")
ONE_HOOK = "repos: [{repo: local, hooks: [{id: a, name: a, entry: 'true', language: system, stages: [pre-commit]}]}]\n"
MINE = "pre-commit:\n  commands:\n    mine:\n      run: echo mine\n"


@pytest.fixture(scope="session")
def node_modules(tmp_path_factory):
    """Installed once for all workers, and before HOME changes, since npm's own settings are there."""
    if not shutil.which("npm"):
        pytest.skip("npm is not installed; .ci/run installs it")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "npm"
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "package-lock.json").exists():
            run("npm", "install", "--prefix", folder, "--ignore-scripts", "husky@9", "lefthook@2")
    return folder / "node_modules"


@pytest.fixture
def repo(tmp_path):
    repo = Git.init(tmp_path / "my shop", hooks=False)
    repo.write(".gitignore", ".dwp/\nnode_modules\n")
    repo.commit("README.md")
    repo("remote", "add", "origin", Git.init(tmp_path / "server.git", "--bare", hooks=False).path)
    return repo


@pytest.fixture
def husky(repo, node_modules):
    """Gives what `npm install` runs."""
    (repo.path / "node_modules").symlink_to(node_modules)
    repo.write("package.json", '{"scripts": {"prepare": "husky"}, "devDependencies": {"husky": "9"}}\n')
    repo.write(".husky/pre-commit", "echo mine\nexit 0")
    repo.write(".husky/pre-push", 'while read -r ref rest; do echo "mine saw $ref"; done\n')
    repo.commit()
    return lambda: run("npm", "run", "prepare", cwd=repo.path)


@pytest.fixture
def lefthook(repo, node_modules, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/lefthook").symlink_to(next(node_modules.glob("lefthook-*/bin/lefthook")))
    return lambda: run("lefthook", "install", cwd=repo.path)


def active(repo):
    return [hook for hook in HOOKS if is_active(Repo(str(repo.path)), hook)]


def guards(repo, how):
    """Honest work passes, here and in a new worktree, and each hook stops what it is for. Returns the push's output."""
    plan = Plan(repo.path).worked()
    repo.commit("src/web/app.js")
    pushed = repo("push", "-u", "origin", "main").out
    assert repo.cli("doctor").out.count(f"active ({how})") == len(HOOKS) and active(repo) == list(HOOKS)
    plan.start("T-web")
    plan.launch("d2", "T-web")
    two = repo.worktree("d2", path=repo.path.parent / "delegate two")
    two.commit("src/web/app.js")
    assert two.text("log", "-1", "--format=%(trailers)") == "Delegation: PLAN_001_gift_cards/d2"
    two.blocked("delegate-out-of-scope", "README.md")
    two.commit(verify=False)
    assert "delegate-out-of-scope" in repo("push", "origin", two.text("branch", "--show-current"), expect=1).out
    plan.forge()
    repo.blocked("already-terminal")
    return pushed


def names_nothing_of_this_machine(repo):
    repo("grep", "-F", "-e", BIN.parent, "-e", repo.path.parent, "HEAD", expect=1)
    assert not repo.text("status", "--porcelain")


@pytest.mark.parametrize("manager", ["pre-commit", "prek"])
@pytest.mark.parametrize("ours_first", [True, False])
def test_native_hooks_survive_the_frameworks_install(repo, manager, ours_first):
    repo.write(".pre-commit-config.yaml", f"default_install_hook_types: [{', '.join(HOOKS)}]\n{ONE_HOOK}")
    repo.commit()
    script(repo.path / ".git/hooks/pre-push", "echo mine saw $(cat)")
    for program in [manager] * (not ours_first) + ["delegation-audit", manager]:
        run(program, "install", cwd=repo.path)
    if ours_first:
        run(manager, "uninstall", cwd=repo.path)
        assert active(repo) == list(HOOKS)
    else:
        assert guards(repo, "native").count("mine saw refs/heads/main") == 1
        repo.cli("uninstall")
        repo.commit()


def test_doctor_warns_that_the_framework_stashes(shop, tracked):
    run("pre-commit", "install", cwd=shop.path)
    assert "stashes" in shop.cli("doctor", expect=1).out


@pytest.mark.parametrize("prek_again", [True, False])
@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_the_first_releases_install_over_prek_is_mended(repo, prek_again, command):
    repo.write(".pre-commit-config.yaml", ONE_HOOK)
    repo.commit()
    script(repo.path / ".git/hooks/pre-commit", "echo mine")
    run("prek", "install", cwd=repo.path)
    if "prek" not in (repo.path / ".git/hooks/pre-commit").read_text():
        pytest.skip("with this git, prek sets its hooks in git's config, and writes no script")
    as_released(repo.path / ".git/hooks", "v1-hook-before-shell.sh")
    if prek_again:  # prek itself puts our script over the user's at .legacy
        run("prek", "install", cwd=repo.path)
        repo.commit(expect=1)
    assert re.search("pre-commit: .*prek.*\n.*`delegation-audit install`", repo.cli("doctor", expect=1).out)
    repo.cli(command)
    run("prek", "install", cwd=repo.path)
    said = repo.commit().out
    assert said.count("checked 0 plans") == (command == "install") and said.count("mine") == (not prek_again)


def test_a_prek_that_runs_no_other_hook_is_named(repo, tmp_path):
    run(BIN / "python", "-m", "pip", "install", "-q", "--target", tmp_path / "old", "prek==0.3.4")
    repo.write(".pre-commit-config.yaml", ONE_HOOK)
    repo.cli("install")
    run(tmp_path / "old/bin/prek", "install", cwd=repo.path)
    assert "checked" not in repo.commit().out
    assert "upgrade prek" in repo.cli("doctor", expect=1).out and "upgrade prek" in repo.cli("install", expect=2).out
    run("prek", "install", cwd=repo.path)
    assert "checked" in repo.commit().out


@pytest.mark.parametrize("has_new_git", [False, True])
def test_doctor_reads_prek_toml(repo, tool, monkeypatch, has_new_git):
    if has_new_git:  # prek then sets its hooks in git's config
        monkeypatch.setenv("PATH", f"{os.path.dirname(tool('git'))}:{os.environ['PATH']}")
    manifest = (PROJECT / ".pre-commit-hooks.yaml").read_text().replace("language: python", "language: system")
    manifest = re.sub("(?m)^  minimum_pre_commit_version.*\n", "", manifest)
    manifest += "- {id: trailing-whitespace, name: a fixer, entry: 'true', language: system, exclude: {glob: '*.md'}}\n"
    start = f"default_install_hook_types: [{', '.join(HOOKS)}]\nrepos:\n- repo: local\n  hooks:\n"
    config = repo.write(".pre-commit-config.yaml", start + re.sub("(?m)^", "  ", manifest))
    run("prek", "util", "yaml-to-toml", config, cwd=repo.path)
    config.unlink()
    repo.commit()
    assert "`prek install -t pre-push`" in repo.cli("doctor", expect=1).out
    run("prek", "install", cwd=repo.path)
    assert repo.cli("doctor").out.count("active (through prek)") == len(HOOKS)
    assert "PREK_SKIP names it" in repo.cli("doctor", env={"PREK_SKIP": "delegation-audit"}, expect=1).out
    plan = Plan(repo.path).worked()
    repo("add", "-f", plan.dir)
    assert "trailing-whitespace would rewrite" in repo.cli("doctor", expect=1).out
    plan.forge()
    repo.blocked("already-terminal")


def test_husky(repo, husky):
    husky()
    early = repo.worktree("early", plan=None)
    follow(repo)
    husky()
    names_nothing_of_this_machine(repo)
    assert f"do not run in {early.path}" in repo.cli("doctor", expect=1).out
    early("merge", "main")
    assert "through husky" in repo.cli("install").out
    assert "HUSKY=0" in repo.cli("doctor", env={"HUSKY": "0"}, expect=1).out
    assert "mine saw refs/heads/main" in guards(repo, "through husky")
    assert "your own configuration still runs ours" in repo.cli("uninstall").out


def test_husky_in_clones_that_have_not_run_npm_install(repo, husky, node_modules, tmp_path):
    follow(repo)
    clone = repo.clone(tmp_path / "clone")
    assert "active (native)" in clone.cli("doctor").out
    run(node_modules / ".bin/husky", cwd=clone.path)
    Plan(clone.path).worked().forge()
    clone.blocked("already-terminal")


def test_the_first_releases_install_into_husky_is_moved(repo, husky):
    husky()
    as_released(repo.path / ".husky/_", "v1-hook-before-shell.sh")
    assert "husky rewrites" in repo.cli("doctor", expect=1).out
    assert "delegation-audit uninstall" in follow(repo)
    follow(repo)
    names_nothing_of_this_machine(repo)
    repo.cli("doctor")


def test_lefthook(repo, lefthook):
    repo.write("lefthook.yml", MINE)
    repo.commit()
    lefthook()
    follow(repo)
    lefthook()
    names_nothing_of_this_machine(repo)
    assert "through lefthook" in repo.cli("install").out and "mine" in repo.commit("README.md").out
    guards(repo, "through lefthook")
    assert "already-terminal" in repo("push", "origin", "main:nothing-new", expect=1).out
    repo.write("lefthook-local.yml", "pre-push:\n  commands:\n    delegation-audit:\n      skip: true\n")
    assert "pre-push: not active" in repo.cli("doctor", expect=1).out


@pytest.mark.parametrize(
    "name, text",
    [
        (".lefthook.yaml", "extends: [more.yml]\n"),
        ("lefthook.toml", '[pre-commit.commands.mine]\nrun = "echo mine"\n'),
        (".config/lefthook.jsonc", '{\n\t// ours\n\t"pre-commit": {"jobs": [{"run": "echo mine//"}]}\n}\n'),
    ],
    ids=["extends", "toml", "jsonc"],
)
def test_lefthooks_other_formats_after_the_first_releases_install(repo, lefthook, name, text):
    repo.write("more.yml", MINE)
    repo.write(name, text)
    repo.commit()
    lefthook()
    as_released(repo.path / ".git/hooks", "v1-hook-before-shell.sh")
    assert "lefthook turns off" in repo.cli("doctor", expect=1).out
    follow(repo)
    assert repo.cli("doctor").out.count("through lefthook") == len(HOOKS)
    said = repo.commit("README.md").out
    assert "mine" in said and said.count("checked 0 plans") == 1


def test_a_tracked_hooks_folder(repo):
    script(repo.path / "git hooks/dispatch", 'echo "mine is ${0##*/} for $(cat)"; exit 0')
    for hook in ("pre-commit", "pre-push", "post-commit"):
        (repo.path / "git hooks" / hook).symlink_to("dispatch")
    repo.commit()
    repo("config", "core.hooksPath", "git hooks")
    follow(repo)
    names_nothing_of_this_machine(repo)
    repo.cli("install")
    assert (
        "not on PATH"
        in repo.cli("doctor", env={"PATH": f"{os.path.dirname(shutil.which('git'))}:/usr/bin:/bin"}, expect=1).out
    )
    assert "mine is pre-push for refs/heads/main" in guards(repo, "through your own script")


@pytest.mark.parametrize("path", [".git/hooks", "../hooks"])
def test_a_relative_hooks_path_that_no_commit_can_carry(repo, path):
    repo("config", "core.hooksPath", path)
    follow(repo)
    assert "checked 0 plans" in repo.worktree("other", plan=None, path=repo.path / ".dwp/far/away").commit().out


@pytest.mark.parametrize("layout", ["relative", "absolute", "linked", "committed", "not node's"])
def test_a_hooks_folder_that_git_ignores_is_left_for_one_that_lasts(repo, tmp_path, layout):
    top = repo.path / (".dwp" if layout == "not node's" else "node_modules")
    if layout == "linked":
        (tmp_path / "packages").mkdir()
        top.symlink_to(tmp_path / "packages")
    folder = top / "it's 100%/hooks"
    script(folder / "pre-commit", "echo mine")
    if layout == "committed":
        repo("add", "-f", folder)
        repo.commit()
    repo("config", "core.hooksPath", folder if layout == "absolute" else folder.relative_to(repo.path))
    for said in (repo.cli("install", expect=2).out, repo.cli("init", "--yes").out):
        assert "git ignores" in said and "can track" not in said
    follow(repo)
    repo("config", "core.hooksPath", folder)  # as a package's install script does each time
    said = repo.commit().out
    assert said.count("mine") == said.count("checked 0 plans") == 1
    shutil.rmtree(top.resolve())
    assert repo.cli("doctor").out.count("active (native)") == len(HOOKS)
    for checkout in (repo, repo.worktree("other", plan=None)):
        assert "checked 0 plans" in checkout.commit().out


def test_a_hooks_folder_that_is_committed_despite_an_ignore_rule_is_shared(repo):
    repo("add", "-f", script(repo.path / ".dwp/hooks/pre-commit", "echo mine"))
    repo("config", "core.hooksPath", ".dwp/hooks")
    assert "git can track" in repo.cli("install", expect=2).out


def test_hooks_that_are_turned_off_or_badly_configured_are_explained(repo):
    repo("config", "core.hooksPath", os.devnull)
    assert "not a folder" in repo.cli("install", expect=2).out
    repo("config", "--unset", "core.hooksPath")
    repo.write("lefthook.yml", "[")
    assert "lefthook.yml cannot be read" in repo.cli("install", expect=2).out


def test_hooks_in_gits_config(repo, tool, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.path.dirname(tool('git'))}:{os.environ['PATH']}")
    page = (PROJECT / "docs/hook-managers.md").read_text()
    run("sh", "-ec", re.findall(r"(?s)```sh\n(for hook in .*?)```", page)[0], cwd=repo.path)
    if repo("hook", "list", "pre-commit", expect=None).returncode:
        assert active(repo) == []
        pytest.skip("this git runs no hooks from its config; .ci/run installs one that does")
    repo.write("lefthook.yml", MINE)
    assert "through git's config" in repo.cli("install").out
    guards(repo, "through git's config")
    repo("config", "hook.delegation-audit-pre-push.enabled", "false")
    assert active(repo) == list(HOOKS[:-1])


def test_an_install_without_commit_msg_is_no_hazard(repo):
    as_released(repo.path / ".git/hooks")
    assert "commit-msg: not active, and optional" in repo.cli("doctor").out
    assert "commit-msg" not in active(repo)
    repo.cli("install")
    assert active(repo) == list(HOOKS) and not list(repo.path.glob(f".git/hooks/*{KEPT}"))


def test_is_active_never_raises(repo):
    run("pre-commit", "install", cwd=repo.path)
    write(repo.path / ".pre-commit-config.yaml", "[")
    assert active(repo) == []
