"""Control files, which decide how a change is judged: the policy, hooks' config, code owners and CI."""

from itertools import accumulate

from delegation_audit.journal.records.files import join
from delegation_audit.journal.records.policy import POLICY_FILE
from delegation_audit.journal.records.surface import surface_of

_HOOK_CONFIG = (
    *(".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml", ".husky/"),
    *("lefthook.yml", "lefthook.yaml", ".lefthook.yml", ".lefthook.yaml", "lefthook.toml", "lefthook.json"),
)
_HOSTS = (".github/", ".gitea/", ".forgejo/", ".gitlab/")
_CI = (".gitlab-ci.yml", ".ci/", ".circleci/", ".buildkite/", "Jenkinsfile", "azure-pipelines.yml")
_CODE_OWNERS = ("CODEOWNERS", "docs/CODEOWNERS")
# An agent that starts in a subfolder loads that folder's, so these count at any depth.
AGENT_SETTINGS = (
    *(".claude/settings.json", ".claude/settings.local.json", ".agents/settings.json", ".agents/settings.local.json"),
    *(".codex/hooks.json", ".codex/config.toml", ".gemini/settings.json", ".cursor/hooks.json"),
    *(".github/hooks/delegation-audit.json", ".github/copilot/settings.json", ".github/copilot/settings.local.json"),
)
CONTROL_FILES = (POLICY_FILE, *_HOOK_CONFIG, *_HOSTS, *_CI, *_CODE_OWNERS, *AGENT_SETTINGS)

_PROSE = (".md", ".markdown", ".rst", ".adoc")
_TEMPLATE_FOLDERS = (
    *("issue_template", "pull_request_template", "discussion_template"),
    *("issue_templates", "merge_request_templates"),
)
_FOLDED = tuple(entry.casefold() for entry in CONTROL_FILES)
# A link or a submodule in place of a folder on the way would stand for the settings below it.
_AGENT_ENDINGS = tuple({f"/{path}" for entry in AGENT_SETTINGS for path in accumulate(entry.split("/"), join)})


def is_control_file(path: str, is_plain: bool = True) -> bool:
    """Whether a path is a control file.

    Letter case is ignored, since some file systems ignore it. Prose and templates are none, if they are plain files.
    """
    folded = path.casefold()
    parts = folded.split("/")
    if f"/{folded}".endswith(_AGENT_ENDINGS):
        return True
    if not surface_of(_FOLDED).covers(folded):
        return False
    is_template = f"{parts[0]}/" in _HOSTS and len(parts) == 3 and parts[1] in _TEMPLATE_FOLDERS
    return not (is_plain and (is_template or folded.endswith(_PROSE)))
