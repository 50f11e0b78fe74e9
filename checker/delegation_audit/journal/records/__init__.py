"""What the files of a plan mean. No git, no verdicts."""
