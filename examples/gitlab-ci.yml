# For .gitlab-ci.yml. Set DELEGATION_AUDIT in the project's CI/CD variables to git+URL@COMMIT of your copy.

# Without these rules, a merge request's pipeline would hold this job alone, and pass without the project's own tests.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"
      when: never
    - when: always

.delegation-audit:
  image: python:3.13
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - pip install --quiet "$DELEGATION_AUDIT"
    # In a fork's pipeline origin is the fork. The policy, the default branch and the plans must be the target project's.
    - target="$CI_SERVER_PROTOCOL://gitlab-ci-token:$CI_JOB_TOKEN@$CI_SERVER_FQDN/$CI_MERGE_REQUEST_PROJECT_PATH.git"
    - git remote set-url origin "${TARGET_URL:-$target}"
    - git fetch --quiet --prune origin "+refs/heads/*:refs/remotes/origin/*"
    - git remote set-head origin --auto
    - ref="refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - base="refs/remotes/origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - tip="${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-$CI_COMMIT_SHA}"
    - git update-ref "refs/remotes/checked/$CI_MERGE_REQUEST_SOURCE_BRANCH_NAME" "$tip"
    - delegation-audit fetch origin
    # A change could bring a statement of its own, to stand in for one that the witness did not write.
    - if git cat-file -e "$CI_COMMIT_SHA:.witnessed" 2>/dev/null; then echo ".witnessed must not be committed"; exit 1; fi

# Runs the change's code, in a sandbox. Give it no secret even so. With no [witness] in the policy, delete it.
# An unprivileged container cannot make a sandbox: add the `tags` of a runner that can, or give `witness run` a --runner.
witness:
  extends: .delegation-audit
  script:
    - command -v bwrap || { apt-get update -qq && apt-get install -y -qq bubblewrap; }
    - delegation-audit witness run --base "$base" --ref "$ref" --rev "$CI_COMMIT_SHA" --output .witnessed
  artifacts:
    paths: [.witnessed]

# Runs nothing of the change.
delegation-audit:
  extends: .delegation-audit
  needs: [{job: witness, optional: true}]
  script:
    - set -- --range "$base..$CI_COMMIT_SHA" --ref "$ref"
    - if [ -f .witnessed ]; then set -- "$@" --witnessed .witnessed; fi
    - rm -f code-quality.json
    - delegation-audit check "$@" --format codequality >code-quality.json || [ $? = 1 ]
    - delegation-audit check "$@"
  artifacts:
    when: always
    reports:
      codequality: code-quality.json
