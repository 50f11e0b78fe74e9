"""Real git servers on loopback, and the CI snippets for hosts without hooks."""

import getpass
import json
import os
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml

from harness import BIN, PROJECT, Git, cli, run, script, ssh_key
from plans import write


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(command, port, log):
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                assert process.poll() is None, log.read_text()
                time.sleep(0.1)
            yield
        finally:
            process.terminate()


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
        f"SetEnv HOME={tmp_path}/server\n"
    )
    options = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes -o IdentitiesOnly=yes"
    monkeypatch.setenv("GIT_SSH_COMMAND", f"ssh -F /dev/null -i {tmp_path}/client {options}")
    with serving([daemon, "-D", "-e", "-f", write(tmp_path / "sshd.conf", settings)], port, tmp_path / "sshd.log"):
        yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}"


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


@pytest.mark.slow
def test_plain_git_over_ssh(shop, tracked, sshd, tmp_path):
    bare = Git.init(tmp_path / "server/shop.git", "--bare", hooks=False)
    accepts_and_refuses(shop, tracked, f"{sshd}{bare.path}", bare.path, "plain git")


@pytest.mark.slow
def test_gitolite(shop, tracked, sshd, tmp_path, tool):
    gitolite, home = tool("gitolite"), tmp_path / "server"
    (home / ".ssh/authorized_keys").unlink()
    run(gitolite, "setup", "-pk", tmp_path / "client.pub", env={"HOME": home})
    repository = home / "repositories/testing.git"
    update = (repository / "hooks/update").read_text()
    accepts_and_refuses(shop, tracked, f"{sshd}/testing", repository, "gitolite")
    assert (repository / "hooks/update").read_text() == update


@pytest.mark.slow
def test_gitea(shop, tracked, tmp_path, tool):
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
        headers = {"Content-Type": "application/json", "Authorization": f"token {token}"}
        ask = urllib.request.Request(f"http://127.0.0.1:{port}/api/v1/user/repos", b'{"name": "shop"}', headers)
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(ask).close()
        url = f"http://team:{token}@127.0.0.1:{port}/team/shop.git"
        accepts_and_refuses(shop, tracked, url, home / "repositories/team/shop.git", "Gitea")


def test_gitlabs_layout_is_recognised(tmp_path):
    bare = Git.init(tmp_path / "@hashed/ab/cd/abcd.git", "--bare")
    assert os.access(bare.path / "custom_hooks/pre-receive.d/delegation-audit", os.X_OK)


def test_the_example_workflow_and_the_action_pass_actionlint(tmp_path, tool):
    repo, example = Git.init(tmp_path / "lint", hooks=False), (PROJECT / "examples/github-workflow.yml").read_text()
    repo.write(".github/workflows/example.yml", example)
    repo.write(".github/workflows/local.yml", example.replace("OWNER/delegation-audit@COMMIT", "./action"))
    repo.write("action/action.yml", (PROJECT / "action.yml").read_text())
    run(tool("actionlint"), cwd=repo.path)


def ci_file(name):
    return yaml.safe_load((PROJECT / name).read_text())


def test_a_retargeted_pull_request_is_checked_again():
    workflow = ci_file("examples/github-workflow.yml")
    triggers = workflow[True]  # YAML reads the key `on` as true
    assert {"opened", "synchronize", "reopened", "edited"} <= set(triggers["pull_request"]["types"])
    assert "if" not in workflow["jobs"]["delegation-audit"]  # a skipped job counts as a pass


def test_no_action_is_built_for_node_20():
    first_on_node_24 = {"actions/checkout": 5, "actions/setup-python": 6}
    steps = ci_file("examples/github-workflow.yml")["jobs"]["delegation-audit"]["steps"]
    steps += ci_file("action.yml")["runs"]["steps"]
    used = dict(step["uses"].split("@v") for step in steps if step.get("uses", "").startswith("actions/"))
    assert used.keys() == first_on_node_24.keys()
    assert all(int(used[name]) >= major for name, major in first_on_node_24.items())


@pytest.mark.parametrize(
    ("source", "variables", "starts"),
    [
        ("merge_request_event", ["CI_OPEN_MERGE_REQUESTS"], True),
        ("push", ["CI_COMMIT_BRANCH", "CI_OPEN_MERGE_REQUESTS"], False),
        ("push", ["CI_COMMIT_BRANCH"], True),
        ("push", ["CI_COMMIT_TAG"], True),
        ("schedule", ["CI_COMMIT_BRANCH", "CI_OPEN_MERGE_REQUESTS"], True),
    ],
)
def test_a_merge_request_has_one_pipeline_and_the_projects_others_still_start(source, variables, starts):
    env = dict.fromkeys(["CI_COMMIT_BRANCH", "CI_OPEN_MERGE_REQUESTS"], "") | dict.fromkeys(variables, "set")

    def holds(rule):  # these conditions mean the same to bash as to GitLab
        test = f"[[ {rule.get('if', 'always')} ]]"
        return not run("bash", "-c", test, env=env | {"CI_PIPELINE_SOURCE": source}, expect=None).returncode

    first = next(filter(holds, ci_file("examples/gitlab-ci.yml")["workflow"]["rules"]))
    assert (first.get("when") != "never") == starts


def needing_library(path, cache, body):
    """A program that starts only as a Python does whose tool cache is not where it was built."""
    found = f'case ":$LD_LIBRARY_PATH:" in *":{cache}/lib:"*) ;; *) echo "no libpython" >&2; exit 127 ;; esac'
    return script(path, f"{found}\n{body}")


def action_step(number, cwd, given, **runner):
    step = ci_file("action.yml")["runs"]["steps"][number]
    assert given.keys() == step["env"].keys()
    return run("bash", "-eo", "pipefail", "-c", step["run"], cwd=cwd, env=given | runner, expect=None)


def test_the_action_installs_with_pythons_library_path(tmp_path):
    python = needing_library(tmp_path / "cache/bin/python", tmp_path / "cache", "")
    needing_library(tmp_path / "delegation-audit/bin/pip", tmp_path / "cache", 'echo "$LD_LIBRARY_PATH"')
    done = action_step(1, tmp_path, {"PYTHON": python}, LD_LIBRARY_PATH="/opt/own")
    assert (done.returncode, done.out) == (0, f"{tmp_path}/cache/lib:/opt/own\n")


def github_job(clone, server, base, branch):
    temp, cache = clone.path.parent / "runner", clone.path.parent / "cache"
    needing_library(temp / "delegation-audit/bin/delegation-audit", cache, f'exec "{BIN}/delegation-audit" "$@"')
    given = {"PYTHON": cache / "bin/python", "BASE": base, "HEAD": clone.text("rev-parse", "HEAD"), "BRANCH": branch}
    done = action_step(2, clone.path, given | {"STRICT": "false", "SARIF": "out.sarif"}, RUNNER_TEMP=temp)
    assert bool(json.loads((clone.path / "out.sarif").read_text())["runs"][0]["results"]) == bool(done.returncode)
    return done


def gitlab_job(clone, server, base, branch):
    lines = ci_file("examples/gitlab-ci.yml")["delegation-audit"]["script"]
    given = {"TARGET_URL": server.path, "CI_COMMIT_SHA": clone.text("rev-parse", "HEAD")}
    given |= {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": branch}
    return run("bash", "-ec", "\n".join(lines), cwd=clone.path, env=given, expect=None)


@pytest.mark.parametrize("job", [github_job, gitlab_job])
def test_the_ci_scripts_hold_a_delegate_to_its_published_record(shop, server, ignored, tmp_path, job):
    server.cli("uninstall", "--server")
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    shop.cli("publish")
    shop.push()
    runner, branch = server.clone(Path(tmp_path / "runner-checkout"), hooks=False), f"dwp/{ignored.name}/d2"
    base = runner.text("rev-parse", "HEAD")
    runner("checkout", "-q", "--detach")
    runner.write(".git/info/exclude", "out.sarif\n")
    runner.commit("src/web/app.js")
    assert job(runner, server, base, branch).returncode == 0
    runner.write(".delegation-audit.toml", "enforce = false\n")
    runner.commit("README.md")
    done = job(runner, server, base, branch)
    assert done.returncode == 1 and "delegate-out-of-scope" in done.out
