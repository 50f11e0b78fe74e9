"""GitHub's files: the workflow, and the code owners and ruleset that keep a pull request from changing it."""

import json
import re
from collections.abc import Sequence

from delegation_audit.journal.records import formatted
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
from delegation_audit.trust.shadows import names_in_a_clone

WORKFLOW = ".github/workflows/delegation-audit.yml"
RULESET = ".github/rulesets/delegation-audit.json"
TAG_RULESET = ".github/rulesets/delegation-audit-tags.json"
NAME_RULESET = ".github/rulesets/delegation-audit-tag-names.json"
RULESETS = RULESET, TAG_RULESET, NAME_RULESET
_CHECK = "delegation-audit"
_UNKNOWN_SOURCE = "OWNER/delegation-audit@COMMIT"
# GitHub reads only the first of these that exists.
_CODE_OWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
# The id of the app GitHub Actions on github.com. Every other installation has its own.
_ACTIONS_APP = 15368
# These run before the checkout, so that no file of a pull request can steer them.
_INSTALLER = Installer(
    apt="sudo apt-get update -qq && sudo apt-get install -y -qq {}",
    pypi="pipx install {}",
    npm="npm install --global --force {}",
)


def ci_files(project: Project) -> CiFiles:
    ci = CiFiles()
    _add_workflow(project, ci)
    _add_code_owners(project, ci)
    _add_ruleset(project, ci)
    if project.has_witness and project.protects:
        ci.steps.append(
            "Under Settings > Environments, make the environment delegation-audit, and allow it only the branch "
            f"{project.default_branch}."
        )
        ci.steps.append(witness_key_step("as that environment's secret WITNESS_KEY"))
    ci.steps.append(
        "Give agents an account of their own, whose token may not write workflows: a workflow on any branch can report "
        "a check in the name of GitHub Actions."
    )
    return ci


def _is_github_com(project: Project) -> bool:
    """Whether the remote is on github.com, which is the likeliest if there is no remote yet.

    An alias for ssh often starts with that name.
    """
    return project.server in ("", "github", "github.com", "ssh.github.com") or project.server.startswith("github.com-")


def _add_workflow(project: Project, ci: CiFiles) -> None:
    text, installs = project.read(WORKFLOW), install_commands(project.programs, _INSTALLER)
    if text is None:
        branch_filter = re.sub(r"[+!]", r"\\\g<0>", project.default_branch)
        text = template("github-workflow.yml", project).replace("[main]", json.dumps([branch_filter]))
        step = [
            "- name: Install what the set-up and the checks call",
            "  run: |",
            *(f"    {line}" for line in installs),
        ]
        text = with_installs(text, step if installs else [])
        source = project.source
        if source and source.address.server in ("github.com", project.server) and source.address.path.count("/") == 1:
            text = text.replace(_UNKNOWN_SOURCE, f"{source.address.path.removesuffix('.git')}@{source.commit}")
        ci.files[WORKFLOW] = text
    else:
        for mode, is_needed in (("witness", project.has_witness), ("record", project.protects)):
            if is_needed and f"mode: {mode}" not in text:
                ci.steps.append(f"{WORKFLOW} lacks the job `{mode}`. Move the file away, and run `init` again.")
        ci.steps.extend(programs_step(WORKFLOW, text, project, installs))
    if _UNKNOWN_SOURCE in text:
        ci.steps.append(
            f"In {WORKFLOW}, replace {_UNKNOWN_SOURCE} with your copy of delegation-audit on GitHub and a commit id."
        )
    is_enterprise_server = not _is_github_com(project) and not project.server.endswith(".ghe.com")
    if is_enterprise_server and re.search(r"upload-artifact@(?!.*v3)", text):
        ci.steps.append(
            f"If {project.server} is a GitHub Enterprise Server, take upload-artifact and download-artifact at "
            f"v3-node20 in {WORKFLOW}, and set `runs-on` to your own runners."
        )


def _add_code_owners(project: Project, ci: CiFiles) -> None:
    path = next((path for path in _CODE_OWNERS if project.read(path) is not None), _CODE_OWNERS[0])
    patterns = ["/.github/", f"/{POLICY_FILE}"]
    if not path.startswith(".github/"):
        patterns.append(f"/{path}")
    email = project.owner_email if re.fullmatch(r"[^\s#@]+@[^\s#@]+", project.owner_email or "") else None
    lines = [f"{pattern} {email or '@OWNER'}" for pattern in patterns]
    text = project.read(path)
    if text is None and email:
        ci.files[path] = "\n".join(
            ["# These decide how a change is judged. Keep them last: the last match wins.", *lines, ""]
        )
    elif not _ends_with_owners_of(text or "", patterns):
        ci.steps.append(f"End {path} with these lines: {', '.join(f'`{line}`' for line in lines)}.")
    ci.steps.append(
        f"Open {path} on GitHub, and see that it shows no error: an owner whom GitHub does not know guards nothing. "
        "Name a second owner, since nobody can approve their own pull request."
    )


def _ends_with_owners_of(text: str, patterns: list[str]) -> bool:
    """Whether a CODEOWNERS file ends by giving these patterns an owner. A later line could take a path away again."""
    rules = [words for line in text.splitlines() if (words := line.partition("#")[0].split())]
    return {pattern for pattern, *owners in rules[-len(patterns) :] if owners} == set(patterns)


def _add_ruleset(project: Project, ci: CiFiles) -> None:
    rulesets = {RULESET: _branch_ruleset(_is_github_com(project))}
    if project.protects:
        rulesets |= {TAG_RULESET: _tag_ruleset(project), NAME_RULESET: _name_ruleset(project)}
    for path, ruleset in rulesets.items():
        if project.read(path) is None:
            ci.files[path] = formatted.to_text(ruleset)
    ci.steps.append(
        f"Once these files are on {project.default_branch}, import {', '.join(rulesets)} under Settings > Rules > "
        "Rulesets."
    )
    if not _is_github_com(project):
        ci.steps.append(f"In the branch's ruleset, choose GitHub Actions as the source of the required check {_CHECK}.")


def _branch_ruleset(is_github_com: bool) -> dict[str, object]:
    check: dict[str, object] = {"context": _CHECK}
    if is_github_com:
        check["integration_id"] = _ACTIONS_APP
    review = {
        "require_code_owner_review": True,
        "dismiss_stale_reviews_on_push": True,  # or a later push could change what the owner approved
        "required_approving_review_count": 0,  # other files need no review
        "require_last_push_approval": False,
        "required_review_thread_resolution": False,
    }
    checks = {"required_status_checks": [check], "strict_required_status_checks_policy": True}
    rules = [
        {"type": "deletion"},
        {"type": "non_fast_forward"},
        {"type": "pull_request", "parameters": review},
        {"type": "required_status_checks", "parameters": checks},
    ]
    return _ruleset("delegation-audit", "branch", ["~DEFAULT_BRANCH"], [], rules)


def _tag_ruleset(project: Project) -> dict[str, object]:
    """The ruleset that lets only open tags move or go. GitHub's `*` stops at a slash, and the policy's does not."""
    patterns = [*project.open_tags, *(f"{pattern}/**/*" for pattern in project.open_tags if pattern.endswith("*"))]
    rules = [{"type": "update"}, {"type": "deletion"}, {"type": "non_fast_forward"}]
    return _ruleset("delegation-audit-tags", "tag", ["~ALL"], [f"refs/tags/{pattern}" for pattern in patterns], rules)


def _name_ruleset(project: Project) -> dict[str, object]:
    """The ruleset that lets nobody make a tag that git would read in place of the default branch."""
    names = [f"refs/tags/{name}" for name in names_in_a_clone(project.default_branch)]
    return _ruleset("delegation-audit-tag-names", "tag", names, [], [{"type": "creation"}])


def _ruleset(
    name: str, target: str, include: list[str], exclude: list[str], rules: Sequence[object]
) -> dict[str, object]:
    return {
        "name": name,
        "target": target,
        "enforcement": "active",
        "bypass_actors": [],
        "conditions": {"ref_name": {"include": include, "exclude": exclude}},
        "rules": rules,
    }
