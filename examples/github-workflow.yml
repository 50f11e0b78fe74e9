# .github/workflows/delegation-audit.yml. Put your copy of delegation-audit, and one of its commits, after `uses`.
name: delegation-audit
on:
  pull_request:
  merge_group:
permissions:
  contents: read
jobs:
  delegation-audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: OWNER/delegation-audit@COMMIT
