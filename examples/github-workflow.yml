# .github/workflows/delegation-audit.yml. Put your copy of delegation-audit, and one of its commits, after `uses`.
# Delete what is marked for a table that your policy does not have. `delegation-audit init --ci github` does both.

name: delegation-audit
on:
  pull_request:
    # A check belongs to a commit, so one that passed against another target would count here too. Give any other
    # protected branch a copy of this file, with another name for the required job.
    branches: [main]
    # A change of the target branch is an `edited` event. Without it, the check against the old target would stand.
    types: [opened, synchronize, reopened, edited]
  merge_group:
  push: # for [protect]
    branches: [main]
permissions:
  contents: read
jobs:
  # Runs the change's code, in a sandbox that the action prepares. Give it no secret even so.
  witness: # for [witness]
    runs-on: ubuntu-latest
    steps:
      # First install what the set-up and the checks call, if the runner lacks it.
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/delegation-audit@COMMIT
        with:
          mode: witness
          statement: ${{ runner.temp }}/statement.json
      - uses: actions/upload-artifact@b7c566a772e6b6bfb58ed0dc250532a479d7789f # v6.0.0
        with:
          name: statement
          path: ${{ runner.temp }}/statement.json

  # Runs nothing of the change. Make this job the required check.
  delegation-audit:
    needs: witness # for [witness]
    if: always() # a skipped job would count as a pass
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - if: needs.witness.result == 'success' # for [witness]
        uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: statement
          path: ${{ runner.temp }}/witnessed
      - uses: OWNER/delegation-audit@COMMIT
        with: # for [witness]
          statement: ${{ runner.temp }}/witnessed/statement.json

  # Records the landing, after the merge. It runs nothing of the change, and is the only job that has a key or may write.
  record: # for [protect]
    needs: witness # for [witness]
    if: github.event_name == 'push'
    runs-on: ubuntu-latest
    # It holds the key. Allow it only to the protected branches.
    environment: delegation-audit # for [witness]
    permissions:
      contents: write # to push refs/delegation-audit/
    steps:
      - uses: actions/checkout@d23441a48e516b6c34aea4fa41551a30e30af803 # v6.1.0
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Take the witness's statement # for [witness]
        uses: actions/download-artifact@37930b1c2abaa49bbe596cd826c3c89aef350131 # v7.0.0
        with:
          name: statement
          path: ${{ runner.temp }}/witnessed
      - uses: OWNER/delegation-audit@COMMIT
        with:
          mode: record
          statement: ${{ runner.temp }}/witnessed/statement.json # for [witness]
          key: ${{ secrets.WITNESS_KEY }} # for [witness]
