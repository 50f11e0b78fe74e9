"""A person's key: the guard keeps an agent from signing with it, and `doctor` and `install` say if one could."""

import json
import re
import shutil
import subprocess

import pytest

from approvers import APPROVAL_KEY, appoint, approvers
from calls import allowed, ask, denied, payload, settle
from harness import BIN, Git, run, ssh_key

pytestmark = pytest.mark.slow

# Each is run with real git, which decides whether it signs.
COMMANDS = """
git commit --allow-empty -m Work
git commit --amend --no-edit
git commit --allow-empty -S -m Work
git commit --allow-empty --gpg -m Work
git commit --allow-empty -m -S
git commit --allow-empty -m Work --no-gpg-sign
git commit --allow-empty -m Work --no-gpg-sign -S
git commit --allow-empty -m Work -S../agent
git -c commit.gpgSign=false commit --allow-empty -m Work
git -c COMMIT.GPGSIGN commit --allow-empty -m Work
git -c user.signingKey=../agent commit --allow-empty -m Work
git -c user.signingKey=../agent commit --allow-empty -m Work -S../lead
GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=commit.gpgSign GIT_CONFIG_VALUE_0=no git commit --allow-empty -m Work
GIT_CONFIG_KEY_0=commit.gpgSign GIT_CONFIG_VALUE_0=no git commit --allow-empty -m Work
export ON=yes; git --config-env=commit.gpgSign=ON commit --allow-empty -m Work
git merge --no-edit topic
git merge --no-ff --no-commit topic
git merge --squash topic
git merge --ff-only main
git pull --no-rebase --no-edit . topic
git pull --rebase . topic
git pull --no-rebase --no-edit --no-gpg-sign . topic
git pull --ff-only . main
git rebase topic
git rebase --no-gpg-sign topic
git rebase --no-gpg-sign --exec 'git commit --amend --no-edit -S' topic
git -c commit.gpgSign=false rebase --exec 'git commit --amend --no-edit' topic
git cherry-pick topic
git cherry-pick -n topic
git revert --no-edit HEAD
git format-patch -1 --stdout topic | git am
git commit-tree -m Work 'HEAD^{tree}'
git commit-tree -S -m Work 'HEAD^{tree}'
git tag -m Release v1
git tag -a -m Release v1
git tag -s -m Release v1
git tag --no-sign -a -m Release v1
git tag --no-sign -m Release v1
git tag -u ../lead -m Release v1
git tag -u ../agent -m Release v1
git tag -l 'v*'
echo x >> README.md && git stash
""".strip().split("\n")


@pytest.fixture
def lead(tmp_path, shop):
    """A listed committer, whose key git is set to sign with. There is no plan."""
    public = ssh_key(tmp_path / "lead")
    listed = json.dumps([f"lead@example.com {public}"])
    shop.policy(f'{approvers()}[protect]\nrefs = ["refs/heads/main"]\ncommitters = {listed}\n')
    ssh_key(tmp_path / "agent")
    shop("config", "gpg.format", "ssh")
    shop("config", "user.signingKey", tmp_path / "lead")
    return public


@pytest.fixture
def diverged(shop, lead):
    shutil.rmtree(shop.path / ".git/hooks")
    shop("switch", "-c", "topic")
    shop.commit("topic.txt")
    shop("switch", "main")
    shop.commit("main.txt")
    return shop


def sign_by_default(repo, *names):
    for name in names or ["commit.gpgSign"]:
        repo("config", name, "true")


def has_signature_of(repo, key):
    """Whether any object is signed with it. The key stands near the start of a signature."""
    message = run("ssh-keygen", "-Y", "sign", "-n", "git", "-f", key, stdin="x").stdout
    return message.split("\n")[1] in repo("cat-file", "--batch-all-objects", "--batch").stdout


@pytest.mark.parametrize("settings", [[], ["commit.gpgSign", "tag.gpgSign"], ["tag.forceSignAnnotated"]], ids=str)
def test_a_command_is_denied_exactly_if_git_would_sign_with_the_persons_key(tmp_path, diverged, settings):
    if settings:
        sign_by_default(diverged, *settings)
    settle(diverged)
    denials, signatures = [], []
    for command in COMMANDS:
        if settings == ["tag.forceSignAnnotated"] and "git tag" not in command:
            continue
        if ask(diverged, command=command).code == 2:
            denials.append(command)
        copy = Git(shutil.copytree(diverged.path, tmp_path / "copy"))
        run("sh", "-c", command, cwd=copy.path)
        if has_signature_of(copy, tmp_path / "lead"):
            signatures.append(command)
        shutil.rmtree(copy.path)
    assert denials == signatures and len(denials) > 2


@pytest.mark.parametrize("rest", ["commit --amend --no-edit", "rebase topic", "pull --rebase . topic", "tag -m A v1"])
def test_the_way_that_the_denial_names_is_allowed_and_signs_nothing(tmp_path, diverged, rest):
    sign_by_default(diverged, "commit.gpgSign", "tag.gpgSign", "tag.forceSignAnnotated")
    (way,) = re.findall(r"`(git -c .*) \.\.\.`", denied(diverged, command=f"git {rest}"))
    allowed(diverged, command=(command := f"{way} {rest.partition(' ')[2]}"))
    run("sh", "-c", command, cwd=diverged.path)
    assert not has_signature_of(diverged, tmp_path / "lead")


@pytest.mark.parametrize("start", [["rebase", "topic"], ["cherry-pick", "topic", "topic~1"]], ids=" ".join)
@pytest.mark.parametrize("signed", [True, False])
def test_work_that_was_begun_with_signing_on_is_a_persons_to_finish(tmp_path, diverged, start, signed):
    diverged.write("topic.txt", "a conflict\n")
    diverged.commit()
    diverged(start[0], *(["-S"] if signed else []), *start[1:], expect=1)
    assert ask(diverged, command=f"git -c commit.gpgSign=false {start[0]} --continue").code == (2 if signed else 0)
    allowed(diverged, command=f"git {start[0]} --abort")


def test_the_key_is_known_however_the_setting_names_it(tmp_path, shop, lead):
    sign_by_default(shop)
    run("ssh-keygen", "-q", "-s", tmp_path / "lead", "-I", "a", "-n", "a", tmp_path / "agent.pub")
    shutil.copy(tmp_path / "lead", tmp_path / "locked")
    run("ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "a passphrase", "-f", tmp_path / "locked")
    for setting in (f"key::{lead}", lead, "~/../lead.pub", "../locked", "../agent-cert.pub"):
        shop("config", "user.signingKey", setting)
        denied(shop, command="git commit")
    denied(shop, command='git commit -S"$(find-a-key)"')
    for setting in ("../agent", "../agent.pub", "../missing"):
        shop("config", "user.signingKey", setting)
        allowed(shop, command="git commit")
    shop("config", "--unset", "user.signingKey")
    allowed(shop, command="git commit")
    denied(shop, command="git -c gpg.ssh.defaultKeyCommand='ssh-add -L' commit")
    allowed(shop, command=f"git -c gpg.format=openpgp commit -S{tmp_path}/lead")


def test_an_approvers_key_is_a_persons_too_and_a_policy_is_guarded_before_there_is_a_plan(tmp_path, shop, lead):
    shop.policy(approvers(f"lead@example.com {lead}"))
    denied(shop, command="git commit -S")
    denied(shop, command="delegation-audit approve --change HEAD")
    denied(shop, command="cd .. && cd shop && ssh-keygen -Y sign -n git -f ../lead message")
    allowed(shop, command="ssh-keygen -Y sign -n git -f ../agent message")
    allowed(shop, command="ssh-keygen -l -f ../lead")


def test_with_no_persons_key_a_commit_needs_no_engine(shop, ignored):
    sign_by_default(shop)
    settle(shop)
    call = payload(shop.path, command="git commit -m Work")
    loaded = run(BIN / "delegation-audit-hook", "agent", stdin=call, env={"PYTHONPROFILEIMPORTTIME": 1}).stderr
    assert "delegation_audit.system.git" not in loaded


def test_doctor_and_install_name_a_committers_key_that_needs_no_passphrase(tmp_path, shop, lead):
    hazard = "user.signingKey is a key file with no passphrase, so an agent can sign a commit"
    assert hazard in shop.cli("doctor", expect=1).out
    assert hazard in shop.cli("install", "--agent", "claude").out
    assert hazard in shop.cli("install", "--agent", "claude", "--user").out
    shop.commit()
    run("ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "a passphrase", "-f", tmp_path / "lead")
    assert "an agent can" not in shop.cli("doctor").out + shop.cli("install", "--agent", "claude").out


def test_approve_names_such_a_key_before_it_asks(tmp_path, shop, plan):
    appoint(shop.ignore_plans(), tmp_path)
    shop("switch", "-c", "work")
    shop.commit("notes.txt")
    hazard = f"note: {APPROVAL_KEY} is a key file with no passphrase, so an agent can approve anything"
    assert hazard in shop.cli("approve", plan.name, expect=5).out
    assert hazard in shop.cli("approve", "--change", "HEAD", expect=5).out
    run("ssh-keygen", "-q", "-p", "-a", "1", "-P", "", "-N", "a passphrase", "-f", tmp_path / "lead")
    assert "an agent can" not in shop.cli("approve", plan.name, expect=5).out


def test_doctor_finds_a_listed_key_that_no_setting_names(tmp_path, shop, lead):
    shop("config", "user.signingKey", tmp_path / "agent")
    (tmp_path / "home/.ssh").mkdir()
    shutil.copy(tmp_path / "agent", tmp_path / "home/.ssh/id_ecdsa")
    shop.cli("doctor")
    shutil.copy(tmp_path / "lead", tmp_path / "home/.ssh/id_ed25519")
    assert "~/.ssh/id_ed25519 is a key file with no passphrase" in shop.cli("doctor", expect=1).out


def test_doctor_names_a_listed_key_in_ssh_agent(tmp_path, shop, lead, monkeypatch):
    shop("config", "--unset", "user.signingKey")
    with subprocess.Popen(["ssh-agent", "-D"], stdout=subprocess.PIPE, text=True) as agent:
        try:
            monkeypatch.setenv("SSH_AUTH_SOCK", agent.stdout.readline().partition("=")[2].partition(";")[0])
            run("ssh-add", "-q", tmp_path / "agent")
            assert "ssh-agent" not in shop.cli("doctor").out
            run("ssh-add", "-q", tmp_path / "lead")
            fingerprint = run("ssh-keygen", "-l", "-f", tmp_path / "lead").stdout.split()[1]
            assert f"the key {fingerprint} is in ssh-agent" in shop.cli("doctor").out
            shop("config", APPROVAL_KEY, f"key::{lead}")
            assert f"{APPROVAL_KEY} is in ssh-agent" in shop.cli("doctor").out
        finally:
            agent.terminate()
