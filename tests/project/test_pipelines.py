"""The files that `init` writes for each host: linted, and run whole from a request to a verified landing."""

import json
import shutil

import pytest

from audits import Audit
from delegation_audit.setup.hosts import ci_files
from delegation_audit.system.git.repo import Repo
from git_http import serving
from harness import PROJECT, TOOLS, Git, run
from pipelines import Act, GitLabCiLocal
from teams import Team

UNKNOWN, PINNED = "OWNER/delegation-audit@COMMIT", f"acme/delegation-audit@{'0123abcd' * 5}"


@pytest.fixture
def program(tool):
    """One that has a folder of its own among the tools."""
    return lambda name: shutil.which(name, path=TOOLS.parent / name / "bin") or tool(name)


def write_ci_files(repo, host, has_witness=True, protects=True, commands=()):
    for path, text in ci_files(
        Repo(str(repo.path)), host, "main", "lead@example.com", has_witness, protects, commands
    ).files.items():
        repo.write(path, text.replace(UNKNOWN, PINNED))


def test_the_example_and_the_action_pass_zizmor(tmp_path, program):
    repo = Git.init(tmp_path / "lint", hooks=False)
    example = (PROJECT / "examples/github-workflow.yml").read_text().replace(UNKNOWN, PINNED)
    files = repo.write(".github/workflows/example.yml", example), PROJECT / "action.yml"
    run(program("zizmor"), "--offline", "--strict-collection", *files)


@pytest.mark.parametrize("has_witness", [True, False])
@pytest.mark.parametrize("protects", [True, False])
def test_each_workflow_that_init_writes_passes_both_linters(shop, program, has_witness, protects):
    write_ci_files(shop, "github", has_witness, protects, ["uv sync && yarn install"] * has_witness)
    run(program("zizmor"), "--offline", "--strict-collection", shop.path)
    run(program("actionlint"), cwd=shop.path)


@pytest.mark.slow
@pytest.mark.parametrize("host", ["github", "gitlab"])
@pytest.mark.git2_formats
def test_a_task_goes_from_a_request_to_a_landing_that_a_new_clone_verifies(
    shop, server, plan, project_repository, program, tmp_path, host
):
    if host == "github":
        runner, command = Act, program("act")
        refused = {"witness": False, "delegation-audit": False}
        after_the_merge = ["witness", "delegation-audit", "record"]
    else:
        runner, command = GitLabCiLocal, program("gitlab-ci-local")
        refused = {"witness": False}
        after_the_merge = ["witness-landed", "delegation-audit-baseline", "record"]
    server.cli("uninstall", "--server")
    write_ci_files(shop, host)
    team = Team(shop, plan, tmp_path)
    audit = Audit(team)

    def squash(branch):
        before = audit.tip()
        server(
            "update-ref",
            "refs/heads/main",
            server.text("commit-tree", "-m", "Squash", "-p", "main", f"{branch}^{{tree}}"),
        )
        shop.push(f":{branch}")
        shop("fetch", "-q")
        return before

    with serving(server.path) as address:
        ci = runner(command, server, address, project_repository, tmp_path / "runner", tmp_path / "ci")
        assert ci.request(team.branch("api", "broken")) == refused, ci.log
        assert "make test" in ci.log
        assert ci.request(team.branch("api", "LIMIT = 500")) == {"witness": True, "delegation-audit": True}, ci.log
        assert ci.push(squash("api")) == dict.fromkeys(after_the_merge, True), ci.log
        assert "PRIVATE KEY" not in ci.log

    audit.prune()
    report = audit.verify("--strict")
    assert not report["findings"] and [landing["new"] for landing in audit.landings()] == [audit.tip()]
    if host == "gitlab":
        assert json.loads((ci.builds / "delegation-audit-baseline/code-quality.json").read_text()) == []
