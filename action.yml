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

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.13"
        # The job's later steps keep their own Python. This also leaves LD_LIBRARY_PATH unset, so our steps set it.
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
        delegation-audit/bin/pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Check
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        BASE: ${{ inputs.base }}
        HEAD: ${{ inputs.head }}
        BRANCH: ${{ inputs.branch }}
        STRICT: ${{ inputs.strict }}
        SARIF: ${{ inputs.sarif }}
      run: |
        export LD_LIBRARY_PATH=${PYTHON%/bin/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        audit=$RUNNER_TEMP/delegation-audit/bin/delegation-audit
        if [[ $BASE =~ ^0*$ ]]; then
          echo "::error::This event has no base commit. Set the input base."
          exit 2
        fi
        if [[ $BRANCH == dwp/* ]]; then git update-ref "refs/remotes/checked/$BRANCH" "$HEAD"; fi
        options=(--range "$BASE..$HEAD")
        if [[ $STRICT == true ]]; then options+=(--strict); fi
        "$audit" fetch origin
        if [[ -n $SARIF ]]; then "$audit" check "${options[@]}" --format sarif >"$SARIF" || [[ $? == 1 ]]; fi
        "$audit" check "${options[@]}" --format github
