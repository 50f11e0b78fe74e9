"""The witness: a run of the contracts' own checks on one tree, and its signed statement."""
