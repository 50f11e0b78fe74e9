"""Whole pipelines on this machine: GitHub's under act, and GitLab's under gitlab-ci-local.

Each is given the commit as its host would give it, and reaches the repository only through `git_http`.
"""

import itertools
import json
import os
import re
import sys
from pathlib import Path

import yaml

from git_http import PROJECT_PATH, READ_TOKEN, WRITE_TOKEN
from harness import run, script
from plans import write

# The inputs and the script of each action that needs GitHub. Like the real ones, an upload passes with no file, and a
# download fails with no artifact.
STAND_INS = {
    "actions/checkout": (
        ["fetch-depth", "persist-credentials"],
        """
        test "${{ inputs.fetch-depth }} ${{ inputs.persist-credentials }}" = "0 false"
        git init -q .
        git fetch -q "$BARE_REPOSITORY" "+refs/heads/*:refs/remotes/origin/*" "$CHECKED_OUT"
        git remote add origin "$GITHUB_SERVER_URL/$PROJECT_PATH.git"
        git checkout -q --detach "$CHECKED_OUT"
        """,
    ),
    "actions/setup-python": (["python-version", "update-environment"], ":"),
    "actions/upload-artifact": (
        ["name", "path"],
        """
        if [ -e "${{ inputs.path }}" ]; then install -D -t "$ARTIFACTS/${{ inputs.name }}" "${{ inputs.path }}"; fi
        """,
    ),
    "actions/download-artifact": (
        ["name", "path"],
        'install -D -t "${{ inputs.path }}" "$ARTIFACTS/${{ inputs.name }}"/*',
    ),
}


class Pipelines:
    """A run returns, for each job that ran, whether it passed, and keeps its output in `log`."""

    def __init__(self, program, server, address, product, folder, key):
        self.program, self.server, self.address, self.product = program, server, address, product
        self.folder, self.key, self.log = folder, key, ""
        self._numbers = itertools.count()

    def _checkout(self, commit):
        clone = self.server.clone(self.folder / f"run-{next(self._numbers)}/shop", hooks=False)
        clone("fetch", "-q", "origin", commit)
        clone("checkout", "-q", "--detach", commit)
        clone("remote", "set-url", "origin", f"http://ci:{READ_TOKEN}@{self.address}/{PROJECT_PATH}.git")
        return clone.path

    def _run(self, *arguments, cwd, env):
        """A runner has no git identity."""
        env = env | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_TERMINAL_PROMPT": 0, "PIP_DISABLE_PIP_VERSION_CHECK": 1}
        env |= {"PIP_CACHE_DIR": self.folder / "pip-cache", "PIP_COMPILE": 0, "PYTHONDONTWRITEBYTECODE": ""}
        done = run(self.program, *arguments, cwd=cwd, env=env, expect=None)
        self.log = done.out
        return done

    def _environment(self):
        """One for all jobs, so that only the first has to fetch the dependencies."""
        folder = self.folder / "python"
        if not folder.exists():
            run(sys.executable, "-m", "venv", folder)
        return folder

    def _tip(self, branch):
        return self.server.text("rev-parse", branch)


class Act(Pipelines):
    def request(self, branch):
        base, head = self._tip("main"), self._tip(branch)
        tree = self.server.text("merge-tree", "--write-tree", base, head)
        merge = self.server.text("commit-tree", "-m", "Merge", "-p", base, "-p", head, tree)
        self.server("update-ref", "refs/pull/1/head", head)
        self.server("update-ref", "refs/pull/1/merge", merge)
        request = {"number": 1, "base": {"ref": "main", "sha": base}, "head": {"ref": branch, "sha": head}}
        event = {"action": "opened", "number": 1, "pull_request": request}
        return self._workflow("pull_request", event, merge, f"GITHUB_TOKEN={READ_TOKEN}")

    def push(self, before):
        """act knows neither `permissions` nor `environment`, so here every job could have the secrets."""
        event = {"ref": "refs/heads/main", "before": before, "after": self._tip("main"), "deleted": False}
        event["created"] = not before.strip("0")
        secrets = f"GITHUB_TOKEN={WRITE_TOKEN}", f"WITNESS_KEY={self.key.read_text()}"
        return self._workflow("push", event, event["after"], *secrets)

    def _workflow(self, name, event, commit, *secrets):
        checkout = self._checkout(commit)
        folder = checkout.parent
        variables = {"BARE_REPOSITORY": self.server.path, "CHECKED_OUT": commit, "ARTIFACTS": folder / "artifacts"}
        variables |= {"GITHUB_SERVER_URL": f"http://{self.address}", "PROJECT_PATH": PROJECT_PATH}
        options = ["--eventpath", write(folder / "event.json", json.dumps(event)), "--json", "--no-skip-checkout"]
        options += ["--platform", "ubuntu-latest=-self-hosted", "--action-cache-path", folder / "cache"]
        options += ["--concurrent-jobs=1"]  # the jobs share one Python, and each installs into it
        # No Docker, no server of act's own, and no download.
        options += ["--container-daemon-socket", "-", "--no-cache-server", "--action-offline-mode", "--pull=false"]
        options += ["--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"]
        options += [f"--env={name}={value}" for name, value in variables.items()]
        options += [f"--secret={secret}" for secret in secrets]
        options += [f"--local-repository={used}={path}" for used, path in self._actions(checkout).items()]
        env = {"ACT_DISABLE_VERSION_CHECK": 1, "DOCKER_HOST": f"unix://{folder}/no-docker.sock"}
        done = self._run(name, *options, cwd=checkout, env=env)
        records = [json.loads(line) for line in done.out.splitlines() if line.startswith("{")]
        self.log = "\n".join(f"{record.get('jobID')}: {record['msg'].rstrip()}" for record in records) or done.out
        jobs = [job for job, _ in itertools.groupby(record["jobID"] for record in records if "stepResult" in record)]
        assert len(jobs) == len(set(jobs)), f"the jobs ran side by side: {jobs}"
        results = {record["jobID"]: record["jobResult"] for record in records if "jobResult" in record}
        return {job: result == "success" for job, result in results.items() if result != "skipped"}

    def _actions(self, checkout):
        """A folder for each action that is used, so that act fetches none."""
        files = checkout / ".github/workflows/delegation-audit.yml", self.product.path / "action.yml"
        folders = {}
        for name, version in re.findall(r"uses: (\S+)@(\S+)", "".join(file.read_text() for file in files)):
            is_ours = name.endswith("/delegation-audit")
            folders[f"{name}@{version}"] = self.product.path if is_ours else self._stand_in(name)
        return folders

    def _stand_in(self, name):
        inputs, commands = STAND_INS[name]
        python = script(self.folder / "bin/python", f'test "$1 $2" = "-m venv" && ln -s {self._environment()} "$3"')
        action = {"name": name, "description": name, "inputs": {name: {"description": name} for name in inputs}}
        action["outputs"] = {"python-path": {"description": "for setup-python", "value": str(python)}}
        action["runs"] = {"using": "composite", "steps": [{"shell": "bash", "run": commands}]}
        return write(self.folder / name / "action.yml", yaml.safe_dump(action)).parent


class GitLabCiLocal(Pipelines):
    def request(self, branch):
        self.server("update-ref", "refs/merge-requests/1/head", branch)
        event = {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_MERGE_REQUEST_PROJECT_PATH": PROJECT_PATH}
        event |= {"CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME": branch}
        return self._pipeline(self._tip(branch), event | {"CI_COMMIT_BRANCH": ""}, {})

    def push(self, before):
        event = {"CI_PIPELINE_SOURCE": "push", "CI_COMMIT_BRANCH": "main", "CI_COMMIT_BEFORE_SHA": before}
        protected = {
            "RECORD_TOKEN": {"values": {"delegation-audit": WRITE_TOKEN}},
            "WITNESS_KEY": {"type": "file", "values": {"delegation-audit": self.key.read_text()}},
        }
        return self._pipeline(self._tip("main"), event, protected)

    def _pipeline(self, commit, event, protected):
        checkout = self._checkout(commit)
        variables = event | {"CI_DEFAULT_BRANCH": "main", "CI_JOB_TOKEN": READ_TOKEN, "CI_PROJECT_PATH": PROJECT_PATH}
        variables |= {"CI_SERVER_PROTOCOL": "http", "CI_SERVER_FQDN": self.address}
        variables["DELEGATION_AUDIT"] = f"git+{self.product.path.as_uri()}@{self.product.text('rev-parse', 'HEAD')}"
        write(checkout.parent / ".gitlab-ci-local/variables.yml", yaml.safe_dump({"global": protected}))
        options = ["--home", checkout.parent, "--force-shell-executor", "--shell-isolation", "--no-color"]
        # One job at a time, since they share one Python.
        options += ["--concurrency=1", "--no-cleanup", "--container-executable=false"]
        options += [f"--variable={name}={value}" for name, value in variables.items()]
        path = f"{self._image()}:{Path(self.program).parent}:{os.environ['PATH']}"
        done = self._run(*options, cwd=checkout, env={"PATH": path, "TMPDIR": checkout.parent})
        self.builds = checkout / ".gitlab-ci-local/builds"
        return {job: state == "PASS" for state, job in re.findall(r"(?m)^ (PASS|FAIL)  (\S+)", done.out)}

    def _image(self):
        """A Python to install into, in place of the image's. No job may install Debian's packages on this machine."""
        return script(self._environment() / "bin/apt-get", "").parent
