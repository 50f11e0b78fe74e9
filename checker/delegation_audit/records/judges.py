"""The files that decide how a change is judged: the policy, the hooks' config, code owners and CI."""

from delegation_audit.records.policy import POLICY_FILE

JUDGES = (
    *(POLICY_FILE, ".pre-commit-config.yaml", "CODEOWNERS", "docs/CODEOWNERS", ".github/", ".gitea/", ".forgejo/"),
    *(".gitlab-ci.yml", ".gitlab/", ".ci/", ".circleci/", ".buildkite/", "Jenkinsfile", "azure-pipelines.yml"),
)
