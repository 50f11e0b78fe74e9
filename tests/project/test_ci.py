"""The CI files that people copy. Their scripts run here against a local server."""

import os
import re
import shutil
import sys

import pytest

from audits import Audit
from harness import PROJECT, Git, run, script, ssh_key
from host_jobs import GitHub, GitLab, action_step, ci_file, install_action, needing_library
from isolation import POLICY_LINE
from teams import Team


def test_the_example_workflow_and_the_action_pass_actionlint(tmp_path, tool):
    repo, example = Git.init(tmp_path / "lint", hooks=False), (PROJECT / "examples/github-workflow.yml").read_text()
    repo.write(".github/workflows/example.yml", example)
    repo.write(".github/workflows/local.yml", example.replace("OWNER/delegation-audit@COMMIT", "./action"))
    repo.write("action/action.yml", (PROJECT / "action.yml").read_text())
    run(tool("actionlint"), cwd=repo.path)


def test_a_retargeted_pull_request_is_checked_again():
    workflow = ci_file("examples/github-workflow.yml")
    triggers = workflow[True]  # YAML reads the key `on` as true
    assert {"opened", "synchronize", "reopened", "edited"} <= set(triggers["pull_request"]["types"])
    assert workflow["jobs"]["delegation-audit"]["if"] == "always()"  # a skipped job counts as a pass


def test_no_other_target_gives_a_commit_the_required_check():
    triggers = ci_file("examples/github-workflow.yml")[True]
    assert triggers["pull_request"]["branches"] == triggers["push"]["branches"] == ["main"]


def test_no_gitlab_job_takes_files_from_the_projects_own_jobs():
    pipeline = ci_file("examples/gitlab-ci.yml")
    for job in (pipeline.get(job.get("extends"), {}) | job for job in pipeline.values() if "script" in job):
        assert job["inherit"] == {"default": ["tags"]}
        assert {need["job"] for need in job["needs"]} <= {"witness", "witness-landed"}


def test_git_gives_the_token_only_to_the_host_and_no_helper_stores_it(tmp_path):
    run("git", "config", "--global", "credential.helper", f"store --file {tmp_path}/stored")
    env = {"DELEGATION_AUDIT_TOKEN": "a-token", "GITHUB_SERVER_URL": "https://host.invalid", "GIT_TERMINAL_PROMPT": 0}

    def ask(server):
        commands = f'source "{PROJECT}/action/git-config.sh"; git credential fill | tee answer | git credential approve'
        run("bash", "-c", commands, env=env, stdin=f"url=https://{server}/shop.git\n", expect=None)
        return (tmp_path / "answer").read_text()

    assert "password=a-token" in ask("host.invalid") and not (tmp_path / "stored").exists()
    assert "a-token" not in ask("other.invalid")


def test_each_action_is_pinned_and_none_is_built_for_node_20():
    first_on_node_24 = {"actions/checkout": 5, "actions/setup-python": 6}
    first_on_node_24 |= {"actions/upload-artifact": 6, "actions/download-artifact": 7}
    text = (PROJECT / "examples/github-workflow.yml").read_text() + (PROJECT / "action.yml").read_text()
    pinned = re.findall(r"uses: (actions/[\w-]+)@[0-9a-f]{40} # v(\d+)", text)
    assert len(pinned) == text.count("uses: actions/")
    assert all(int(major) >= first_on_node_24[name] for name, major in pinned)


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


def test_the_action_installs_with_pythons_library_path(tmp_path):
    python = needing_library(tmp_path / "cache/bin/python", tmp_path / "cache", "")
    needing_library(tmp_path / "delegation-audit/bin/pip", tmp_path / "cache", 'echo "$LD_LIBRARY_PATH"')
    done = action_step("Install delegation-audit", tmp_path, {"PYTHON": python}, LD_LIBRARY_PATH="/opt/own")
    assert (done.returncode, done.out) == (0, f"{tmp_path}/cache/lib:/opt/own\n" * 2)


@pytest.mark.slow
def test_the_action_installs_from_the_lock_file_and_nothing_else(project_repository, tmp_path):
    def install(folder):
        folder.mkdir()
        return action_step(
            "Install delegation-audit", folder, {"PYTHON": sys.executable}, action=project_repository.path
        )

    done = install(tmp_path / "honest")
    assert done.returncode == 0, done.out
    run(tmp_path / "honest/delegation-audit/bin/delegation-audit", "explain", "fan-out")

    lock = project_repository.path / "action/requirements.txt"
    lock.write_text(re.sub("sha256:[0-9a-f]{8}", "sha256:00000000", lock.read_text()))
    done = install(tmp_path / "tampered")
    assert done.returncode != 0 and "DO NOT MATCH THE HASHES" in done.out


@pytest.mark.parametrize("own", ["", "/opt/own:/opt/more"])
def test_pythons_library_path_reaches_no_other_program(shop, plan, tmp_path, own):
    def check_the_environment(contract):
        contract["scope"]["allowed_command_classes"].append("env")
        contract["tasks"][0]["gate_intent"][0]["check"] = "env"

    plan.amend(check_the_environment)
    plan.start("T-api")
    plan.gate("T-api")
    shop.write(".delegation-audit.toml", f"[witness]\n{POLICY_LINE}")
    shop.ignore_plans().commit(verify=False)
    shop("config", "delegationAudit.witnessKey", tmp_path / "ci")
    ssh_key(tmp_path / "ci")
    keygen = shutil.which("ssh-keygen")
    script(tmp_path / "bin/ssh-keygen", f'env >{tmp_path}/keygen.env; exec {keygen} "$@"')
    env, launch = install_action(tmp_path) | {"LD_LIBRARY_PATH": own}, ("sh", PROJECT / "action/launch.sh", "witness")

    run(*launch, "run", "--logs", tmp_path / "logs", "-o", tmp_path / "out.json", cwd=shop.path, env=env)
    run(*launch, "sign", tmp_path / "out.json", cwd=shop.path, env=env)
    (log,) = tmp_path.glob("logs/*/001.log")
    for seen in (log, tmp_path / "keygen.env"):
        assert re.findall(r"(?m)^LD_LIBRARY_PATH=(.*)", seen.read_text()) == ([own] if own else [])


@pytest.mark.parametrize(
    ("installed", "restricted", "expected"),
    [(True, False, []), (True, True, ["sysctl"]), (False, True, ["apt-get", "apt-get", "sysctl"])],
)
def test_the_action_changes_only_what_keeps_the_sandbox_from_starting(tmp_path, installed, restricted, expected):
    """PATH holds only stand-ins for the runner's programs, so nothing on this machine is changed."""
    programs = tmp_path / "programs"
    script(programs / "sudo", f'echo "$@" >>{tmp_path}/asked')
    script(programs / "sysctl", f"echo {int(restricted)}")
    if installed:
        script(programs / "bwrap", f"exit {int(restricted)}")
    for name in ("sh", "bash"):
        os.symlink(shutil.which(name), programs / name)
    (tmp_path / "asked").touch()
    assert action_step("Prepare the sandbox", tmp_path, {}, PATH=programs).returncode == 0
    assert [line.split()[0] for line in (tmp_path / "asked").read_text().splitlines()] == expected


@pytest.mark.slow
def test_the_action_verifies_a_release(audit, shop, tmp_path):
    audit.server("tag", "v1", audit.by_hand())
    shop.commit("src/stray.py", verify=False)
    shop.push("HEAD:refs/heads/stray")
    audit.server("tag", "v2", "stray")
    clone, runner = audit.server.clone(tmp_path / "job", hooks=False), install_action(tmp_path)
    given = {"PYTHON": runner.pop("PYTHON"), "DELEGATION_AUDIT_TOKEN": "", "STRICT": "true"}
    good, bad = (action_step("Verify", clone.path, given | {"HEAD": f"refs/tags/v{n}"}, **runner) for n in (1, 2))
    assert (good.returncode, bad.returncode) == (0, 1) and "error[tag-unaccounted]" in bad.out


def verdict(done):
    return done.returncode, done.rules


@pytest.mark.slow
@pytest.mark.parametrize("host", [GitHub, GitLab])
def test_a_delegate_is_held_to_its_published_record(shop, server, ignored, tmp_path, host):
    server.cli("uninstall", "--server")
    ignored.start("T-web")
    ignored.launch("d2", "T-web")
    shop.cli("publish")
    shop.push()
    ci = host(server, tmp_path / "runner", f"dwp/{ignored.name}/d2")
    delegate = server.clone(tmp_path / "delegate", hooks=False)
    delegate("checkout", "-q", "-b", ci.branch)
    delegate.commit("src/web/app.js")
    delegate.push()
    assert verdict(ci.judge()) == (0, [])
    delegate.write(".delegation-audit.toml", "enforce = false\n")
    delegate.commit("README.md")
    delegate.push()
    done = ci.judge()
    assert done.returncode == 1 and "delegate-out-of-scope" in done.rules and "delegate-out-of-scope" in done.out


@pytest.fixture
def team(shop, server, plan, tmp_path):
    server.cli("uninstall", "--server")
    return Team(shop, plan, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("host", [GitHub, GitLab])
def test_the_judging_job_passes_only_what_the_witness_job_saw_pass(team, server, tmp_path, host):
    ci = host(server, tmp_path / "runner", team.branch("api", "LIMIT = 500"))
    assert verdict(ci.judge()) == (1, ["witness-missing"])
    assert ci.witness().returncode == 0
    assert verdict(ci.judge()) == (0, [])

    team.branch("api", "broken")
    assert ci.judge().returncode == 1, "the statement is about the tree before"
    assert ci.witness().returncode == 1
    assert verdict(ci.judge()) == (1, ["witness-missing"])


@pytest.mark.slow
@pytest.mark.parametrize(("host", "requests"), [(GitHub, "pull"), (GitLab, "merge-requests")])
@pytest.mark.parametrize("has_key", [True, False])
def test_the_job_after_the_merge_records_what_a_clone_verifies(team, shop, server, tmp_path, host, requests, has_key):
    audit, key = Audit(team), tmp_path / "ci" if has_key else None
    ci = host(server, tmp_path / "runner", "main")

    def merged(before):
        done = ci.after_the_merge(before, key)
        assert done.returncode == 0 and "recorded" in done.out, done.out
        return audit.tip()

    if not has_key:  # an unsigned statement counts only where the policy lists no witness
        team.set_policy(f'"ci@example.com {team.public_key("ci")}"', "")
        server.cli("uninstall", "--server")
    start = audit.tip()
    team.work()
    shop.push("HEAD:main")
    task = merged(start)
    audit.squash()
    shop.push(f"fix:refs/{requests}/1/head")
    merged(task)
    server("update-ref", "-d", f"refs/{requests}/1/head")
    audit.prune()
    assert audit.faults(days=90, expect=0) == ([] if has_key else [("landing-claimed", task)])


def test_only_the_job_after_the_merge_has_a_key_or_may_write():
    workflow, gitlab = ci_file("examples/github-workflow.yml"), ci_file("examples/gitlab-ci.yml")
    assert workflow["permissions"] == {"contents": "read"}
    assert [name for name, job in workflow["jobs"].items() if "secrets." in str(job) or "write" in str(job)] == [
        "record"
    ]
    assert [name for name, job in gitlab.items() if "WITNESS_KEY" in str(job) or "environment" in job] == ["record"]


def test_gitlab_takes_no_statement_from_the_change(team, server, tmp_path):
    branch = team.branch("api", "LIMIT = 500")
    team.shop.commit(".witnessed", verify=False)
    team.shop.push(branch)
    done = GitLab(server, tmp_path / "runner", branch).job("delegation-audit")
    assert done.returncode == 1 and "must not be committed" in done.out


@pytest.mark.slow
def test_the_script_for_a_plain_server(team, server):
    team.protect(server.path)
    team.branch("api", "LIMIT = 500")
    team.witness_job("run", server.path, "api")
    team.branch("api", "LIMIT = 900")
    assert "not that of" in team.witness_job("sign", server.path, "api", expect=2).out
    team.shop.refused("witness-missing", "api:main")
    team.witness(server.path, "api")
    team.shop.push("api:main")
