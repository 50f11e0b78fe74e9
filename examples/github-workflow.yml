# .github/workflows/delegation-audit.yml. Put your copy of delegation-audit, and one of its commits, after `uses`.
name: delegation-audit
on:
  pull_request:
    # A change of the target branch is an `edited` event. Without it, the check against the old target would stand.
    types: [opened, synchronize, reopened, edited]
  merge_group:
permissions:
  contents: read
jobs:
  # Runs the change's code, in a sandbox that the action prepares. Give it no secret even so.
  # With no [witness] in the policy, delete it and the lines marked below.
  witness:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: OWNER/delegation-audit@COMMIT
        with:
          mode: witness
          statement: ${{ runner.temp }}/statement.json
      - uses: actions/upload-artifact@v6
        with:
          name: statement
          path: ${{ runner.temp }}/statement.json

  # Runs nothing of the change. Make this job the required check.
  delegation-audit:
    needs: witness # for [witness]
    if: always() # a skipped job would count as a pass
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - if: needs.witness.result == 'success' # this step is for [witness]
        uses: actions/download-artifact@v7
        with:
          name: statement
          path: ${{ runner.temp }}/witnessed
      - uses: OWNER/delegation-audit@COMMIT
        with:
          statement: ${{ runner.temp }}/witnessed/statement.json
