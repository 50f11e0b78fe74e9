name: delegation-audit
description: Replay Deep Work Plan journals in a pull request or merge queue, under the target branch's policy.
branding:
  icon: check-square
  color: gray-dark

inputs:
  base:
    description: The target branch's tip, whose policy applies.
    default: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
  head:
    description: The last commit to check.
    default: ${{ github.event.pull_request.head.sha || github.event.merge_group.head_sha || github.sha }}
  branch:
    description: The name of the branch that is checked, by which a delegate with no trailer is known.
    default: ${{ github.head_ref }}
  strict:
    description: Fail on warnings too.
    default: "false"
  sarif:
    description: A file to write the findings to, as SARIF.
    default: ""
  ref:
    description: The branch that the change goes to. It matters if the policy protects it.
    default: ${{ github.base_ref || github.event.merge_group.base_ref }}
  mode:
    description: With `check`, nothing of the change is run. With `witness`, the contracts' checks are, so give that a job of its own. `record` runs nothing, and is for the job after the merge. `verify` is a release job's first step, and verifies the tag or commit in `head`.
    default: check
  statement:
    description: The file that `witness` writes, and that `check` and `record` trust if it exists. Keep it outside the checkout.
    default: ""
  key:
    description: For `record`, the witness's private key. Without it, the landing's checks are only claimed.
    default: ""
  token:
    description: What git gives the host when it asks, so that actions/checkout need not leave a token in the clone.
    default: ${{ github.token }}
  setup:
    description: For `witness`, a command that installs the checks' dependencies, in place of the policy's `setup`.
    default: ""
  runner:
    description: For `witness`, a prefix for each command, such as a container's, in place of the sandbox.
    default: ""
  timeout:
    description: For `witness`, the seconds that each command may take.
    default: "600"
  pass-env:
    description: For `witness`, the names of variables to pass on to the set-up and the checks, with spaces between them.
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
      with:
        python-version: "3.13"
        # The job's later steps keep their own Python. This also leaves LD_LIBRARY_PATH unset, so we set it for Python.
        update-environment: false
    - name: Install delegation-audit
      shell: bash
      # Away from the checkout, so that no file of the pull request is taken for a Python module.
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        export LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        "$PYTHON" -m venv delegation-audit
        delegation-audit/bin/pip install --quiet --require-hashes --only-binary :all: \
          --requirement "$GITHUB_ACTION_PATH/action/requirements.txt"
        delegation-audit/bin/pip install --quiet --no-index --no-build-isolation "$GITHUB_ACTION_PATH"
    - name: Find the default branch
      # Its policy governs every ref that it protects, and actions/checkout does not record which branch it is.
      shell: bash
      env:
        DELEGATION_AUDIT_TOKEN: ${{ inputs.token }}
      run: |
        source "$GITHUB_ACTION_PATH/action/git-config.sh"
        if ! git remote set-head origin --auto; then
          echo "::error::The default branch is not in this clone. Give actions/checkout fetch-depth: 0."
          exit 2
        fi
    - name: Check
      if: inputs.mode != 'witness' && inputs.mode != 'record' && inputs.mode != 'verify'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        DELEGATION_AUDIT_TOKEN: ${{ inputs.token }}
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        BRANCH: ${{ inputs.branch }}
        STRICT: ${{ inputs.strict }}
        SARIF: ${{ inputs.sarif }}
        REF: ${{ inputs.ref }}
        STATEMENT: ${{ inputs.statement }}
      run: |
        source "$GITHUB_ACTION_PATH/action/git-config.sh"
        audit=$GITHUB_ACTION_PATH/action/launch.sh
        if [[ $BASE =~ ^0*$ ]]; then
          echo "::error::This event has no base commit. Set the input base."
          exit 2
        fi
        if [[ $BRANCH == dwp/* ]]; then git update-ref "refs/remotes/checked/$BRANCH" "$HEAD"; fi
        options=(--range "$BASE..$HEAD")
        if [[ $STRICT == true ]]; then options+=(--strict); fi
        if [[ -n $REF ]]; then options+=(--ref "$REF"); fi
        if [[ -n $REF && -f $STATEMENT ]]; then options+=(--witnessed "$STATEMENT"); fi
        sh "$audit" fetch origin ${REF:+--range "$BASE..$HEAD" --ref "$REF"}
        if [[ -n $SARIF ]]; then sh "$audit" check "${options[@]}" --format sarif >"$SARIF" || [[ $? == 1 ]]; fi
        sh "$audit" check "${options[@]}" --format markdown >>"$GITHUB_STEP_SUMMARY" || [[ $? == 1 ]]
        sh "$audit" check "${options[@]}" --format github
    - name: Verify
      if: inputs.mode == 'verify'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        DELEGATION_AUDIT_TOKEN: ${{ inputs.token }}
        HEAD: ${{ inputs.head }}
        STRICT: ${{ inputs.strict }}
      run: |
        source "$GITHUB_ACTION_PATH/action/git-config.sh"
        audit=$GITHUB_ACTION_PATH/action/launch.sh
        options=()
        if [[ $STRICT == true ]]; then options+=(--strict); fi
        sh "$audit" fetch origin
        sh "$audit" verify "${options[@]}" -- "$HEAD"
    - name: Prepare the sandbox
      if: inputs.mode == 'witness' && inputs.runner == '' && runner.environment == 'github-hosted' && runner.os == 'Linux'
      shell: bash
      working-directory: ${{ runner.temp }}
      run: sh "$GITHUB_ACTION_PATH/action/prepare-sandbox.sh"
    - name: Witness
      if: inputs.mode == 'witness'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        DELEGATION_AUDIT_TOKEN: ${{ inputs.token }}
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        REF: ${{ inputs.ref || (github.event_name == 'push' && github.ref) || '' }}
        STATEMENT: ${{ inputs.statement }}
        SETUP: ${{ inputs.setup }}
        RUNNER: ${{ inputs.runner }}
        TIMEOUT: ${{ inputs.timeout }}
        PASS_ENV: ${{ inputs.pass-env }}
      run: |
        source "$GITHUB_ACTION_PATH/action/git-config.sh"
        audit=$GITHUB_ACTION_PATH/action/launch.sh
        if [[ $BASE =~ ^0*$ ]]; then
          echo "::error::This event has no base commit. Set the input base."
          exit 2
        fi
        options=(--base "$BASE" --rev "$HEAD" --timeout "$TIMEOUT")
        if [[ -n $REF ]]; then options+=(--ref "$REF"); fi
        for name in $PASS_ENV; do options+=(--env "$name"); done
        if [[ -n $STATEMENT ]]; then options+=(--output "$STATEMENT"); fi
        if [[ -n $SETUP ]]; then options+=(--setup "$SETUP"); fi
        if [[ -n $RUNNER ]]; then options+=(--runner "$RUNNER"); fi
        sh "$audit" fetch origin ${REF:+--range "$BASE..$HEAD" --ref "$REF"}
        sh "$audit" witness run "${options[@]}"
    - name: Record
      if: inputs.mode == 'record'
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        DELEGATION_AUDIT_TOKEN: ${{ inputs.token }}
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        REF: ${{ inputs.ref || github.ref }}
        STATEMENT: ${{ inputs.statement }}
        KEY: ${{ inputs.key }}
      run: |
        source "$GITHUB_ACTION_PATH/action/git-config.sh"
        audit=$GITHUB_ACTION_PATH/action/launch.sh
        # Only the signing needs the key, so no program inherits it.
        export -n KEY
        sh "$audit" fetch origin
        options=("$BASE..$HEAD" --ref "$REF")
        if [[ -f $STATEMENT ]]; then options+=(--witnessed "$STATEMENT"); fi
        if [[ -f $STATEMENT && -n $KEY ]]; then
          key=$(mktemp "$RUNNER_TEMP/key.XXXXXX")
          trap 'rm -f "$key"' EXIT
          printf '%s\n' "$KEY" | tr -d '\r' >"$key"
          configure delegationAudit.witnessKey "$key"
          sh "$audit" witness sign "$STATEMENT" --rev "$HEAD"
        fi
        sh "$audit" record "${options[@]}"
