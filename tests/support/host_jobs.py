"""The scripts of each host's jobs, run against a local server with no emulator."""

import json
import shutil
import sys

import yaml

from harness import PROJECT, Git, run, script


def ci_file(name):
    return yaml.safe_load((PROJECT / name).read_text())


def needing_library(path, cache, body):
    """A program that starts only as a Python does whose tool cache is not where it was built."""
    found = f'case ":$LD_LIBRARY_PATH:" in *":{cache}/lib:"*) ;; *) echo "no libpython" >&2; exit 127 ;; esac'
    return script(path, f"{found}\n{body}")


def action_step(name, cwd, given, action=PROJECT, **runner):
    (step,) = (step for step in ci_file("action.yml")["runs"]["steps"] if step.get("name") == name)
    assert given.keys() == step.get("env", {}).keys()
    env = given | runner | {"GITHUB_ACTION_PATH": action}
    return run("bash", "-eo", "pipefail", "-c", step["run"], cwd=cwd, env=env, expect=None)


def install_action(folder):
    """What the action's first steps leave, with the tests' own installation behind it."""
    needing_library(folder / "delegation-audit/bin/python", folder / "cache", f'exec "{sys.executable}" "$@"')
    return {"PYTHON": folder / "cache/bin/python", "RUNNER_TEMP": folder}


class GitHub:
    """The action's steps, each job in a fresh clone."""

    requests = "pull"

    def __init__(self, server, folder, branch):
        self.server, self.folder, self.branch = server, folder, branch
        self.base = "origin/main"
        self.summary, self.statement = folder / "summary.md", folder / "statement.json"
        install_action(folder)

    def checkout(self):
        shutil.rmtree(self.folder / "job", ignore_errors=True)
        clone = self.server.clone(self.folder / "job", hooks=False)
        clone("checkout", "-q", "--detach", f"origin/{self.branch}")
        return clone

    def fetched_requests(self):
        """The numbers of the pull requests that the last job fetched."""
        refs = Git(self.folder / "job").text("for-each-ref", "--format=%(refname)", f"refs/{self.requests}/").split()
        return sorted(int(ref.split("/")[2]) for ref in refs)

    def step(self, name, **given):
        clone = self.checkout()
        given |= {"BASE": clone.text("rev-parse", self.base), "HEAD": clone.text("rev-parse", "HEAD")}
        given |= {"PYTHON": self.folder / "cache/bin/python", "STATEMENT": self.statement, "DELEGATION_AUDIT_TOKEN": ""}
        return action_step(name, clone.path, given, RUNNER_TEMP=self.folder, GITHUB_STEP_SUMMARY=self.summary)

    def witness(self):
        return self.step("Witness", SETUP="", RUNNER="", REF="main", TIMEOUT="600", PASS_ENV="CI TERM")

    def after_the_merge(self, before, key):
        self.base, self.branch = before, "main"
        self.witnessed = self.witness()
        assert self.witnessed.returncode == 0, self.witnessed.out
        return self.step("Record", REF="refs/heads/main", KEY=key.read_text().strip() if key else "")

    def judge(self):
        self.summary.write_text("")
        done = self.step("Check", BRANCH=self.branch, STRICT="false", SARIF=self.folder / "out.sarif", REF="main")
        found = json.loads((self.folder / "out.sarif").read_text())["runs"][0]["results"]
        done.rules = [result["ruleId"] for result in found if result["level"] == "error"]
        assert all(rule in self.summary.read_text() for rule in done.rules) and self.summary.read_text()
        return done


class GitLab(GitHub):
    requests = "merge-requests"

    def job(self, name, **given):
        clone, jobs = self.checkout(), ci_file("examples/gitlab-ci.yml")
        install, *lines = jobs[jobs[name]["extends"]]["before_script"] + jobs[name]["script"]
        assert install.startswith("pip install")
        lines = [line for line in lines if "apt-get" not in line]
        artifact = clone.path / jobs["witness"]["artifacts"]["paths"][0]
        if self.statement.exists():
            shutil.copy(self.statement, artifact)
        given |= {"TARGET_URL": self.server.path, "CI_COMMIT_SHA": clone.text("rev-parse", "HEAD")}
        given |= {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": self.branch}
        done = run("bash", "-ec", "\n".join(lines), cwd=clone.path, env=given, expect=None)
        if artifact.exists():
            shutil.copy(artifact, self.statement)
        return done

    def witness(self):
        return self.job("witness")

    def after_the_merge(self, before, key):
        self.branch, event = "main", {"CI_COMMIT_BEFORE_SHA": before, "CI_COMMIT_BRANCH": "main"}
        self.witnessed = self.job("witness-landed", **event)
        assert self.witnessed.returncode == 0, self.witnessed.out
        return self.job("record", WITNESS_KEY=key or "", **event)

    def judge(self):
        done = self.job("delegation-audit")
        report = (
            self.folder
            / "job"
            / ci_file("examples/gitlab-ci.yml")["delegation-audit"]["artifacts"]["reports"]["codequality"]
        )
        done.rules = [issue["check_name"] for issue in json.loads(report.read_text()) if issue["severity"] != "minor"]
        return done
