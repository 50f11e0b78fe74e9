"""The outside world, and nothing about plans: git, the disk, locks, the clock, signing and the sandbox."""
