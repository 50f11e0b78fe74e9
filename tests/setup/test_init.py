"""`init`."""

import json
import os
import tomllib

import pytest

from delegation_audit.setup.init import agents_md
from harness import Git, cli, run, script, ssh_key
from pasting import paste, steps
from plans import Plan, write
from released import FOURTH, Released
from teams import POLICY
from terminals import COMMAND, on_terminal

COMMITS = "Commit the files", "Commit the policy"


@pytest.fixture
def repo(tmp_path):
    return Git.init(tmp_path / "my shop", hooks=False)


@pytest.fixture
def lead(tmp_path):
    return ssh_key(tmp_path / "lead")


def protect(repo, *options, key="lead", **more):
    return repo.cli("init", "--yes", "--protect", "--key", repo.path.parent / key, *options, **more)


def policy(repo):
    return tomllib.loads((repo.path / POLICY).read_text())


def files(repo):
    return {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}


def answer(repo, typed, *options):
    done = on_terminal(COMMAND, "init", *options, typed=typed, cwd=repo.path)
    return done.returncode, done.shown


def test_with_no_terminal_it_only_proposes(repo):
    before = files(repo)
    said = repo.cli("init", stdin="y\ny\n", expect=5)
    assert POLICY in said.stdout and "--yes" in said.stderr and files(repo) == before


@pytest.mark.parametrize("typed", ["\nn\n", "\n\n", "\x04\x04"])
def test_anything_but_a_yes_writes_nothing(repo, typed):
    before = files(repo)
    assert answer(repo, typed)[0] == 5 and files(repo) == before


def test_it_offers_to_protect_with_gits_key_and_the_block_can_be_turned_down(repo, lead):
    repo("config", "gpg.format", "ssh")
    repo("config", "user.signingKey", f"key::{lead}")
    code, said = answer(repo, "y\nn\ny\n")
    assert code == 0 and "Protect main" in said
    assert policy(repo)["protect"]["committers"] == [f"test@example.com {lead}"]
    assert not (repo.path / "AGENTS.md").exists()


@pytest.mark.parametrize("key", ["lead", "lead.pub"])
def test_the_key_is_listed_and_is_not_handed_to_agents(repo, lead, key):
    before = (repo.path / ".git/config").read_text()
    assert "has no passphrase" in protect(repo, key=key).stderr
    assert policy(repo) == {
        "version": 1,
        "protect": {"refs": ["refs/heads/main"], "committers": [f"test@example.com {lead}"]},
        "approvals": {"allowed_signers": [f"test@example.com {lead}"]},
        "witness": {"allowed_signers": []},
    }
    assert (repo.path / ".git/config").read_text() == before


def test_a_private_key_in_the_checkout_is_pointed_out_and_left_out_of_the_commits(repo):
    ssh_key(repo.path / "secret")
    said = repo.cli("init", "--yes", "--protect", "--key", "secret.pub")
    assert "inside the checkout" in said.stderr
    assert "secret" not in str(steps(said.stdout)["Commit the files:"])


@pytest.mark.slow
def test_from_a_subfolder_it_finds_what_the_project_uses_and_a_second_run_changes_nothing(repo, lead, tmp_path):
    repo("checkout", "-q", "-b", "trunk")
    repo.write("a_test.go")
    repo.commit("package-lock.json", "go.sum", "web/yarn.lock", "tests/a/uv.lock", "CLAUDE.md", ".cursor/rules/a")
    repo.write("staged.txt")
    repo("add", "staged.txt")
    arguments = "init", "--yes", "--protect", "--key", "../../lead.pub"
    said = cli(*arguments, cwd=repo.path / "web").stdout
    assert policy(repo)["shared_paths"] == ["go.sum", "package-lock.json", "web/yarn.lock"]
    assert policy(repo)["witness"]["setup"] == "npm ci && go mod download && (cd web && yarn install --frozen-lockfile)"
    assert policy(repo)["witness"]["checks"] == ["go test ./..."]
    assert policy(repo)["protect"]["refs"] == ["refs/heads/trunk"]
    before = files(repo)
    again = cli(*arguments, cwd=repo.path / "web").stdout
    assert "nothing to write" in again and steps(again) == steps(said) and files(repo) == before
    assert "only the policy" in paste(said, *COMMITS, "In the clone", cwd=repo.path / "web").out
    assert repo.text("status", "--short") == "A  staged.txt"
    assert {".claude/settings.json", ".cursor/hooks.json"} < set(repo.text("ls-files").split())
    assert repo.text("config", "delegationAudit.approvalKey") == str(tmp_path / "lead")


@pytest.mark.slow
def test_what_is_there_is_kept(repo, lead, tmp_path):
    key = ssh_key(tmp_path / "ana")
    own = f'# Ours.\r\nshared_paths = []\r\n\r\n[approvals]  # two\r\nallowed_signers = ["ana {key}"]\r\n'
    before = {POLICY: own.encode(), "AGENTS.md": b"Caf\xe9\r\nlast", ".gitignore": b"*.pyc", "uv.lock": b""}
    for name, data in before.items():
        write(repo.path / name, data)
    hook = script(repo.path / ".git/hooks/pre-commit", "echo own hook")
    assert "already has its approvers" in protect(repo, "--setup", "make deps").stderr
    assert all((repo.path / name).read_bytes().startswith(data) for name, data in before.items())
    assert all(b"\n" not in (repo.path / name).read_bytes().replace(b"\r\n", b"") for name in (POLICY, "AGENTS.md"))
    assert "own hook" in run(hook, cwd=repo.path).out
    assert "which stays: make deps" in protect(repo, "--setup", "other").stderr


@pytest.mark.slow
def test_it_says_what_it_did_not_find_and_a_later_run_adds_it(repo, lead):
    said = protect(repo).stderr
    assert "found no test command" in said and "found no dependencies" in said
    repo.write("Makefile", "test:\n\ttrue\n")
    said = repo.cli("init", "--yes").stderr
    assert "--check 'make test'" in said and "found no" not in said and "checks" not in policy(repo)["witness"]
    said = repo.cli("init", "--yes", "--check", "make lint", "--check", "make test", "--check", "make lint")
    assert "must also pass: make lint" in said.stdout and "its own checks" not in said.stderr
    assert "which stay: make lint; make test" in repo.cli("init", "--yes", "--check", "true").stderr
    assert policy(repo)["witness"]["checks"] == ["make lint", "make test"]


def test_blank_options_turn_down_what_it_finds(repo, lead):
    repo.write("go.mod")
    assert "note:" not in protect(repo, "--setup", "", "--check", "").stderr
    assert policy(repo)["witness"] == {"allowed_signers": []}


def test_a_top_level_key_goes_before_the_tables(repo):
    repo.write(POLICY, '[rules]\nfan-out = "off"\n')
    repo.write("Cargo.lock")
    repo.cli("init", "--yes")
    assert policy(repo) == {"shared_paths": ["Cargo.lock"], "rules": {"fan-out": "off"}}


def test_a_team_that_protects_with_no_witness_is_not_given_one(repo, lead):
    repo.write(POLICY, '[approvals]\n[protect]\nrefs = ["refs/heads/release/*"]\n')
    repo.write("uv.lock")
    assert "main is not protected" in protect(repo).out
    assert "witness" not in policy(repo) and policy(repo)["protect"]["refs"] == ["refs/heads/release/*"]


@pytest.mark.slow
def test_the_block_follows_the_settings_until_someone_edits_it(repo, lead):
    repo.cli("init", "--yes")
    text = (repo.path / "AGENTS.md").read_text()
    assert "delegation-audit land" not in text
    repo.write("AGENTS.md", text.replace("-->\n\n", "-->\n"))  # as 0.3.0 wrote it
    protect(repo)
    text = (repo.path / "AGENTS.md").read_text()
    assert "delegation-audit land" in text and text.count("## Plans") == 1
    repo.write("AGENTS.md", edited := text.replace("Do all", "Always do all"))
    protect(repo, "--ci", "github")
    assert (repo.path / "AGENTS.md").read_text() == edited


@pytest.mark.slow
def test_each_released_block_is_replaced_unless_it_is_edited(repo, tmp_path):
    code = (
        "import itertools, json; from delegation_audit.setup.init.agents_md import block; "
        "print(json.dumps([block(*s) for s in itertools.product((0, 1), (0, 1), (None, 'github', 'gitlab'))]))"
    )
    blocks = json.loads(Released(tmp_path / "released", FOURTH).evaluate(code))
    current = agents_md.block(False, False, None)
    for old in [*blocks, *(block.replace("-->\n", "-->\n\n") for block in blocks)]:
        assert agents_md.outdated_block(f"Ours.\n{old}More.\n", current) == old
        assert agents_md.outdated_block(old.replace("publish", "share"), current) is None
    repo.write("AGENTS.md", f"Ours.\n{blocks[0]}More.\n")
    repo.cli("init", "--yes")
    assert (repo.path / "AGENTS.md").read_text() == f"Ours.\n{current}More.\n"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--protect"], "needs --key"),
        (["--key", "../lead"], "goes with --protect"),
        (["--protect", "--key", "none"], "No such file"),
        (["--protect", "--key", ".git/HEAD"], "no SSH public key"),
        (["--check", "make\ntest"], "--check takes one line"),
        (["--agent", "clippy"], "one of claude"),
    ],
)
def test_a_wrong_option_writes_nothing(repo, lead, options, cause):
    before = files(repo)
    assert cause in repo.cli("init", "--yes", *options, expect=2).stderr and files(repo) == before


def test_a_broken_policy_or_no_email_writes_nothing(repo, lead):
    repo("config", "user.email", "")
    assert "user.email" in protect(repo, expect=2).stderr
    repo.write(POLICY, "enforce =")
    before = files(repo)
    assert "not valid" in repo.cli("init", "--yes", expect=2).stderr and files(repo) == before


def test_nothing_is_written_through_a_link_that_leads_out(repo, tmp_path):
    outside = write(tmp_path / "outside/notes", "mine\n")
    (repo.path / "AGENTS.md").symlink_to(outside)
    (repo.path / ".claude").symlink_to(outside.parent)
    assert repo.cli("init", "--yes").stderr.count("leads out") == 2
    assert outside.read_text() == "mine\n" and os.listdir(outside.parent) == ["notes"]


def test_settings_that_cannot_be_changed_do_not_stop_the_rest(repo):
    repo.write(".claude/settings.json", "// ours\n{}")
    assert "edit it by hand" in repo.cli("init", "--yes", expect=2).stderr
    assert (repo.path / "AGENTS.md").exists() and (repo.path / ".claude/settings.json").read_text() == "// ours\n{}"


def test_a_hook_manager_gets_its_lines_among_the_steps(repo):
    repo.write("lefthook.yml", "pre-commit: {}\n")
    said = repo.cli("init", "--yes").stdout
    assert "extends:" in said and said.index("lefthook install") < said.index("Commit the policy")
    assert (repo.path / POLICY).exists() and not (repo.path / ".git/hooks/pre-commit").exists()


@pytest.mark.slow
@pytest.mark.parametrize("tracked", [False, True])
def test_the_steps_work_beside_a_plan_that_nobody_has_signed(repo, lead, tracked, tmp_path):
    repo("remote", "add", "origin", Git.init(tmp_path / "server.git", "--bare", hooks=False).path)
    Plan(repo.path).worked()
    if tracked:
        repo.commit()
    said = protect(repo).stdout
    paste(said, *COMMITS, "Push", "In the clone", "On the server", cwd=repo.path)
    assert "delegation-audit approve PLAN_001_gift_cards\n" in said
    repo.cli("approve", "PLAN_001_gift_cards", "--yes")
    assert (repo.path / ".gitignore").exists() != tracked


@pytest.mark.slow
def test_on_a_protected_branch_the_commits_are_signed(team, tmp_path):
    team.shop("config", "user.signingKey", tmp_path / "dev.pub")
    team.shop.write("uv.lock")
    paste(team.shop.cli("init", "--yes", "--agent", "codex").stdout, *COMMITS, "Push", cwd=team.shop.path)
    assert team.shop.text("rev-parse", "origin/main") == team.shop.text("rev-parse", "HEAD")


@pytest.mark.slow
@pytest.mark.parametrize(("host", "word"), [("github", "pull request"), ("gitlab", "merge request")])
def test_a_host_gets_its_files(repo, lead, host, word):
    repo("remote", "add", "origin", f"https://me:sesame@{host}.example.invalid/team/shop.git")
    said = protect(repo).stdout
    assert "sesame" not in said and "install --server" not in said and word in (repo.path / "AGENTS.md").read_text()
    before = files(repo)
    again = protect(repo).stdout
    assert files(repo) == before
    paste(again, *COMMITS, cwd=repo.path)
    assert f".{host}" in repo.text("ls-files") and not repo.text("status", "--short")


@pytest.mark.parametrize("url", ["git@example.invalid:/srv/a.git", "https://me:sesame@example.invalid/srv/a.git"])
def test_a_plain_server_is_named_by_its_path(repo, lead, url):
    repo("remote", "add", "origin", url)
    if not url.startswith("https"):
        repo.write(".github/workflows/test.yml")
    said = protect(repo).stdout
    assert "delegation-audit install --server /srv/a.git\n" in said and "sesame" not in said


def test_nothing_is_written_through_a_link_into_the_git_directory(shop):
    (shop.path / "AGENTS.md").symlink_to(".git/config")
    before = (shop.path / ".git/config").read_text()
    shop.cli("init", "--yes")
    assert (shop.path / ".git/config").read_text() == before
