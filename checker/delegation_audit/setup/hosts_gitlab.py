"""GitLab's files: our jobs in a file of their own, which the project's pipeline includes."""

import re

from delegation_audit.journal.records.policy import POLICY_FILE
from delegation_audit.setup.hosts_programs import Installer, install_commands
from delegation_audit.setup.hosts_template import (
    CiFiles,
    Project,
    programs_step,
    template,
    with_installs,
    witness_key_step,
)

PIPELINE = ".gitlab-ci.yml"
JOBS = ".gitlab/delegation-audit.yml"
_UNKNOWN_SOURCE = "git+URL@COMMIT"
# A job starts in the checkout, whose files could steer pip or npm.
_INSTALLER = Installer(
    apt="apt-get update -qq && apt-get install -y -qq {}",
    pypi="cd / && pip install --quiet pipx && pipx install --global {}",
    npm="cd / && npm install --global --force {}",
)


def ci_files(project: Project) -> CiFiles:
    ci = CiFiles()
    _add_jobs(project, ci)
    _add_include(project, ci)
    ci.steps.append(
        'Under Settings > Merge requests, turn on "Pipelines must succeed", leave "Skipped pipelines are considered '
        'successful" off, and choose semi-linear history or fast-forward merges.'
    )
    ci.steps.append(
        f"Protect {project.default_branch}, with no one allowed to push. Require a code owner's approval for "
        f"{PIPELINE}, .gitlab/, CODEOWNERS and {POLICY_FILE}. If your tier has no code owners, let no agent merge."
    )
    ci.steps.append(
        "Before you merge a request that comes from a fork or was retargeted, run its pipeline again in this project."
    )
    ci.steps.append(
        "Under Settings > CI/CD > Variables, allow no one to use pipeline variables: they override the jobs' own."
    )
    if project.has_witness:
        ci.steps.append(f"In {JOBS}, give each witness job the `tags` of a runner that allows user namespaces.")
    if project.protects:
        names = "wildcards that leave out open_tags" if project.open_tags else "the wildcard `*`"
        ci.steps.append(
            f"Under Settings > Repository > Protected tags, protect {names}, so that no tag moves. Allow only "
            "Maintainers to create them, and make no agent one: a protected tag's pipeline gets protected variables."
        )
        ci.steps.append(
            "Make a project access token with the role Developer and the scope write_repository. GitLab.com's free "
            "tier has none: there, take a personal access token with that scope, of an account that is only a "
            "Developer of this project. Store it as the masked, protected variable RECORD_TOKEN, with the environment "
            "scope delegation-audit. Either kind expires, so note the day."
        )
    if project.has_witness and project.protects:
        ci.steps.append(witness_key_step("as the protected file variable WITNESS_KEY, with the same environment scope"))
    return ci


def _add_jobs(project: Project, ci: CiFiles) -> None:
    own = project.read(PIPELINE) or ""
    text = own if _defines(own, "delegation-audit") else project.read(JOBS)
    installs = install_commands(project.programs, _INSTALLER)
    if text is None:
        text = with_installs(template("gitlab-ci.yml", project), [f"- {line}" for line in installs])
        if project.source:
            text = text.replace(
                _UNKNOWN_SOURCE, f"git+https://{project.source.address.location}@{project.source.commit}"
            )
        ci.files[JOBS] = text
    path = PIPELINE if text == own and own else JOBS
    for job, is_needed in (("witness", project.has_witness), ("record", project.protects)):
        if is_needed and not _defines(text, job):
            ci.steps.append(f"{path} lacks the job `{job}`. Take it from delegation-audit's examples/gitlab-ci.yml.")
    ci.steps.extend(programs_step(path, text, project, installs))
    if _UNKNOWN_SOURCE in text:
        ci.steps.append(
            f"In {path}, replace {_UNKNOWN_SOURCE} with your copy of delegation-audit and a full commit id."
        )


def _add_include(project: Project, ci: CiFiles) -> None:
    own = project.read(PIPELINE)
    if own is None:
        ci.files[PIPELINE] = f"include:\n  - local: {JOBS}\n"
        return
    if JOBS in re.sub(r"#.*", "", own) or _defines(own, "delegation-audit"):
        return
    ci.steps.append(f"In {PIPELINE}, add `- local: {JOBS}` under `include:`.")
    if _defines(own, "workflow"):
        ci.steps.append(f"The `workflow` rules in {PIPELINE} replace those in {JOBS}: put its first two above yours.")
    if _defines(own, "stages"):
        ci.steps.append(f"Keep `test` among the `stages` in {PIPELINE}: the included jobs run in it.")
    for job in ("witness", "witness-landed", "record"):
        if _defines(own, job):
            ci.steps.append(f"Rename the job `{job}` in {PIPELINE}: GitLab would merge it with the included one.")


def _defines(text: str, key: str) -> bool:
    return re.search(rf"(?m)^{key}:", text) is not None
