# For .gitlab-ci.yml, or a file that it includes. Put your copy of delegation-audit, and one of its commits, after `git+`.
# Delete what is marked for a table that your policy does not have. `delegation-audit init --ci gitlab` does both.

# Here and not among the project's variables, which a fork's pipeline does not get.
variables:
  DELEGATION_AUDIT: git+URL@COMMIT

# Without these rules, a merge request's pipeline would hold this job alone, and pass without the project's own tests.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH && $CI_OPEN_MERGE_REQUESTS && $CI_PIPELINE_SOURCE == "push"
      when: never
    - when: always

.delegation-audit:
  image: python:3.13
  # The project's own cache, services and after_script could bring the change's code into these jobs.
  inherit: { default: [tags] }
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
    - delegation-audit fetch origin --range "$base..$CI_COMMIT_SHA" --ref "$ref"
    # A change could bring a statement of its own, to stand in for one that the witness did not write.
    - if git cat-file -e "$CI_COMMIT_SHA:.witnessed" 2>/dev/null; then echo ".witnessed must not be committed"; exit 1; fi

# Runs the change's code, in a sandbox. Give it no secret even so.
# An unprivileged container cannot make a sandbox: add the `tags` of a runner that can, or give `witness run` a --runner.
witness: # for [witness]
  extends: .delegation-audit
  needs: [] # so it takes no other job's artifacts
  script:
    # First install what the set-up and the checks call, if the image lacks it.
    - command -v bwrap || { apt-get update -qq && apt-get install -y -qq bubblewrap; }
    - delegation-audit witness run --base "$base" --ref "$ref" --rev "$CI_COMMIT_SHA" --output .witnessed
  artifacts:
    paths: [.witnessed]

# Runs nothing of the change.
delegation-audit:
  extends: .delegation-audit
  needs: [{ job: witness, optional: true }]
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

# A merge request shows only the findings that its target branch's report lacks, and none if that branch has no report.
delegation-audit-baseline:
  image: python:3.13
  inherit: { default: [tags] }
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_STRATEGY: none
  script:
    - echo "[]" >code-quality.json
  artifacts:
    reports:
      codequality: code-quality.json

.after-the-merge: # for [protect]
  image: python:3.13
  # The project's own cache, services and after_script could bring the change's code into these jobs.
  inherit: { default: [tags] }
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
  before_script:
    - pip install --quiet "$DELEGATION_AUDIT"
    - git fetch --quiet --prune origin "+refs/heads/*:refs/remotes/origin/*"
    - git remote set-head origin --auto
    # A squash or a rebase leaves its signed commits only under the merge request's ref, which this fetches too.
    - delegation-audit fetch origin --range "$CI_COMMIT_BEFORE_SHA..$CI_COMMIT_SHA" --ref "$CI_COMMIT_BRANCH"
    - if git cat-file -e "$CI_COMMIT_SHA:.witnessed" 2>/dev/null; then echo ".witnessed must not be committed"; exit 1; fi

# The same as the witness above, for the tree that has landed, and for any earlier merge that had no pipeline.
witness-landed: # for [witness] with [protect]
  extends: .after-the-merge
  needs: []
  script:
    # First install what the set-up and the checks call, if the image lacks it.
    - command -v bwrap || { apt-get update -qq && apt-get install -y -qq bubblewrap; }
    - delegation-audit witness run --base "$CI_COMMIT_BEFORE_SHA" --ref "$CI_COMMIT_BRANCH" --rev "$CI_COMMIT_SHA" --output .witnessed
  artifacts:
    paths: [.witnessed]

# Signs what the witness saw, and records the landing. It runs nothing of the change, and is the only job that has a key or
# may write. Make WITNESS_KEY (of the type file) and RECORD_TOKEN (an access token with write_repository) protected
# variables, with the environment scope delegation-audit.
record: # for [protect]
  extends: .after-the-merge
  needs: [{ job: witness-landed, optional: true }]
  environment: { name: delegation-audit, action: access }
  script:
    - url="$CI_SERVER_PROTOCOL://record:$RECORD_TOKEN@$CI_SERVER_FQDN/$CI_PROJECT_PATH.git"
    - key=$(mktemp)
    # A runner may keep this clone for the next job, so neither secret is written to its config.
    - export GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=remote.origin.pushurl GIT_CONFIG_VALUE_0="${TARGET_URL:-$url}"
    - export GIT_CONFIG_KEY_1=delegationAudit.witnessKey GIT_CONFIG_VALUE_1="$key"
    - trap 'rm -f "$key"' EXIT
    - set -- "$CI_COMMIT_BEFORE_SHA..$CI_COMMIT_SHA" --ref "$CI_COMMIT_BRANCH"
    - if [ -f .witnessed ]; then set -- "$@" --witnessed .witnessed; fi
    - if [ -f .witnessed ] && [ -n "$WITNESS_KEY" ]; then { tr -d '\r' <"$WITNESS_KEY"; echo; } >"$key"; fi
    - if [ -s "$key" ]; then delegation-audit witness sign .witnessed --rev "$CI_COMMIT_SHA"; fi
    - delegation-audit record "$@"
