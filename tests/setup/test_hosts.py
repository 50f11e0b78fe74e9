"""The CI files that `init` is given for each host."""

import json
import shutil
import zipfile

import pytest
import yaml

from delegation_audit.errors import CannotCheck
from delegation_audit.setup.hosts import ci_files, host_of
from delegation_audit.setup.hosts_github import NAME_RULESET, RULESET, TAG_RULESET, WORKFLOW
from delegation_audit.setup.hosts_gitlab import JOBS, PIPELINE
from delegation_audit.system.git.repo import Repo
from harness import BIN, PROJECT, run, script
from plans import write

COMMIT = "0123456789abcdef" * 2 + "01234567"
OWNERS = ".github/CODEOWNERS"


def files_for(shop, host, witness=True, protects=True, branch="main", email="lead@example.com"):
    return ci_files(Repo(str(shop.path)), host, branch, email, witness, protects)


def steps_with(ci, words):
    return [step for step in ci.steps if words in step]


@pytest.mark.parametrize(
    ("url", "files", "host"),
    [
        ("git@github.com:acme/shop.git", [PIPELINE], "github"),
        ("https://user:secret@GitHub.com/acme/shop", [], "github"),
        ("https://acme.ghe.com/acme/shop", [], "github"),
        ("ssh://git@gitlab.example.com:2222/acme/github.git", [WORKFLOW], "gitlab"),
        ("https://code.example.com/shop", [PIPELINE], "gitlab"),
        ("https://code.example.com/shop", [PIPELINE, WORKFLOW], None),
        ("https://gitea.example.com/shop", [WORKFLOW], None),
        ("/srv/github/shop.git", [], None),
        (None, [WORKFLOW], "github"),
        (None, [], None),
    ],
)
def test_the_host_is_known_by_the_remote_and_then_by_the_files(shop, url, files, host):
    if url:
        shop("remote", "add", "origin", url)
    for path in files:
        shop.write(path)
    assert host_of(Repo(str(shop.path))) == host


def test_an_unknown_host_is_refused(shop):
    with pytest.raises(CannotCheck, match="github or gitlab"):
        files_for(shop, "gitea")


@pytest.mark.parametrize(
    ("host", "path", "example"), [("github", WORKFLOW, "github-workflow.yml"), ("gitlab", JOBS, "gitlab-ci.yml")]
)
def test_a_full_policy_gets_the_example(shop, host, path, example):
    given = files_for(shop, host).files[path]
    assert yaml.safe_load(given) == yaml.safe_load((PROJECT / "examples" / example).read_text())
    assert "# for [" not in given and not shop.text("status", "--porcelain")


@pytest.mark.parametrize(
    ("witness", "protects", "on_github", "on_gitlab"),
    [
        (False, False, set(), set()),
        (True, False, {"witness"}, {"witness"}),
        (False, True, {"record"}, {"record"}),
        (True, True, {"witness", "record"}, {"witness", "witness-landed", "record"}),
    ],
)
def test_jobs_that_the_policy_does_not_need_are_left_out(shop, witness, protects, on_github, on_gitlab):
    text = files_for(shop, "github", witness, protects).files[WORKFLOW]
    assert yaml.safe_load(text)["jobs"].keys() == on_github | {"delegation-audit"}
    assert ("witness" in text, "write" in text, "secrets." in text) == (witness, protects, witness and protects)
    pipeline = yaml.safe_load(files_for(shop, "gitlab", witness, protects).files[JOBS])
    jobs = {name: job for name, job in pipeline.items() if "script" in job}
    assert jobs.keys() == on_gitlab | {"delegation-audit", "delegation-audit-baseline"}
    assert all(job["extends"] in pipeline for job in jobs.values() if "extends" in job)


@pytest.mark.parametrize(("branch", "matched"), [("refs/heads/trunk", "trunk"), ("1.0", "1.0"), ("c++", r"c\+\+")])
def test_the_workflow_is_for_the_default_branch(shop, branch, matched):
    triggers = yaml.safe_load(files_for(shop, "github", branch=branch).files[WORKFLOW])[True]
    assert triggers["push"]["branches"] == triggers["pull_request"]["branches"] == [matched]


@pytest.mark.parametrize("host", ["github", "gitlab"])
def test_a_second_run_gives_no_file_and_no_new_step(shop, host):
    first = files_for(shop, host)
    for path, text in first.files.items():
        shop.write(path, text)
    second = files_for(shop, host)
    assert (second.files, second.steps) == ({}, first.steps)


@pytest.mark.parametrize("host", ["github", "gitlab"])
def test_a_job_that_the_policy_has_come_to_need_is_a_step(shop, host):
    for path, text in files_for(shop, host, protects=False).files.items():
        shop.write(path, text)
    assert steps_with(files_for(shop, host), "lacks the job `record`")


def test_the_ruleset_pins_the_check_and_has_no_way_round(shop):
    ci = files_for(shop, "github")
    ruleset = json.loads(ci.files[RULESET])
    rules = {rule["type"]: rule.get("parameters") for rule in ruleset["rules"]}
    assert (ruleset["enforcement"], ruleset["bypass_actors"]) == ("active", [])
    assert {"deletion", "non_fast_forward"} < rules.keys()
    assert rules["pull_request"]["require_code_owner_review"] and rules["pull_request"]["dismiss_stale_reviews_on_push"]
    assert rules["required_status_checks"]["strict_required_status_checks_policy"]
    (check,) = rules["required_status_checks"]["required_status_checks"]
    assert check["integration_id"] == 15368 and check["context"] in yaml.safe_load(ci.files[WORKFLOW])["jobs"]
    assert ci.files[OWNERS].endswith("/.github/ lead@example.com\n/.delegation-audit.toml lead@example.com\n")


def test_under_protect_no_tag_moves_but_the_open_ones(shop):
    assert TAG_RULESET not in files_for(shop, "github", protects=False).files
    assert steps_with(files_for(shop, "gitlab"), "Protected tags, protect the wildcard `*`")
    protect = '[protect]\nrefs = ["refs/heads/main"]\nopen_tags = ["nightly", "up/*"]\n'
    shop.write(".delegation-audit.toml", f"[approvals]\nallowed_signers = []\n{protect}")
    assert steps_with(files_for(shop, "gitlab"), "leave out open_tags")
    ci = files_for(shop, "github", branch="trunk")
    tags, names = json.loads(ci.files[TAG_RULESET]), json.loads(ci.files[NAME_RULESET])
    assert (tags["target"], tags["enforcement"], tags["bypass_actors"]) == ("tag", "active", [])
    assert {rule["type"] for rule in tags["rules"]} == {"update", "deletion", "non_fast_forward"}
    opened = ["refs/tags/nightly", "refs/tags/up/*", "refs/tags/up/*/**/*"]
    assert tags["conditions"]["ref_name"] == {"include": ["~ALL"], "exclude": opened}
    assert names["rules"] == [{"type": "creation"}]
    assert {"refs/tags/trunk", "refs/tags/origin/trunk"} < set(names["conditions"]["ref_name"]["include"])
    assert steps_with(ci, TAG_RULESET) and steps_with(ci, NAME_RULESET)


def test_an_enterprise_server_gets_steps_for_what_differs(shop):
    shop("remote", "add", "origin", "https://github.example.com/acme/shop")
    ci = files_for(shop, "github")
    assert "integration_id" not in ci.files[RULESET]
    assert steps_with(ci, "as the source") and steps_with(ci, "v3-node20")


@pytest.mark.parametrize("path", [OWNERS, "CODEOWNERS", "docs/CODEOWNERS"])
def test_existing_code_owners_are_not_hidden_by_a_new_file(shop, path):
    shop.write(path, "/.github/ @lead\n/.delegation-audit.toml @lead\n* @agent\n")
    ci = files_for(shop, "github")
    (step,) = steps_with(ci, f"End {path} with")
    assert OWNERS not in ci.files and "`/.github/ lead@example.com`" in step
    assert path == OWNERS or f"`/{path} lead@example.com`" in step


@pytest.mark.parametrize("email", [None, "", "lead", "a@example.com\n* @agent"])
def test_code_owners_with_no_owner_are_a_step(shop, email):
    ci = files_for(shop, "github", email=email)
    assert OWNERS not in ci.files and steps_with(ci, "`/.github/ @OWNER`")


def test_an_existing_pipeline_is_told_what_to_include_and_what_clashes(shop):
    assert yaml.safe_load(files_for(shop, "gitlab").files[PIPELINE]) == {"include": [{"local": JOBS}]}
    shop.write(PIPELINE, f"# - local: {JOBS}\nstages: [build]\nworkflow: {{rules: []}}\nrecord: {{script: make}}\n")
    ci = files_for(shop, "gitlab")
    assert list(ci.files) == [JOBS]
    assert all(steps_with(ci, words) for words in ("`include:`", "`stages`", "`workflow`", "Rename the job `record`"))


def test_a_pipeline_that_has_the_example_in_it_gets_no_second_copy(shop):
    shop.write(PIPELINE, (PROJECT / "examples/gitlab-ci.yml").read_text())
    ci = files_for(shop, "gitlab")
    assert not ci.files and not steps_with(ci, "`include:`")


def from_git(url, commit=COMMIT):
    return json.dumps({"url": url, "vcs_info": {"vcs": "git", "commit_id": commit}})


@pytest.mark.parametrize(
    ("origin", "action", "package"),
    [
        (from_git("https://me:secret@github.com/acme/audit.git"), "acme/audit", "github.com/acme/audit.git"),
        (from_git("ssh://git@github.com/acme/audit"), "acme/audit", "github.com/acme/audit"),
        (from_git("https://code.example.com:8443/a/b/audit"), None, "code.example.com:8443/a/b/audit"),
        (from_git("file:///home/lead/audit"), None, None),
        (from_git("https://github.com/acme/a $b"), None, None),
        (from_git("https://github.com/acme/audit", "main"), None, None),
        (json.dumps({"url": "file:///home/lead/audit", "dir_info": {}}), None, None),
        ("[", None, None),
    ],
)
def test_ci_installs_the_commit_that_is_installed_here(shop, tmp_path, monkeypatch, origin, action, package):
    write(tmp_path / "site/delegation_audit-1.dist-info/direct_url.json", origin)
    monkeypatch.syspath_prepend(tmp_path / "site")
    github, gitlab = files_for(shop, "github"), files_for(shop, "gitlab")
    assert github.files[WORKFLOW].count(f"{action}@{COMMIT}" if action else "OWNER/delegation-audit@COMMIT") == 3
    installed = yaml.safe_load(gitlab.files[JOBS])["variables"]["DELEGATION_AUDIT"]
    assert installed == (f"git+https://{package}@{COMMIT}" if package else "git+URL@COMMIT")
    assert (not steps_with(github, "@COMMIT"), not steps_with(gitlab, "@COMMIT")) == (bool(action), bool(package))


@pytest.mark.slow
def test_a_wheel_from_the_source_distribution_has_the_examples(tmp_path):
    copy = tmp_path / "source"
    copy.mkdir()
    run(
        "cp",
        "-RP",
        *(
            PROJECT / name
            for name in ["checker", "examples", "hooks", "schemas", "pyproject.toml", "README.md", "LICENSE"]
        ),
        copy,
    )
    run(BIN / "python", "-m", "build", "--outdir", tmp_path / "dist", copy)
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        for name in ("github-workflow.yml", "gitlab-ci.yml"):
            assert (
                archive.read(f"delegation_audit/setup/ci_templates/{name}")
                == (PROJECT / "examples" / name).read_bytes()
            )


def witness_scripts(shop, host, *commands):
    """What each witness job runs before it runs anything of ours."""
    files = ci_files(Repo(str(shop.path)), host, "main", None, True, True, commands).files
    if host == "github":
        first = yaml.safe_load(files[WORKFLOW])["jobs"]["witness"]["steps"][0]
        return [first.get("run", "")]
    jobs = yaml.safe_load(files[JOBS])
    return ["\n".join(jobs[name]["script"][:-2]) for name in ("witness", "witness-landed")]


@pytest.mark.parametrize("host", ["github", "gitlab"])
@pytest.mark.parametrize(
    ("command", "at_hand", "installed"),
    [
        ("uv sync --locked", [], ["uv"]),
        ("uv sync --locked", ["uv"], []),
        ("(cd web && pnpm install) && poetry install", [], ["npm", "pnpm@10", "poetry"]),
        ("npm ci", [], ["npm"]),
        ("yarn install --immutable", ["npm", "yarn"], ["corepack@0.34"]),
        ("make test && ./uv-helper", [], []),
    ],
)
def test_a_witness_job_installs_what_the_set_up_calls_and_its_machine_lacks(
    shop, tmp_path, host, command, at_hand, installed
):
    """PATH holds only stand-ins for the installers, so nothing on this machine is changed."""
    programs, asked = tmp_path / "programs", tmp_path / "asked"
    note = f'for last; do :; done; case "$1 $last" in update*|*pipx) ;; *) echo "$last" >>{asked} ;; esac'
    for text in witness_scripts(shop, host, command):
        shutil.rmtree(programs, ignore_errors=True)
        for name in ("pip", "pipx", *at_hand):
            script(programs / name, note)
        script(programs / "sudo", '"$@"')
        script(
            programs / "apt-get", f'{note}; [ "$last" != npm ] || {shutil.which("cp")} {programs}/pip {programs}/npm'
        )
        asked.write_text("")
        run(shutil.which("bash"), "-ec", text, env={"PATH": programs})
        assert asked.read_text().split() == installed


@pytest.mark.parametrize(("host", "path"), [("github", WORKFLOW), ("gitlab", JOBS)])
def test_a_ci_file_that_is_there_gets_a_step_for_a_program_that_it_lacks(shop, host, path):
    def files(*commands):
        return ci_files(Repo(str(shop.path)), host, "main", None, True, True, commands)

    shop.write(path, files("uv sync").files[path])
    assert not steps_with(files("uv sync"), "what the set-up calls")
    (step,) = steps_with(files("uv sync", "just test"), "what the set-up calls")
    assert "command -v just" in step and "uv" not in step
