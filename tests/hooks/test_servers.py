"""Real git servers on loopback."""

import getpass
import json
import os
import time
import urllib.error
import urllib.request

import pytest

from daemons import free_port, serving
from harness import Git, cli, run
from plans import write
from teams import Team


def accepts_and_refuses(shop, plan, url, repository, host):
    assert f"({host})" in cli("install", "--server", repository).out
    assert f"active ({host})" in cli("doctor", repository).out
    shop("remote", "add", "origin", url)
    assert "remote: checked 1 plan" in shop.push().out
    landed = shop.text("rev-parse", "HEAD")
    plan.forge()
    shop.commit(verify=False)
    shop.refused("already-terminal")
    assert shop.text("ls-remote", "origin", "main").split()[0] == landed
    assert (repository / "delegation-audit.log").read_text().count("\n") == 2
    cli("uninstall", "--server", repository)
    shop.push()
    records_a_landing(shop, url, repository)


def records_a_landing(shop, url, repository):
    shop.policy('[approvals]\n[protect]\nrefs = ["refs/heads/main"]\nopen_paths = ["README.md"]\n')
    shop.push()
    cli("install", "--server", repository)
    shop.commit("README.md", verify=False)
    assert "not recorded" not in shop.push().out
    assert "1 update, 1 landing (1 verified)" in verified(url, shop.path.parent / "auditor")


def verified(url, folder):
    run("git", "clone", "-q", "--branch", "main", url, folder)
    cli("fetch", cwd=folder)
    return cli("verify", "--strict", cwd=folder).out


@pytest.mark.slow
def test_plain_git_over_ssh(shop, tracked, sshd, tmp_path):
    bare = Git.init(tmp_path / "server/shop.git", "--bare", hooks=False)
    accepts_and_refuses(shop, tracked, f"{sshd}{bare.path}", bare.path, "plain git")


@pytest.mark.slow
@pytest.mark.git2_formats
def test_gitolite(shop, tracked, sshd, tmp_path, tool):
    gitolite, home = tool("gitolite"), tmp_path / "server"
    (home / ".ssh/authorized_keys").unlink()
    run(gitolite, "setup", "-pk", tmp_path / "client.pub", env={"HOME": home})
    repository = home / "repositories/testing.git"
    update = (repository / "hooks/update").read_text()
    accepts_and_refuses(shop, tracked, f"{sshd}/testing", repository, "gitolite")
    assert (repository / "hooks/update").read_text() == update


@pytest.fixture
def gitea(tmp_path, tool):
    """Yields the URL of its repository team/shop, the folder of that, and a caller of its API."""
    port, home = free_port(), tmp_path / "gitea"
    settings = (
        f"RUN_USER = {getpass.getuser()}\nWORK_PATH = {home}\nI_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n"
        f"[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = http://127.0.0.1:{port}/\n"
        "DISABLE_SSH = true\nOFFLINE_MODE = true\n[cron.update_checker]\nENABLED = false\n"
        f"[database]\nDB_TYPE = sqlite3\nPATH = {home}/gitea.db\n[repository]\nROOT = {home}/repositories\n"
        "[security]\nINSTALL_LOCK = true\n"
    )
    gitea = [tool("gitea"), "--config", write(home / "app.ini", settings)]
    run(*gitea, "migrate")
    account = "--username", "team", "--password", "for-this-test", "--email", "team@example.com"
    made = run(*gitea, "admin", "user", "create", *account, "--admin", "--access-token", "--must-change-password=false")
    token = made.stdout.partition("created... ")[2].split()[0]
    with serving([*gitea, "web"], port, home / "web.log"):

        def post(path, **body):
            headers = {"Content-Type": "application/json", "Authorization": f"token {token}"}
            ask = urllib.request.Request(f"http://127.0.0.1:{port}/api/v1/{path}", json.dumps(body).encode(), headers)
            try:
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ask) as answer:
                    return answer.status, answer.read().decode()
            except urllib.error.HTTPError as error:
                return error.code, error.read().decode()

        assert post("user/repos", name="shop")[0] == 201
        yield f"http://team:{token}@127.0.0.1:{port}/team/shop.git", home / "repositories/team/shop.git", post


@pytest.mark.slow
@pytest.mark.git2_formats
def test_gitea(shop, tracked, gitea):
    url, repository, _ = gitea
    accepts_and_refuses(shop, tracked, url, repository, "Gitea")


@pytest.mark.slow
@pytest.mark.git2_formats
def test_gitea_merges_and_squashes_a_pull_request_only_once_it_is_witnessed(shop, plan, gitea, tmp_path):
    url, repository, post = gitea
    shop("remote", "add", "origin", url)
    team = Team(shop, plan, tmp_path)
    team.protect(repository)

    def patiently(path, **body):
        """Gitea looks at a push, and at a new pull request, in the background."""
        for _ in range(100):
            status, said = post(f"repos/team/shop/{path}", **body)
            if status not in (404, 405):
                break
            time.sleep(0.2)
        return status, said

    for number, (style, parents) in enumerate([("merge", 2), ("squash", 1)], 1):
        team.approve("--reopen", "T-api")
        team.branch(style, f"LIMIT = {number}")
        assert patiently("pulls", head=style, base="main", title="Limit gift cards")[0] == 201
        status, said = patiently(f"pulls/{number}/merge", Do=style)
        assert status == 409 and "witness-missing" in said, said
        team.witness(url, style)
        assert patiently(f"pulls/{number}/merge", Do=style) == (200, "")
        shop("checkout", "-q", "main")
        shop("pull", "-q", "--ff-only", "origin", "main")
        assert shop.text("show", "HEAD:src/api/cards.py") == f"LIMIT = {number}"
        assert len(shop.text("log", "-1", "--format=%p").split()) == parents
    assert "2 updates, 2 landings (2 verified)" in verified(url, tmp_path / "auditor")


def test_gitlabs_layout_is_recognised(tmp_path):
    bare = Git.init(tmp_path / "@hashed/ab/cd/abcd.git", "--bare")
    assert os.access(bare.path / "custom_hooks/pre-receive.d/delegation-audit", os.X_OK)
