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
  delegation-audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0
      - uses: OWNER/delegation-audit@COMMIT
